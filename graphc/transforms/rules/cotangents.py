"""The gradient of one tensor, as the sum of what its readers contribute."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias

from graphc_schema.composites.terms import Builder, Term
from graphc_schema.ops.indexing import SCATTER_ADD, Pattern, along
from graphc_schema.ops.shaping import CONCAT
from graphc_schema.types import TensorInfo
from graphc_schema.types.sizes import typical


class Addition(NamedTuple):
    """A contribution to a few elements. Adding it in place keeps a loop that reads one row in each
    trip from touching every row in each trip of its gradient."""

    add_to: Callable[[Term], Term]


class Slab(NamedTuple):
    """A contribution to a static slice."""

    pattern: Pattern
    value: Term


Contribution: TypeAlias = Term | Addition | Slab


def zeros(build: Builder, info: TensorInfo) -> Term:
    return build.scalar(0, info.dtype).broadcast_to(info.shape)


def total(build: Builder, info: TensorInfo, parts: Sequence[Contribution]) -> Term:
    whole = [part for part in parts if isinstance(part, Term)]
    slabs = [part for part in parts if isinstance(part, Slab)]
    if joined := _side_by_side(build, info, slabs):
        whole, slabs = [*whole, joined], []
    result = reduce(operator.add, whole) if whole else zeros(build, info)
    for pattern, value in slabs:
        result = result.apply(SCATTER_ADD, value, pattern=pattern)
    for part in parts:
        result = part.add_to(result) if isinstance(part, Addition) else result
    return result


def _side_by_side(build: Builder, info: TensorInfo, slabs: Sequence[Slab]) -> Term | None:
    """The slabs as one tensor, if they are the pieces that a split makes."""
    for axis, size in enumerate(info.shape if len(slabs) > 1 else ()):
        ordered = sorted(slabs, key=lambda slab: [*map(typical, slab.pattern[axis] or ())])
        sizes = [slab.value.shape[axis] for slab in ordered]
        runs = zip(itertools.accumulate(sizes, initial=0), sizes, strict=False)
        if sum(sizes) == size and [s.pattern for s in ordered] == [
            along(info, axis, (*run, 1)) for run in runs
        ]:
            return build(CONCAT, *(slab.value for slab in ordered), axis=axis)
    return None
