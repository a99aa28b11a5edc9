"""Finds and replaces the sizes in a dimension, a shape or an op's attributes."""

from collections.abc import Mapping
from typing import Any, overload

from graphc_schema.types.sizes.symbolic import Dim, Size


def is_sized(value: object) -> bool:
    return bool(sizes_in(value))


def sizes_in(value: object) -> list[Size]:
    if isinstance(value, dict):
        value = tuple(value.values())
    if isinstance(value, list | tuple):
        return [size for item in value if type(item) is not int for size in sizes_in(item)]
    return [value] if isinstance(value, Size) else []


def found_in(value: object) -> frozenset[str]:
    """The names of the sizes that data decides."""
    return frozenset[str]().union(*[size.found for size in sizes_in(value)])


@overload
def pinned(value: Dim, sizes: Mapping[str, int]) -> int: ...
@overload
def pinned(value: object, sizes: Mapping[str, int]) -> Any: ...
def pinned(value: object, sizes: Mapping[str, int]) -> Any:
    if isinstance(value, Size):
        return value.at(sizes)
    if isinstance(value, int):
        return value
    return replaced(value, {size: size.at(sizes) for size in sizes_in(value)})


def replaced(value: object, changes: Mapping[Size, Dim]) -> Any:
    if isinstance(value, dict):
        return {key: replaced(item, changes) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return tuple([replaced(item, changes) for item in value])
    return changes.get(value, value) if isinstance(value, Size) else value
