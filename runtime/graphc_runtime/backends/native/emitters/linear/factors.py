"""Orthogonal factors of matrices, each by a call of a routine in c/linear/factors.h."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial

from graphc_runtime import thresholds
from graphc_runtime.backends.native.emit.builder import Builder, Emitter, in_f32
from graphc_runtime.backends.native.emit.regions import Region, repeated, scratch, shared
from graphc_runtime.backends.native.emit.routines import Routines
from graphc_runtime.backends.native.kernels.amounts import (
    Amount,
    amount,
    choose,
    has_elements,
    least,
    most,
    possibly,
    times,
)
from graphc_runtime.backends.native.kernels.formulas import literal
from graphc_runtime.backends.native.kernels.lines import function_of
from graphc_runtime.backends.native.kernels.values import Value, buffers_of
from graphc_schema.ir.op import Op
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.linear.factors import EIGH, NEARLY_LARGEST, QR, SVD
from graphc_schema.types import Dim, DType, Size, product

_FILES = ("linear/reflections.h", "linear/rotations.h", "linear/factors.h")
_LONGEST_SPECIALISED_SIDE = 16
# The rotations of longer vectors wait, to pass over them together.
_LONGEST_UNLOGGED = 64
_WAITING_SWEEPS = 16
_COST_OF_A_ROTATION = 200


def _function(build: Builder, dtype: DType, m: Dim, n: Dim, wanted: Sequence[bool]) -> str:
    """It takes the results that are wanted, the matrix, the work, and those sides that are open.
    For a small fixed shape all routines are inlined into it, so that every length is known."""
    is_small = all(isinstance(side, int) and side <= _LONGEST_SPECIALISED_SIDE for side in (m, n))
    words = {
        "ROUTINE": "INLINE" if is_small else "KERNEL",
        "REGISTERS": build.machine.registers,
        "IS_LARGE": int(not is_small),
        "LONGEST_UNLOGGED": _LONGEST_UNLOGGED,
        "WAITING_SWEEPS": _WAITING_SWEEPS,
        "NEARLY_LARGEST": literal(NEARLY_LARGEST, dtype),
    }
    name, labels = build.op.definition.name, build.op.definition.results or ()
    routine = Routines(build.unit, _FILES, dtype, words).define(f"{name}_T")
    results = [label if is_wanted else "0" for label, is_wanted in zip(labels, wanted, strict=True)]
    sides = [label if isinstance(side, Size) else str(side) for label, side in (("m", m), ("n", n))]
    parameters = [
        *(f"{dtype} *{label}" for label in results if label != "0"),
        f"const {dtype} *a, void *work",
        *(f"i64 {side}" for side in sides if side.isalpha()),
    ]
    call = f"{routine}({', '.join([*results, 'a', *sides, 'work'])});"
    return build.unit.define(name, function_of(f"KERNEL void @({', '.join(parameters)})", [call]))


def _work_elements(build: Builder, dtype: DType, m: Dim, n: Dim) -> Amount:
    """What the routine takes at most. Padding adds less than two vectors to a row."""
    padding, k = 2 * build.machine.lanes(dtype.itemsize), least(m, n)
    if build.op.definition is QR:
        return (amount(n) + k + 1) * (amount(m) + padding)
    # A rotation takes the room of four numbers at most.
    logs = choose(k > _LONGEST_UNLOGGED, 2 * 4 * _WAITING_SWEEPS * k, 0)
    return (2 * k + 4) * (k + padding) + (2 * k + 1) * (most(m, n) + padding) + logs


def _wanted(op: Op) -> list[bool]:
    """The vectors are most of the work, and are left out if nothing reads them."""
    values = 0 if op.definition is EIGH else 1
    vectors = [tensor for at, tensor in enumerate(op.outputs) if at != values]
    is_read = any(tensor.consumers or tensor in op.graph.results for tensor in vectors)
    return [is_read or at == values for at in range(len(op.outputs))]


def _factors(build: Builder, a: Value) -> list[Value]:
    *batch, m, n = a.shape
    count, dtype, wanted = product(batch), a.dtype, _wanted(build.op)
    shapes = [tensor.info.shape for tensor in build.op.outputs]
    cost = least(m, n) * (times([m, n]) + least(m, n) * _COST_OF_A_ROTATION)
    is_shared = least(
        build.machine.threads > 1,
        amount(count) > 1,
        cost * amount(count) >= thresholds.LEAST_SHARED_COST,
    )
    results = [
        build.allocate(dtype, (count, product(shape[len(batch) :])), in_arena=possibly(is_shared))
        for shape, is_wanted in zip(shapes, wanted, strict=True)
        if is_wanted
    ]
    matrices = build.dense(build.reshaped(a, (count, m * n)))
    function = _function(build, dtype, m, n, wanted)

    def write(loop: AbstractContextManager[Region]) -> None:
        with loop as region:
            work = scratch(build, _work_elements(build, dtype, m, n) * dtype.itemsize)
            parts = [value.picked(0, region.counter) for value in (*results, matrices)]
            arguments = [*(build.names.pointer_to(part.load) for part in parts), work.name]
            arguments += [build.names.count(side) for side in (m, n) if isinstance(side, Size)]
            build.add([f"{function}({', '.join(arguments)});"], {work, *buffers_of(*parts)}, cost)

    build.branch(
        has_elements(a.shape),
        lambda: build.branch(
            is_shared,
            partial(write, shared(build, Value.counting(count), amount(count), "matrix")),
            partial(write, repeated(build, count, "matrix")),
        ),
    )
    buffers = (value.buffer for value in results)
    return [
        Value.of(next(buffers), shape) if is_wanted else Value.filled(0, dtype, shape)
        for shape, is_wanted in zip(shapes, wanted, strict=True)
    ]


EMITTERS: dict[OpDef, Emitter] = dict.fromkeys((QR, EIGH, SVD), in_f32(_factors))
