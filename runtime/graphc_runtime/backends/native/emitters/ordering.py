"""Top-k and short sorts, by insertion. NaN is the greatest, and equal elements keep their order."""

from __future__ import annotations

from graphc_runtime.backends.native.emit.builder import Builder, Emitter
from graphc_runtime.backends.native.kernels.amounts import Amount, amount, has_elements, times
from graphc_runtime.backends.native.kernels.buffers import computed_type
from graphc_runtime.backends.native.kernels.kernel import Kernel
from graphc_runtime.backends.native.kernels.lines import counting
from graphc_runtime.backends.native.kernels.values import Value, buffers_of
from graphc_schema.ir.op import Op
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.reductions import ARGSORT, ARGTOPK, SORT
from graphc_schema.types import DType

_MOST_INSERTED = 64


def is_long(op: Op) -> Amount:
    """Whether it puts so many elements in order that numpy's sorts are the better tool."""
    if op.definition not in (SORT, ARGSORT, ARGTOPK):
        return False
    return amount(op.output.info.shape[op.attrs["axis"]]) > _MOST_INSERTED


def _leading(build: Builder, x: Value, axis: int, largest: bool) -> tuple[Value, Value]:
    """The first elements in order, as many as the result has, and their indices."""
    count = build.result.shape[axis]
    order = [*(at for at in range(x.rank) if at != axis), axis]
    rows = (build.cast(x, DType.F32) if x.dtype.is_half else x).transposed(order)
    rows = build.dense(rows)
    shape, kind = (*rows.shape[:-1], count), computed_type(x.dtype)
    indices, values = build.allocate(DType.I64, shape), build.allocate(rows.dtype, shape)
    kernel = Kernel("top", indices.load, build.names)
    kernel.parameters.append(f"{kind} *values")
    kernel.arguments.append(build.names.pointer_to(values.load))
    kernel.tasks, kernel.cost = times(shape[:-1]), times(rows.shape) * (4 + amount(count))
    source, lines = kernel.pointer(rows.load), kernel.lines
    k, length = kernel.count(count), kernel.count(x.shape[axis])
    high, low = ("value", "best[at - 1]") if largest else ("best[at - 1]", "value")
    bounds = ("first", "last") if kernel.tasks != 1 else (0, 1)
    with lines.block(counting("row", *bounds)):
        lines.add(f"{kind} *best = values + row * {k};", f"i64 *found = out + row * {k};")
        with lines.block(counting("i", 0, length)):
            lines.add(
                f"const {kind} value = {source}[row * {length} + i];",
                f"i64 at = i < {k} ? i : {k};",
            )
            with lines.block(f"for (; at > 0 && !({high} <= {low}) && {low} == {low}; at--)"):
                lines.add(f"if (at < {k}) best[at] = best[at - 1], found[at] = found[at - 1];")
            lines.add(f"if (at < {k}) best[at] = value, found[at] = i;")
    build.branch(has_elements(shape), lambda: build.call(kernel, buffers_of(indices, values, rows)))
    return build.cast(values, x.dtype).transposed_back(order), indices.transposed_back(order)


EMITTERS: dict[OpDef, Emitter] = {
    ARGTOPK: lambda build, x, k, axis, largest: _leading(build, x, axis, largest)[1],
    ARGSORT: lambda build, x, axis, descending: _leading(build, x, axis, descending)[1],
    SORT: lambda build, x, axis, descending: _leading(build, x, axis, descending)[0],
}
