"""Reads the sizes of a run from its inputs, and checks all that the proof assumed of them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

from graphc_runtime.analysis.ranges import range_of
from graphc_schema.diagnostics.errors import InputError, RunError
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.feeding import size_not_given, wrong_feed_shape
from graphc_schema.diagnostics.runs.running import assertion_failed
from graphc_schema.diagnostics.specs.limits import MAX_TENSOR_BYTES
from graphc_schema.diagnostics.specs.sizing import size_out_of_bounds, spell_sizes
from graphc_schema.ir.graph import guards_by_graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.places import located
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.creation import ARANGE, SIZE
from graphc_schema.types import Dim, DType, FixedShape, Size, TensorInfo
from graphc_schema.types.sizes import (
    Condition,
    Formula,
    Truth,
    fold_formula,
    formula_of,
    found_in,
    sizes_in,
)
from graphc_schema.types.sizes.formulas import formula_at

_BITS = range(30, 3, -2)


def read_sizes(ir: Ir, shapes: Mapping[str, FixedShape]) -> dict[str, int]:
    """From the shapes of the inputs that are given, as they are fed, or else from the defaults.
    Raises `InputError`."""
    sizes = {}
    for name, bounds in ir.sizes.bounds.items():
        if isinstance(only := ir.sizes[name], int):
            sizes[name] = only
            continue
        source, sizes[name] = _read(ir, name, shapes)
        if sizes[name] not in bounds.allowed:
            fault = size_out_of_bounds(name, sizes[name], str(bounds), f"input `{source}`")
            raise InputError(fault.at(source.span).diagnostics)
    return sizes


def _read(ir: Ir, name: str, shapes: Mapping[str, FixedShape]) -> tuple[Tensor, int]:
    sources = ir.sources_of(name)
    for tensor, axis in sources:
        if (shape := shapes.get(tensor.id)) is not None:
            info, axis = ir.fed_info(tensor), axis + ir.has_replica_axis(tensor)
            # An empty list has no rows to show their length.
            if len(shape) == info.rank or (0 in shape and axis < len(shape) < info.rank):
                return tensor, shape[axis]
    for tensor, _ in sources:
        if tensor.id in shapes:
            fault = wrong_feed_shape(
                f"input `{tensor}`", ir.fed_info(tensor), shapes[tensor.id], {}
            )
            raise InputError(fault.at(tensor.span).diagnostics)
    for tensor, axis in sources:
        if tensor.stored and tensor.stored.info.shape:
            return tensor, tensor.stored.info.fixed_shape[axis]
    raise InputError(size_not_given(name, [tensor.id for tensor, _ in sources]).diagnostics)


class Limit(NamedTuple):
    """In the runs that its guard lets make a tensor, a value must fit a dtype."""

    guard: Truth
    value: Dim
    dtype: DType


class SizeChecks:
    """The main graph's assertions on sizes, and the limits that only very large sizes pass."""

    def __init__(self, ir: Ir) -> None:
        self._premises = ir.sizes.premises
        self._limits = dict(reversed([*limits_of(ir)]))
        self._types = open_types(ir)
        self._harmless = next(filter(self._is_harmless, (1 << bits for bits in _BITS)), -1)

    def check(self, sizes: Mapping[str, int]) -> None:
        """Raises `RunError`."""
        try:
            for margins, text, span in self._premises:
                if any(formula_at(margin, sizes) < 0 for margin in margins):
                    raise assertion_failed(text).at(span)
            if max(sizes.values(), default=0) > self._harmless:
                self._check_limits(sizes)
        except Fault as fault:
            raise RunError(fault.noting(f"with {spell_sizes(sizes)}").diagnostics) from None

    def _check_limits(self, sizes: Mapping[str, int]) -> None:
        def holds(guard: Truth) -> bool:
            return guard.at(sizes) if isinstance(guard, Condition) else guard

        try:
            for (guard, info), tensor in self._types.items():  # noqa: B007
                if holds(guard):
                    # A type refuses to be too large.
                    info.pinned(sizes)
            for (guard, value, dtype), tensor in self._limits.items():  # noqa: B007
                if holds(guard) and isinstance(value, Size):
                    # Back ends compute each step in 64 bits.
                    dtype.check_fits(formula_at(value.formula, sizes, DType.I64.check_fits))
        except Fault as fault:
            raise located(fault, tensor.producer) if tensor.producer else fault from None

    def _is_harmless(self, largest: int) -> bool:
        """Whether no sizes up to this one reach a limit, which saves most runs the checks."""
        of = cache(lambda dim: reach(largest, formula_of(dim)))
        return all(of(value) <= dtype.bounds[1] for _, value, dtype in self._limits) and all(
            math.prod(map(of, info.shape)) * info.dtype.itemsize <= MAX_TENSOR_BYTES
            for _, info in self._types
        )


def reach(largest: int, formula: Formula) -> int:
    """A magnitude that no step of a formula passes, while no size passes `largest`."""
    return fold_formula(
        formula,
        lambda leaf: largest if isinstance(leaf, str) else max(abs(leaf), 1),
        lambda symbol, left, right: left * right if symbol == "*" else left + right,
    )


def _made(ir: Ir) -> Iterator[tuple[Truth, Tensor]]:
    """As far as that is known when a run starts."""

    def is_known(x: Tensor) -> bool:
        return not (ir.sizes.found and found_in([x.info.shape, x.producer and x.producer.attrs]))

    for graph, guards in guards_by_graph(ir.main).items():
        known = (x for x in guards if not (isinstance(x, Condition) and x.found))
        yield from itertools.product(known, filter(is_known, graph.tensors.values()))


def open_types(ir: Ir) -> dict[tuple[Truth, TensorInfo], Tensor]:
    """Each with the guard under which it is made."""
    return {(guard, x.info): x for guard, x in _made(ir) if not x.info.is_fixed}


def limits_of(ir: Ir) -> Iterator[tuple[Limit, Tensor]]:
    for guard, tensor in _made(ir):
        op, info = tensor.producer, tensor.info
        for size in sizes_in([info.shape, op.attrs if op else ()]):
            yield Limit(guard, size, DType.I64), tensor
        if op and op.definition in (SIZE, ARANGE) and op.is_sized and (ends := range_of(tensor)):
            for end in (ends.low, ends.high):
                yield Limit(guard & (info.size > 0), end, info.dtype), tensor
