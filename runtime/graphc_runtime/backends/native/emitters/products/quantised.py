"""Products with quantised weights, and products of bytes."""

from __future__ import annotations

from functools import partial

from graphc_runtime.backends.native.emit.builder import Builder, Emitter
from graphc_runtime.backends.native.emit.routines import Routines
from graphc_runtime.backends.native.emit.subroutines import call_subroutine
from graphc_runtime.backends.native.emitters.elementwise import copied_as
from graphc_runtime.backends.native.emitters.products.matrices import by_tiles, strips_of
from graphc_runtime.backends.native.emitters.products.streaming import (
    FILES,
    Slab,
    by_slabs,
    in_slabs,
    uncast,
)
from graphc_runtime.backends.native.idioms.quantised import BYTE_PRODUCT, QUANTISED_PRODUCT
from graphc_runtime.backends.native.kernels.amounts import amount, has_elements, likely, times
from graphc_runtime.backends.native.kernels.kernel import Kernel
from graphc_runtime.backends.native.kernels.lines import counting
from graphc_runtime.backends.native.kernels.strips import CACHE_LINE
from graphc_runtime.backends.native.kernels.values import Value, buffers_of
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import DType

_MOST_PASSING_ROWS = 4
_PASSING_SLAB = 32
_COST_OF_A_VECTOR = 4


def _quantised_product(
    build: Builder, x: Value, q: Value, scale: Value, zero: Value | None, bits: int, block: int
) -> Value:
    result = build.allocate(DType.F32, build.result.shape, in_arena=True)
    blocks = q.shape[0], x.shape[1] // block
    per_block = (_in_memory(build, own).broadcast(blocks) for own in (scale, zero) if own)
    operands = _in_memory(build, x), build.dense(q), *per_block
    build.branch(
        has_elements(result.shape),
        lambda: call_subroutine(build, _multiply_quantised, result, *operands, bits=bits),
    )
    return result


def _in_memory(build: Builder, x: Value) -> Value:
    """But for a cast, which costs nothing on the way."""
    return x if uncast(x).view else build.viewable(x)


def _multiply_quantised(
    build: Builder, result: Value, x: Value, q: Value, *per_block: Value, bits: int
) -> None:
    (rows, depth), columns, fields = x.shape, q.shape[0], 8 // bits
    lanes, block = build.machine.lanes(DType.F32.itemsize), depth // per_block[0].shape[1]
    words = {
        "DEPTH": depth,
        "BLOCK": block,
        "BITS": bits,
        "FIELDS": fields,
        "BYTE": q.dtype,
        "IS_SIGNED": int(q.dtype is DType.I8),
        "ZEROS": len(per_block) - 1,
        "LOAD_BYTES": f"load_wide_v{q.dtype}" if build.machine.vector_bytes else "*",
    }
    routines = Routines(build.unit, FILES, DType.F32, words)
    runs = build.reshaped(x, (rows, depth // (lanes * fields), lanes, fields))
    x = build.reshaped(build.dense(runs.transposed([0, 1, 3, 2])), x.shape)

    def kernel_of(target: Value, slab: Slab, name: str) -> tuple[Kernel, str, list[Value]]:
        """With the arguments that describe the weights, and their values."""
        wide = [build.dense(build.cast(slab(own, 0), DType.F32)) for own in per_block]
        scales, zeros = wide[0], wide[-1]
        kernel, weights = Kernel(name, target.load, build.names), [slab(q, 0), scales, zeros]
        kernel.cost = times([scales.shape[0], depth // lanes, _COST_OF_A_VECTOR])
        pointers = ", ".join(kernel.pointer(own.load) for own in weights)
        return kernel, f"{pointers}, {kernel.count(scales.shape[0])}", [target, *weights]

    def by_dots(slab: Slab) -> None:
        kernel, weights, used = kernel_of(slab(result, 1), slab, "quantised_dots")
        kernel.cost *= amount(rows)
        for stored in (slab(uncast(own), 0) for own in per_block):
            if stored.view and (step := likely(stored.load.strides[0]) * stored.dtype.itemsize):
                ahead = counting("at", step * _PASSING_SLAB, 2 * step * _PASSING_SLAB, CACHE_LINE)
                fetch = f"{routines.define('fetch_early')}({kernel.pointer(stored.load)}, at);"
                kernel.lines.add(f"{ahead} {fetch}")
                used.append(stored)
        row = f"out + row * {columns}, {kernel.pointer(x.load)} + row * {depth}"
        with kernel.lines.block(counting("row", 0, kernel.count(rows))):
            kernel.lines.add(f"{routines.define('quantised_dots')}({row}, {weights});")
        build.call(kernel, buffers_of(x, *used))

    def dequantised(slab: Slab) -> Value:
        floats = build.allocate(DType.F32, (slab(q, 0).shape[0], depth), "weights")
        kernel, weights, used = kernel_of(floats, slab, "dequantise")
        kernel.lines.add(f"{routines.define('dequantise_rows')}(out, {weights});")
        build.call(kernel, buffers_of(*used))
        return floats

    cost = times([rows, columns, depth // lanes, _COST_OF_A_VECTOR])
    build.branch(
        amount(rows) <= _MOST_PASSING_ROWS,
        partial(in_slabs, build, columns, _PASSING_SLAB, cost, by_dots),
        partial(by_slabs, build, result, x, dequantised),
    )


def _byte_product(build: Builder, x: Value, y: Value) -> Value:
    """Four bytes along the summed axis are one element, for the instruction that takes them."""
    depth, columns = likely(y.shape[0]), y.shape[1]
    left = copied_as(build, x, DType.I32, (x.shape[0], depth // 4))
    if strips := strips_of(build, y, "words"):
        right = Value.filled(0, DType.I32, (depth // 4, columns))
    else:
        fours = build.reshaped(y, (depth // 4, 4, columns)).transposed([0, 2, 1])
        right = copied_as(build, fours, DType.I32, (depth // 4, columns))
    name = "add_byte_products" if x.dtype is DType.U8 else "add_turned_byte_products"
    step = Routines(build.unit, FILES, DType.I32, {}).define(name)
    result = build.allocate(DType.I32, build.result.shape)
    build.branch(
        has_elements(result.shape), lambda: by_tiles(build, result, left, right, strips, step=step)
    )
    return result


EMITTERS: dict[OpDef, Emitter] = {
    QUANTISED_PRODUCT: _quantised_product,
    BYTE_PRODUCT: _byte_product,
}
