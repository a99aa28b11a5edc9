"""A program or one of its derivatives, perhaps under `vmap`, as a function of arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from graphc_runtime.backends.jax.computation import Computation, error_of, own_settings
from graphc_runtime.backends.jax.preparing import at_sizes, prepared
from graphc_runtime.backends.jax.replicas import Team
from graphc_schema.diagnostics.errors import RunError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.runs.accelerating import result_too_wide, room_outgrown
from graphc_schema.ir.module import Ir
from graphc_schema.types import Size

_USUAL_ROOM = 1024
_MOST_KEPT_FORMS = 64


class Derivative(NamedTuple):
    """Of some results by some arguments, given by their positions. It takes all the arguments, and
    then a tangent of each of its own, or on the way back a gradient of each of its results."""

    is_forward: bool
    arguments: tuple[int, ...]
    results: tuple[int, ...]


Derive = Callable[[Sequence[Derivative]], Ir]
"""Takes each derivative of the one before. What they take comes after the program's inputs."""


class Family:
    """The forms of one program."""

    def __init__(self, ir: Ir, derive: Derive, room: int | None, raises: bool) -> None:
        self.ir, self.room, self.raises = ir, room, raises
        self.prepared = cache(lambda chain: prepared(derive(chain) if chain else ir))
        self.traced = lru_cache(_MOST_KEPT_FORMS)(_Traced)


@dataclass(frozen=True)
class Form:
    """With replicas, every argument has a row for each."""

    family: Family
    sizes: tuple[tuple[str, int], ...]
    results: tuple[jax.ShapeDtypeStruct, ...]
    chain: tuple[Derivative, ...] = ()
    mapped: tuple[tuple[bool, ...], ...] = ()
    """For each `vmap` from the inside out, the arguments that have its axis, as all results do."""

    def run(self, *arguments: Any) -> Sequence[Array]:
        """Outside any trace."""
        return self.family.traced(self).run(arguments)

    def staged(self, *arguments: Array) -> Sequence[Array]:
        return self.family.traced(self).staged(arguments)

    def __repr__(self) -> str:
        modes = ("jvp" if each.is_forward else "vjp" for each in reversed(self.chain))
        return " of ".join([*["vmap"] * len(self.mapped), *modes, self.family.ir.name])


class _Verdict(NamedTuple):
    passed: Array
    words: Array | None
    """The status's record in `u32`, which JAX never narrows."""
    fits: list[Array | None]
    """For each result that JAX narrows, whether its elements fit."""


class _Traced:
    def __init__(self, form: Form) -> None:
        family = form.family
        with raising(RunError):
            ir = at_sizes(family.prepared(form.chain), dict(form.sizes))
        unbounded = [name for name, found in ir.sizes.found.items() if found.ceiling is None]
        self._rooms = dict.fromkeys(
            ir.sizes.found if family.room else unbounded, family.room or _USUAL_ROOM
        )
        self._form, team = form, Team(ir.target.replicas)
        self._computation = Computation(ir, team, self._rooms, keeps_record=True)
        self._compiled = jax.jit(self._attempt)
        self._sent: list[Array] | None = None

    def run(self, arguments: Sequence[Any]) -> Sequence[Array]:
        with own_settings():
            self._sent = self._sent or [jnp.asarray(x.array) for x in self._computation.constants]
            results: Sequence[Array]
            results, verdict = self._compiled(self._sent, *arguments)
        if verdict and self._form.family.raises and not np.all(verdict.passed):
            self._fail(verdict)
        return results

    def staged(self, arguments: Sequence[Array]) -> Sequence[Array]:
        """Under `own_settings`."""
        constants = [jnp.asarray(x.array) for x in self._computation.constants]
        results, verdict = self._attempt(constants, *arguments)
        if not (verdict and self._form.family.raises):
            return results
        fail = partial(jax.pure_callback, self._fail, [*self._form.results], verdict)
        return lax.cond(verdict.passed.all(), lambda: results, fail)

    def _attempt(
        self, constants: Sequence[Array], *arguments: Array
    ) -> tuple[Sequence[Array], _Verdict | None]:
        function: Callable[..., Any] = partial(self._one, constants)
        for flags in self._form.mapped:
            function = jax.vmap(function, [0 if flag else None for flag in flags])
        with raising(RunError):
            return function(*arguments)

    def _one(
        self, constants: Sequence[Array], *given: Array
    ) -> tuple[list[Array], _Verdict | None]:
        own, ir = self._form.family.ir, self._computation.ir
        first, last = len(own.main.inputs), len(own.main.inputs) + len(own.variables)
        ordered = *given[:first], *given[last:], *given[first:last]
        pairs = zip(ordered, [*ir.main.inputs, *ir.variables], strict=True)
        arguments = [x.astype(tensor.info.dtype.numpy) for x, tensor in pairs]
        has_rows = [False, False, *[True] * len(arguments)]
        team = self._computation.team.spread(self._computation.replica, has_rows)
        wide, status, _ = team(None, constants, *arguments)
        results = [y.astype(kind.dtype) for y, kind in zip(wide, self._form.results, strict=True)]
        fits = [
            None if y.dtype == narrow.dtype else (y == narrow).all()
            for y, narrow in zip(wide, results, strict=True)
        ]
        if not (flags := jax.tree.leaves([status and status.passed.all(), fits])):
            return results, None
        passed = jnp.stack(flags).all()
        if not self._form.family.raises:
            results = [jnp.where(passed, y, _spoilt(y.dtype)) for y in results]
        words = status and lax.bitcast_convert_type(status.record, jnp.uint32)
        return results, _Verdict(passed, words, fits)

    def _fail(self, verdict: _Verdict) -> NoReturn:
        """For the first row of a `vmap` that has failed."""
        passed = np.asarray(verdict.passed)
        at = np.unravel_index(passed.argmin(), passed.shape)
        _, words, fits = jax.tree.map(lambda x: np.asarray(x)[at], verdict)
        records = None if words is None else np.ascontiguousarray(words).view(np.int64)[..., 0]
        failures = [] if records is None else self._computation.failures(records)
        for check, _, _ in filter(None, failures):
            if isinstance(check.demand, Size):
                fault = room_outgrown(str(check.demand), self._rooms[str(check.demand)])
                raise RunError(check.placed(fault).diagnostics)
        if any(failures):
            raise error_of(failures)
        ir = self._computation.ir
        names = [*ir.output_labels, *(variable.id for variable in ir.main.updates)]
        first = next(at for at, own in enumerate(fits) if own is not None and not own)
        raise RunError(result_too_wide(names[first]).at(ir.main.results[first].span).diagnostics)


def _spoilt(dtype: Any) -> Array:
    """What `jnp.take` gives for an index out of range."""
    return jnp.take(jnp.zeros(1, dtype), 1, mode="fill")
