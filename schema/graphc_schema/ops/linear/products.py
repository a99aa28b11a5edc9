"""Products of vectors, matrices and tensors."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.typing_rules import bad_shapes, cannot_multiply
from graphc_schema.ops.attributes import (
    axes_within,
    is_integer,
    read_integer,
    read_integers,
    read_text,
)
from graphc_schema.ops.axes import AxisMap, Dims, aligned, typed_by
from graphc_schema.ops.definition import (
    NUMBERS,
    Arity,
    Attribute,
    OpDef,
    Operand,
    Trait,
    Unsuitable,
    spell,
)
from graphc_schema.ops.einsum_notation import parse_contraction
from graphc_schema.types import Dim, DType, FixedShape, TensorInfo, product

# A float multiply-add on BLAS costs a small part of an elementwise step.
_BLAS_SPEEDUP = 64


def _product_work(x: TensorInfo, multiplications: Dim) -> Dim:
    return multiplications // _BLAS_SPEEDUP if x.dtype.is_float else multiplications


def _matmul(x: TensorInfo, y: TensorInfo) -> TensorInfo:
    if not x.shape or not y.shape:
        raise cannot_multiply(x, y, "`@` takes no scalars; use `*`")
    inner = y.shape[max(0, y.rank - 2)]
    if x.shape[-1] != inner:
        raise cannot_multiply(x, y, f"{x.shape[-1]} is not {inner}")
    try:
        batch = x.with_shape(x.shape[:-2]).broadcast(y.with_shape(y.shape[:-2]))
    except Fault as fault:
        raise cannot_multiply(x, y, f"on a batch axis, {fault.diagnostic.label}") from None
    return x.with_shape(batch.shape + x.shape[-2:-1] + (y.shape[-1:] if y.rank > 1 else ()))


def _matmul_axes(x: Dims, y: Dims) -> AxisMap:
    batch = range(max(len(x), len(y)) - 2)
    rows, columns = ["row"] * (len(x) > 1), ["column"] * (len(y) > 1)
    left = [*aligned(x[:-2], batch), *rows, "inner"]
    right = [*aligned(y[:-2], batch), "inner", *columns]
    return AxisMap([left, right], [*batch, *rows, *columns], broadcasts=True)


MATMUL = OpDef(
    "matmul",
    (Operand("x", NUMBERS), Operand("y", NUMBERS)),
    _matmul,
    "`x @ y`, with numpy's rules for vectors and batches.",
    "ai.onnx.MatMul:13",
    axes=_matmul_axes,
    work=lambda x, y: _product_work(x, _matmul(x, y).size * x.shape[-1]),
)


def _einsum(*operands: TensorInfo, equation: str) -> TensorInfo:
    _, output, sizes = parse_contraction(equation, operands)
    return operands[0].with_shape(sizes[label] for label in output)


def _einsum_axes(*operands: Dims, equation: str) -> AxisMap:
    units = [TensorInfo(DType.F32, [1] * len(shape)) for shape in operands]
    inputs, output, _ = parse_contraction(equation, units)
    diagonals = {label for labels in inputs for label in labels if labels.count(label) > 1}
    return AxisMap(inputs, output, diagonals, broadcasts=True)


EINSUM = OpDef(
    "einsum",
    (
        Attribute("equation", read_text, alias="subscripts"),
        Operand("operands", NUMBERS, arity=Arity.REST),
    ),
    _einsum,
    "A sum of products in Einstein notation, as in numpy. Operands are contracted from the left.",
    "ai.onnx.Einsum:12",
    {Trait.UNBATCHED},
    axes=_einsum_axes,
    work=lambda *operands, equation: product(parse_contraction(equation, operands).sizes.values()),
)


def _read_contracted(value: Any, x: TensorInfo) -> tuple[FixedShape, FixedShape]:
    if is_integer(value) and 0 <= value <= x.rank:
        value = [*range(x.rank - value, x.rank)], [*range(value)]
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise Unsuitable(f"a count from 0 to {x.rank}, or the axes of each operand")
    return axes_within(value[0], x.rank, x), read_integers(value[1], x)


def _tensordot_axes(x: Dims, y: Dims, axes: tuple[FixedShape, FixedShape]) -> AxisMap:
    partners = {theirs % len(y): ours for ours, theirs in zip(*axes, strict=True)}
    left, right = range(len(x)), [partners.get(at, ~at) for at in range(len(y))]
    return AxisMap([left, right], [label for label in (*left, *right) if label not in axes[0]])


def _tensordot(x: TensorInfo, y: TensorInfo, axes: tuple[FixedShape, FixedShape]) -> TensorInfo:
    ours, theirs = axes
    distinct = {at % y.rank for at in theirs if -y.rank <= at < y.rank}
    if len(distinct) < len(theirs) or [x.shape[at] for at in ours] != [
        y.shape[at] for at in theirs
    ]:
        reason = f"their axes {spell(ours)} and {spell(theirs)} must pair up, with equal lengths"
        raise bad_shapes("tensordot", [x, y], reason)
    return typed_by(_tensordot_axes)(x, y, axes=axes)


TENSORDOT = OpDef(
    "tensordot",
    (*MATMUL.parameters, Attribute("axes", _read_contracted, 2)),
    _tensordot,
    "Sums the products over the last `axes` axes of `x` and the first of `y`, or over the axes "
    "that two lists pair up.",
    traits={Trait.UNBATCHED},
    axes=_tensordot_axes,
    work=lambda x, y, axes: _product_work(
        x, _tensordot(x, y, axes).size * product(x.shape[at] for at in axes[0])
    ),
)


def _of_vectors(name: str, doc: str, length: int | None = None) -> OpDef:
    """Each operand has its vectors along `axis`. With a `length`, so has the result."""

    def with_vector(batch: Sequence[Any], vector: Any, axis: int) -> list[Any]:
        at = axis % (len(batch) + 1)
        return [*batch[:at], vector, *batch[at:]]

    def rule(x: TensorInfo, y: TensorInfo, axis: int) -> TensorInfo:
        if not -min(x.rank, y.rank) <= axis < min(x.rank, y.rank):
            raise bad_shapes(name, [x, y], f"both need an axis {axis}")
        if x.shape[axis] != y.shape[axis] or length not in (None, x.shape[axis]):
            raise bad_shapes(
                name, [x, y], f"both need {length or 'as many'} elements on axis {axis}"
            )
        batch = reduce(
            TensorInfo.broadcast,
            (
                v.with_shape(n for at, n in enumerate(v.shape) if at != axis % v.rank)
                for v in (x, y)
            ),
        )
        return x.with_shape(with_vector(batch.shape, length, axis)) if length else batch

    def axes(x: Dims, y: Dims, axis: int) -> AxisMap:
        batch = range(max(len(x), len(y)) - 1)
        operands = [with_vector(aligned(v[1:], batch), "vector", axis) for v in (x, y)]
        result = with_vector(batch, "vector", axis) if length else batch
        return AxisMap(operands, result, ["vector"] * bool(length), broadcasts=True)

    return OpDef(
        name, (*MATMUL.parameters, Attribute("axis", read_integer, -1)), rule, doc, axes=axes
    )


VECDOT = _of_vectors(
    "vecdot", "The dot products of the vectors along an axis. The others broadcast."
)
CROSS = _of_vectors(
    "cross", "The cross products of vectors of 3 elements, laid out as for `vecdot`.", 3
)
