"""Arrays to and from the device, which has no 64-bit integers and no empty tensors. A stream has
the batches as its first axis, and then the replicas."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from graphc_runtime.backends.ipu.dtypes import NARROWED, weight_dtype
from graphc_runtime.backends.ipu.support import Prepared
from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.dispatching import feed_too_wide_for_ipu
from graphc_schema.ir.module import Ir
from graphc_schema.ir.tensor import Tensor, TensorKind
from graphc_schema.types import Array, TensorInfo


class Streams:
    """Between the arrays of a session, by their ids, and those of its prepared program."""

    def __init__(self, ir: Ir, prepared: Prepared) -> None:
        self._ir, (device, self._checks, self._batches) = ir, prepared
        self._given = {tensor.id: tensor for tensor in (*ir.main.inputs, *ir.variables)}
        kept = (self._given.get(tensor.id) for tensor in device.variables)
        self.weights = {tensor.id: tensor for tensor in kept if tensor and tensor.info.size}
        self.updated = [tensor.id for tensor in ir.main.updates if tensor.info.size]
        self.changes_weights = bool(device.main.updates)
        self._piece_sizes = {tensor.id: tensor.info.fixed_size for tensor in device.main.inputs}
        self._inputs = [t for t in ir.main.inputs if t.info.size and t.id not in self.weights]

    def check_range(self, arrays: Mapping[str, Array]) -> None:
        """Raises `InputError` for each array with a value that narrowing would change."""
        faults = [
            fault for id, array in arrays.items() for fault in _misfit(self._given[id], array)
        ]
        if faults:
            raise InputError(fault.diagnostic for fault in faults)

    def feeds(self, given: Mapping[str, Array]) -> dict[str, Array]:
        self.check_range({tensor.id: given[tensor.id] for tensor in self._inputs})
        batches, feeds = self._batches, {}
        for tensor in self._inputs:
            array, dtype = given[tensor.id], tensor.info.dtype
            if tensor.id in batches.scanned:
                size = self._piece_sizes[tensor.id]
                used = array.reshape(-1, tensor.info.fixed_size)[:, : batches.trips * size]
                rows = used.reshape(-1, batches.trips, size)
                array = rows.swapaxes(0, 1)[:: -1 if batches.reverse else 1]
            else:
                array = np.broadcast_to(array, (batches.trips, *array.shape))
            feeds[tensor.id] = np.asarray(array, NARROWED.get(dtype, dtype).numpy, order="C")
        if batches.number:
            feeds[batches.number] = np.arange(batches.trips, dtype=np.int32)
        return feeds

    def to_weight(self, id: str, array: Array) -> Array:
        info = self._ir.replicated(self.weights[id].info)
        rows = np.broadcast_to(array, info.fixed_shape)
        return np.asarray(rows, weight_dtype(info.dtype).numpy, order="C")

    def from_weight(self, id: str, array: Array) -> Array:
        return _as(self._ir.replicated(self.weights[id].info), array)

    def has_failed(self, anchors: Sequence[Array]) -> bool:
        return bool(self._checks.status_labels) and not anchors[0].all()

    def outputs(self, anchors: Sequence[Array]) -> list[Array]:
        """Raises the `Fault` of the first check that failed."""
        remaining, ir, batches = iter(anchors), self._ir, self._batches
        status = [next(remaining) for _ in self._checks.status_labels]
        if self.has_failed(anchors):
            self._raise_failure(*(x.reshape(batches.trips, -1) for x in status))
        outputs = []
        for label, info in ir.outputs.items():
            array = next(remaining) if info.size else np.empty(0)
            if label in batches.stacked:
                rows = array.reshape(batches.trips, ir.target.replicas, -1)
                array = rows[:: -1 if batches.reverse else 1].swapaxes(0, 1)
            outputs.append(_as(ir.replicated(info), array))
        return outputs

    def _raise_failure(self, passed: Array, number: Array, value: Array) -> None:
        """One failure may cause another, through a collective. The checks are numbered in the order
        of the program, so the cause has the least number."""
        batch = passed.all(axis=1).argmin()
        replica = min(np.flatnonzero(~passed[batch]), key=lambda at: number[batch, at])
        try:
            self._checks.results_of([x[batch, replica] for x in (passed, number, value)], bits=32)
        except Fault as fault:
            raise (fault.noting(f"in replica {replica}") if len(passed.T) > 1 else fault) from None


def _as(info: TensorInfo, array: Array) -> Array:
    return np.asarray(array, info.dtype.numpy, order="C").reshape(info.fixed_shape)


def _misfit(tensor: Tensor, array: Array) -> Iterator[Fault]:
    if dtype := NARROWED.get(tensor.info.dtype):
        low, high = dtype.bounds
        if outside := [v for v in map(int, (array.min(), array.max())) if not low <= v <= high]:
            noun = "variable" if tensor.kind is TensorKind.VARIABLE else "input"
            fault = feed_too_wide_for_ipu(f"{noun} `{tensor.id}`", outside[0], dtype, low, high)
            yield fault.at(tensor.span)
