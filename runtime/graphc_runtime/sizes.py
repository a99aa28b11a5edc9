"""Reads the sizes of a run from its inputs, and checks all that the proof assumed of them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from graphc_runtime.analysis.ranges import range_of
from graphc_schema.diagnostics.errors import InputError, RunError
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.feeding import size_not_given, wrong_feed_shape
from graphc_schema.diagnostics.runs.running import assertion_failed
from graphc_schema.diagnostics.specs.limits import MAX_TENSOR_BYTES, tensor_too_large
from graphc_schema.diagnostics.specs.sizing import size_out_of_bounds, spell_sizes
from graphc_schema.ir.graph import guards_by_graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.places import located
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.creation import ARANGE, SIZE
from graphc_schema.types import Dim, DType, FixedShape, Size, TensorInfo
from graphc_schema.types.sizes import Condition, Truth, pinned, sizes_in
from graphc_schema.types.sizes.formulas import formula_at

_MOST_REMEMBERED = 256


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
    """In the runs that its guard lets make a tensor, a value must fit a dtype. With none, it is the
    tensor's bytes."""

    guard: Truth
    value: Dim
    dtype: DType | None

    def check(self, sizes: Mapping[str, int], info: TensorInfo) -> None:
        if not (self.guard.at(sizes) if isinstance(self.guard, Condition) else self.guard):
            return
        if self.dtype is None and pinned(self.value, sizes) > MAX_TENSOR_BYTES:
            raise tensor_too_large(info)
        if isinstance(self.value, Size):
            # Back ends compute each step in 64 bits.
            found = formula_at(self.value.formula, sizes, DType.I64.check_fits)
            (self.dtype or DType.I64).check_fits(found)


class SizeChecks:
    """The main graph's assertions on sizes, and the limits that only very large sizes pass."""

    def __init__(self, ir: Ir) -> None:
        self._sizes = ir.sizes
        self._limits = dict(reversed([*limits_of(ir)]))
        self._check = lru_cache(_MOST_REMEMBERED)(self._check_anew)

    def check(self, sizes: Mapping[str, int]) -> None:
        """Raises `RunError`."""
        try:
            self._check(*sizes.items())
        except Fault as fault:
            raise RunError(fault.noting(f"with {spell_sizes(sizes)}").diagnostics) from None

    def _check_anew(self, *items: tuple[str, int]) -> None:
        sizes = dict(items)
        for margins, text, span in self._sizes.premises:
            if any(formula_at(margin, sizes) < 0 for margin in margins):
                raise assertion_failed(text).at(span)
        for limit, tensor in self._limits.items():
            try:
                limit.check(sizes, tensor.info)
            except Fault as fault:
                raise located(fault, tensor.producer) if tensor.producer else fault from None


def limits_of(ir: Ir) -> Iterator[tuple[Limit, Tensor]]:
    for graph, guards in guards_by_graph(ir.main).items():
        for guard, tensor in itertools.product(guards, graph.tensors.values()):
            op, info = tensor.producer, tensor.info
            if not info.is_fixed:
                yield Limit(guard, info.nbytes, None), tensor
            if op is None or not op.is_sized:
                continue
            for size in sizes_in(op.attrs):
                yield Limit(guard, size, DType.I64), tensor
            if op.definition in (SIZE, ARANGE) and (ends := range_of(tensor)):
                for end in (ends.low, ends.high):
                    yield Limit(guard & (info.size > 0), end, info.dtype), tensor
