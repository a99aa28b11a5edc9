"""From the ways in which JAX's users pass arrays, to those by name that a session takes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from graphc_schema.diagnostics.runs.feeding import unreadable_feed


def inputs_by_name(
    names: Sequence[str], first: Any, others: Sequence[Any], keywords: Mapping[str, Any]
) -> dict[str, Any]:
    """Only an input that is alone can do without its name, since inputs have no order."""
    is_unnamed = not (first is None or isinstance(first, Mapping))
    if others or (is_unnamed and len(names) != 1):
        example = ", ".join(f"{name!r}: ..." for name in names[:3]) + ", ..." * (len(names) > 3)
        fix = f"give them as one mapping, as in `f({{{example}}})`, or as keywords"
        raise unreadable_feed("the inputs", "they are given by position, and not by name", fix)
    given = {names[0]: first} if is_unnamed else first or {}
    return by_name("input", [*given.items(), *keywords.items()])


def by_name(kind: str, pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A mapping within gives the fields of a record."""
    values: dict[str, Any] = {}
    for name, value in _fields(pairs):
        if name in values:
            raise unreadable_feed(f"{kind} `{name}`", "it is given twice")
        try:
            values[name] = _plain(value)
        except (TypeError, ValueError, OverflowError) as error:
            raise unreadable_feed(f"{kind} `{name}`", str(error)) from None
    return values


def _fields(pairs: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    for name, value in pairs:
        if isinstance(value, Mapping):
            yield from _fields((f"{name}.{field}", x) for field, x in value.items())
        else:
            yield name, value


def _plain(value: Any) -> Any:
    """JAX hands on Python's numbers as kinds of its own, and a list as one of scalar arrays."""
    if isinstance(value, list | tuple):
        if any(isinstance(x, jax.Array) for x in jax.tree.leaves(value)):
            return jnp.asarray(value)
        return jax.tree.map(_plain, value)
    if isinstance(value, bool | np.generic) or not isinstance(value, int | float):
        return value
    return int(value) if isinstance(value, int) else float(value)
