"""From what a caller feeds to the arrays that a back end takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from graphc_runtime.feeds import Feeds, conform, for_each_replica, shapes_of
from graphc_runtime.sizes import SizeChecks, read_sizes
from graphc_runtime.transforms.pin import default_at
from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.feeding import missing_inputs, unknown_feed, unreadable_feed
from graphc_schema.diagnostics.specs.sizing import spell_sizes
from graphc_schema.ir.module import Ir
from graphc_schema.ir.tensor import Tensor
from graphc_schema.types import Array, DType, FixedShape, TensorInfo

_MOST_REMEMBERED_SHAPES = 256


class _Types(NamedTuple):
    """Those of the inputs in one run, as they are fed."""

    sizes: Mapping[str, int]
    infos: Sequence[TensorInfo]


class Checked(list[Array]):
    """What `Arguments.of` has given, or arrays of the same types."""


Inputs: TypeAlias = Feeds | Checked | None


class Arguments:
    def __init__(self, ir: Ir) -> None:
        self._ir = ir
        self._inputs = {tensor.id: tensor for tensor in ir.main.inputs}
        self._declared = _Types({}, [*map(ir.fed_info, ir.main.inputs)])
        self._size_checks = SizeChecks(ir) if ir.sizes else None
        self._types_for = lru_cache(_MOST_REMEMBERED_SHAPES)(self._find_types)
        self._ready_types = [
            (name, info.shape, info.dtype.numpy)
            for name, info in zip(self._inputs, self._declared.infos, strict=True)
            if info.dtype is not DType.BOOL
        ]
        self._may_be_ready = not ir.sizes and len(self._ready_types) == len(self._inputs)

    def of(self, inputs: Inputs) -> Checked:
        """An array for each input. Raises `InputError`, or `RunError` for sizes that an assertion
        or a limit rules out."""
        if not (self._may_be_ready and type(inputs) is dict and len(inputs) == len(self._inputs)):
            return inputs if isinstance(inputs, Checked) else self._converted(inputs)
        # Most runs are fed arrays that need nothing, and a short one would feel any more work.
        arrays = Checked()
        for name, shape, dtype in self._ready_types:
            x = inputs.get(name)
            if type(x) is not np.ndarray or x.shape != shape or x.dtype != dtype:
                return self._converted(inputs)
            arrays.append(x)
        return arrays

    def _converted(self, inputs: Feeds | None) -> Checked:
        inputs = {} if inputs is None else inputs
        if type(inputs) is not dict and not isinstance(inputs, Mapping):
            reason = f"they are a {type(inputs).__name__}, not a mapping from names to arrays"
            raise InputError(unreadable_feed("the inputs", reason).diagnostics)
        known = self._inputs
        faults = [unknown_feed("input", name, known) for name in inputs if name not in known]
        sizes, infos = self._types(inputs, faults) if self._size_checks else self._declared
        arrays, missing = Checked(), {}
        for (name, tensor), info in zip(known.items(), infos, strict=True):
            if name in inputs:
                try:
                    arrays.append(self._conform(inputs, tensor, info))
                except Fault as fault:
                    if not tensor.info.is_fixed:
                        declared = self._ir.fed_info(tensor)
                        fault = fault.noting(f"it is {declared}, with {spell_sizes(sizes)}")
                    faults.append(fault.at(tensor.span))
            elif default := tensor.stored and default_at(tensor.stored, tensor.info.pinned(sizes)):
                arrays.append(for_each_replica(default.array, info))
            else:
                missing[name] = info
        _refuse(faults, missing)
        return arrays

    def _conform(self, inputs: Feeds, tensor: Tensor, info: TensorInfo) -> Array:
        params = self._ir.sizing_params.get(tensor.id, ())
        if self._ir.has_replica_axis(tensor):
            params = (None, *params)
        return conform(inputs[tensor.id], info, f"input `{tensor.id}`", params)

    def _types(self, inputs: Feeds, faults: list[Fault]) -> _Types:
        """What would leave a size unknown is reported first."""
        shapes, missing = shapes_of(inputs), {}
        for (name, tensor), info in zip(self._inputs.items(), self._declared.infos, strict=True):
            if name in inputs and name not in shapes:
                try:
                    self._conform(inputs, tensor, TensorInfo(info.dtype))
                except Fault as fault:
                    faults.append(fault.at(tensor.span))
            elif name not in inputs and not tensor.has_data:
                missing[name] = info
        _refuse(faults, missing)
        return self._types_for(*shapes.items())

    def _find_types(self, *shapes: tuple[str, FixedShape]) -> _Types:
        assert self._size_checks
        self._size_checks.check(sizes := read_sizes(self._ir, dict(shapes)))
        return _Types(sizes, [info.pinned(sizes) for info in self._declared.infos])


def _refuse(faults: Sequence[Fault], missing: Mapping[str, TensorInfo]) -> None:
    if faults or missing:
        every = [*faults, missing_inputs(missing)] if missing else faults
        raise InputError(fault.diagnostic for fault in every)
