"""How values of different widths share the lanes of vectors.

A step of a loop handles one vector of its result, whose lanes have some `width` in bytes. Beside
lanes of 4 bytes, a value of 8 takes two vectors; beside lanes of 8, a value of 4 takes the lower
half of one. Halves, and narrow integers among wider numbers, are held in 4 bytes. A bool is a mask.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from graphc_runtime.backends.native.kernels.formulas import (
    KEEPING_THEIR_RANGE,
    formula_for,
    literal,
)
from graphc_runtime.backends.native.kernels.values import (
    Apply,
    Literal,
    Load,
    Node,
    nodes_in,
    operands_of,
)
from graphc_schema.ops.elementwise import CAST
from graphc_schema.types import DType

SHUFFLED_STRIDES = -1, 2, 3, 4


def lane_type(dtype: DType, width: int) -> DType:
    if dtype.is_half:
        return DType.F32
    return DType.I32 if dtype.is_integer and dtype.itemsize < 4 <= width else dtype


def is_counting_in_32_bits(node: Node) -> bool:
    """Whether it is a cast of positions, which then need no wider lanes."""
    if not isinstance(node, Apply) or node.definition is not CAST or node.dtype is not DType.I32:
        return False
    [source] = node.operands
    return isinstance(source, Load) and not source.buffer and not source.lookup


def is_short_table(load: Load, vector_bytes: int) -> bool:
    """Whether a lookup reads from so few vectors that shuffles can do it."""
    if not load.buffer or any(load.strides) or load.offset or load.shifts:
        return False
    itemsize, size = load.dtype.itemsize, load.buffer.size
    room = {1: 4 * vector_bytes, 2: 0}.get(itemsize, 2 * vector_bytes // itemsize)
    is_dense = load.buffer.array is None or load.buffer.array.flags.c_contiguous
    return isinstance(size, int) and 1 < size <= room and is_dense


def vector_nodes(roots: Iterable[Node], axis: int) -> list[Node]:
    """The nodes that are held in vectors, when the others are the same in every lane."""
    varying: dict[Node, None] = {}
    for node in (node for root in roots for node in nodes_in(root)):
        if (isinstance(node, Load) and node.strides[axis]) or any(
            operand in varying for operand in operands_of(node)
        ):
            varying[node] = None
    return list(varying)


def widths_for(root: Node, held: Iterable[Node]) -> list[int]:
    """The widths of the lanes in which a loop may compute it."""
    nodes = [root, *held]
    sizes = {max(4 * x.dtype.is_half, x.dtype.itemsize) for x in nodes if x.dtype is not DType.BOOL}
    has_bytes = any(x.dtype is DType.BOOL and (x is root or isinstance(x, Load)) for x in nodes)
    if sizes <= {1} or (sizes == {2} and not has_bytes):
        return [4, max([1, *sizes])]
    return [8 if root.dtype.itemsize == 8 or (sizes == {8} and root.dtype is DType.BOOL) else 4]


class Conversion(NamedTuple):
    """A cast of numbers is C's own conversion to `through`, between two templates."""

    before: str
    through: DType
    after: str


def conversion(source: DType, target: DType, width: int) -> Conversion | None:
    """None where that would round twice."""
    own, through = lane_type(source, width), lane_type(target, width)
    if source.is_float and target.is_integer:
        if target.itemsize >= own.itemsize:
            through = DType.F32 if target.itemsize == 4 else DType.F64
            return Conversion("{0}", through, f"saturate_v{target}({{0}})")
        ends = ", ".join(literal(end, own) for end in target.bounds)
        return Conversion(f"clamped_v{own}({{0}}, {ends})", through, "{0}")
    if not target.is_half:
        fits = target is through or _lies_within(source, target)
        return Conversion("{0}", through, "{0}" if fits else f"wrapped_v{target}({{0}})")
    # What an f32 cannot hold of an integer is too large for an f16 in any case.
    is_inexact = target is DType.BF16 and source.is_integer and source.itemsize >= 4
    if source is DType.F64 or (is_inexact and source.itemsize == 8):
        return None
    before = f"sticky_v{source}({{0}})" if is_inexact else "{0}"
    return Conversion(before, through, f"round_v{target}({{0}})")


def _lies_within(source: DType, target: DType) -> bool:
    return target.bounds[0] <= source.bounds[0] and source.bounds[1] <= target.bounds[1]


def is_conversion(node: Apply) -> bool:
    return node.definition is CAST and DType.BOOL not in (node.dtype, node.operands[0].dtype)


def vector_template(node: Apply, width: int) -> str | None:
    """For all but a conversion. `M` is left for the type of a mask."""

    def in_lanes(x: Node) -> Node:
        dtype = lane_type(x.dtype, width)
        return Literal(dtype, x.number) if isinstance(x, Literal) else Apply(CAST, dtype, (x,))

    held = Apply(node.definition, lane_type(node.dtype, width), (*map(in_lanes, node.operands),))
    source = held.operands[-1].dtype
    if not (template := formula_for(held).vector):
        return None
    template = template.replace("{V}", "{M}" if source is DType.BOOL else f"v{source}")
    template = template.replace("{T}", str(source))
    if held.dtype is node.dtype or node.definition in (*KEEPING_THEIR_RANGE, CAST):
        return template
    if node.dtype.is_half:
        return f"round_v{node.dtype}({template})"
    return f"wrapped_v{node.dtype}({template})"


def has_vector_form(node: Apply, width: int) -> bool:
    if is_conversion(node):
        return conversion(node.operands[0].dtype, node.dtype, width) is not None
    return vector_template(node, width) is not None
