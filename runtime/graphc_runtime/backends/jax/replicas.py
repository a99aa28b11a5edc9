"""Replicas on devices. Each device runs an equal share of them as one batch."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec, Sharding, SingleDeviceSharding

from graphc_runtime import thresholds
from graphc_runtime.backends.jax.emitters.elementwise import quotient
from graphc_runtime.backends.jax.emitters.use import widened
from graphc_schema.diagnostics.errors import BackendError
from graphc_schema.diagnostics.runs.replicating import too_many_replicas
from graphc_schema.ir.op import Op
from graphc_schema.ops.collectives import ALL_GATHER, REDUCE_SCATTER, Grouping

_ACROSS, _WITHIN = "graphc devices", "graphc replicas"
_MOST_REPLICAS = 1 << 16
_MOST_UNROLLED = 16
_COMBINERS: dict[str, Callable[[Array, Array], Array]] = {
    "sum": jnp.add,
    "mean": jnp.add,
    "max": jnp.maximum,
    "min": jnp.minimum,
    "prod": jnp.multiply,
}


class Team:
    def __init__(self, replicas: int, devices: Sequence[Any] = ()) -> None:
        """It takes as many of the devices as divide the replicas. With none, it leaves the choice
        of one to JAX."""
        if replicas > _MOST_REPLICAS:
            fault = too_many_replicas(replicas, f"the most on JAX is {_MOST_REPLICAS:,}")
            raise BackendError(fault.helping("use fewer").diagnostics)
        counts = range(1, min(replicas, len(devices)) + 1)
        self.replicas = replicas
        self._width = max((count for count in counts if not replicas % count), default=1)
        self.devices = devices[: self._width]
        self._share = replicas // self._width
        self._axes = (_WITHIN,) * (self._share > 1) + (_ACROSS,) * (self._width > 1)

    def sharding(self, has_rows: bool) -> Sharding:
        if self._width == 1:
            return SingleDeviceSharding(self.devices[0])
        return NamedSharding(self._mesh, _partition(has_rows))

    @property
    def _mesh(self) -> Mesh:
        return Mesh(np.array(self.devices), (_ACROSS,))

    def spread(self, function: Callable[..., Any], has_rows: Sequence[bool]) -> Callable[..., Any]:
        """From one replica's function to that of all, whose results have a row for each."""
        if self._share > 1:
            axes = [0 if own else None for own in has_rows]
            function = jax.vmap(function, axes, axis_name=_WITHIN, axis_size=self._share)
        elif self._width > 1:
            function = partial(_on_one_row, function, has_rows)
        if self._width == 1:
            return function
        return jax.shard_map(
            function,
            mesh=self._mesh,
            in_specs=tuple(map(_partition, has_rows)),
            out_specs=_partition(True),
            check_vma=False,
        )

    def index(self) -> Array:
        index = jnp.int64(0)
        for axis in reversed(self._axes):
            index = index * lax.axis_size(axis) + lax.axis_index(axis)
        return index

    def count(self, flag: Array) -> Array:
        """The replicas in which it is true."""
        total = flag.astype(jnp.int32)
        for axis in self._axes:
            total = lax.psum(total, axis)
        return total

    def most_on_device(self, x: Array) -> Array:
        return lax.pmax(x, _WITHIN) if self._share > 1 else x

    def collective(self, op: Op, x: Array) -> Array:
        grouping = Grouping.of(**op.attrs)
        _, stride, size = grouping
        index = self.index()
        is_large = x.nbytes * self.replicas > thresholds.MOST_GATHERED_BYTES
        if op.definition is not ALL_GATHER and grouping.is_whole and is_large and self._width > 1:
            total = self._combined_in_parts(op, x)
        else:
            rows = _gathered(x, self._axes)
            if not grouping.is_whole:
                rows = rows.reshape((-1, size, stride, *x.shape))
                rows = rows[index // (size * stride), :, index % stride]
            if op.definition is ALL_GATHER:
                return rows
            total = _combined(op, rows)
        if op.definition is REDUCE_SCATTER:
            return total.reshape((size, -1, *x.shape[1:]))[index // stride % size]
        return total

    def _combined_in_parts(self, op: Op, x: Array) -> Array:
        """Each device combines a part of the elements, so that none is sent them all."""
        rows = _gathered(x.ravel(), self._axes[:-1])
        rows = jnp.pad(rows, [(0, 0), (0, -x.size % self._width)])
        part = _combined(op, lax.all_to_all(rows, _ACROSS, 1, 0, tiled=True))
        whole: Array = lax.all_gather(part, _ACROSS, tiled=True)
        return whole[: x.size].reshape(x.shape)


def _partition(has_rows: bool) -> PartitionSpec:
    return PartitionSpec(_ACROSS) if has_rows else PartitionSpec()


def _on_one_row(function: Callable[..., Any], has_rows: Sequence[bool], *given: Any) -> Any:
    """Under `vmap`, even of one row, both sides of each branch would run."""
    results = function(*(x[0] if own else x for x, own in zip(given, has_rows, strict=True)))
    return jax.tree.map(lambda y: y[None], results)


def _gathered(x: Array, axes: Sequence[str]) -> Array:
    rows = x[None]
    for axis in axes:
        rows = lax.collapse(lax.all_gather(rows, axis), 0, 2)
    return rows


def _combined(op: Op, rows: Array) -> Array:
    """In the order of the replicas, which `psum` does not promise."""
    combine, wide = _COMBINERS[op.attrs["op"]], widened(rows)
    total, _ = lax.scan(
        lambda total, row: (combine(total, row), None), wide[0], wide[1:], unroll=_MOST_UNROLLED
    )
    return (quotient(total, len(rows)) if op.attrs["op"] == "mean" else total).astype(rows.dtype)
