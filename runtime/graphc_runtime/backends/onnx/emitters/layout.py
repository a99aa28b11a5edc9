"""Ops that move elements by amounts that are static."""

from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.nodes import Nodes
from graphc_runtime.backends.onnx.profile import Emitter
from graphc_schema.ops import creation, shaping
from graphc_schema.ops.attributes import Widths
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.indexing import SLICE, Pattern
from graphc_schema.types import Dim, Number, Shape
from graphc_schema.types.sizes import maximum


def sliced(nodes: Nodes, x: Value, shape: Shape, pattern: Pattern) -> Value:
    """Applies the slices of a pattern, and leaves its other axes whole."""
    cuts = []
    for axis, (run, size) in enumerate(zip(pattern, shape, strict=True)):
        if run and run != (0, size, 1):
            start, count, step = run
            # Going backwards, a start before the first element would be moved onto that.
            if step < 0 and not nodes.decide(count > 0):
                start, count, step = 0, 0, 1
            cuts.append((start, _stop(start, count, step, size), axis, step))
    return nodes("Slice", x, *zip(*cuts, strict=True)) if cuts else x


def _stop(start: Dim, count: Dim, step: int, size: Dim) -> Dim:
    """Just past the last element. With none it is the start, whatever that is."""
    reach = maximum((count - 1) * abs(step) + 1, 0)
    if step > 0:
        return start + reach
    # What lies before the first element can only be counted from the end.
    return start - reach if (start >= reach) is True else start - reach - size


def edges(widths: Widths) -> list[Dim]:
    """In ONNX's order: all that go before, and then all that go after."""
    return [pair[side] for side in (0, 1) for pair in widths]


def padded(nodes: Nodes, x: Value, widths: Widths, value: Value | Number) -> Value:
    return nodes("Pad", x, edges(widths), value) if any(edges(widths)) else x


def _pad(nodes: Nodes, x: Value, value: Value, widths: Widths) -> Value:
    if not nodes.info().size:
        return nodes.expand(value, (), nodes.result.shape)
    return padded(nodes, x, widths, value)


def _concat(nodes: Nodes, *parts: Value, axis: int) -> Value:
    pairs = zip(parts, nodes.op.operands, strict=True)
    kept = [part for part, tensor in pairs if tensor.info.size]
    return nodes("Concat", *kept, axis=axis) if len(kept) > 1 else kept[0]


EMITTERS: dict[OpDef, Emitter] = {
    shaping.RESHAPE: lambda nodes, x, shape: nodes.reshape(x, nodes.info().shape, shape),
    shaping.BROADCAST_TO: lambda nodes, x, shape: nodes.expand(x, nodes.info().shape, shape),
    shaping.TRANSPOSE: Nodes.transpose,
    shaping.CONCAT: _concat,
    shaping.PAD: _pad,
    SLICE: lambda nodes, x, pattern: sliced(nodes, x, nodes.info().shape, pattern),
    creation.IOTA: lambda nodes, length: nodes.range(0, length),
}
