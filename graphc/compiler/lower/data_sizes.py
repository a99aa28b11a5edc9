"""Makes sizes of integers that only a run knows."""

from __future__ import annotations

from typing import cast

from graphc.compiler.lower.context import Context
from graphc_runtime.semantics.size_arithmetic import size_result
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.wording import shorten
from graphc_schema.ir.findings import first_findings
from graphc_schema.ir.graph import UNBOUNDED, Graph, callees_first
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.elementwise import MINIMUM
from graphc_schema.ops.finding import FIND
from graphc_schema.types import INDEX_SCALAR, Dim, DType, Shape, Size
from graphc_schema.types.sizes import Found, found_in

_LONGEST_QUOTED = 32
_DEEPEST_FORMULA = 8


def term_of(cx: Context, tensor: Tensor, span: Span) -> Term:
    return Term(Builder(cx.frame.graph, cx.place_at(span), {}, cx.frame.use), tensor)


def as_index(x: Term) -> Term:
    return (x.apply(MINIMUM, UNBOUNDED) if x.dtype is DType.U64 else x).cast(DType.I64)


def named_after(word: str, span: Span) -> str:
    return f"{word}({shorten(span.text_on_one_line, _LONGEST_QUOTED)})"


def new_size(cx: Context, hint: str, ceiling: Dim | None = None) -> Dim:
    cx.build.findings += 1
    return cx.build.ir.sizes.add_found(hint, Found(ceiling))


def size_from(cx: Context, value: Term, hint: str, ceiling: Dim | None = None) -> Dim:
    """The value must lie between 0 and the ceiling. The same value gives the same size."""
    if (known := cx.build.statics.known(value.tensor)) is not None:
        return int(known)
    return found_size(cx, value, hint, ceiling)


def found_size(cx: Context, value: Term, hint: str, ceiling: Dim | None = None) -> Dim:
    """Also of a value that is static."""
    build, key = cx.build, (cx.build.identities.of(value.tensor), ceiling)
    if key not in build.found_sizes:
        build.found_sizes[key] = new_size(cx, hint, ceiling)
    if isinstance(size := build.found_sizes[key], Size):
        build.findings += 1
        build.size_values[size] = value.tensor
        value.build.apply_all(FIND, value, size=size)
    return size


def formula_of_trips(cx: Context, value: Tensor, span: Span, depth: int = 0) -> Dim | None:
    """The number of a loop's trip is a size too, so that `xs[:i + 1]` has `i + 1` rows."""
    statics, source = cx.build.statics, cx.build.statics.source(value)
    if source.info != INDEX_SCALAR or depth > _DEEPEST_FORMULA:
        return None
    if source in cx.build.trip_numbers and source.graph in cx.frame.graphs_around:
        return found_size(cx, term_of(cx, source, span), source.name, cx.build.trip_numbers[source])
    if (formula := statics.open_value(value)) is not None:
        return cast(Dim, formula)
    if (known := statics.known(value)) is not None:
        return int(known)
    if (op := source.producer) is None or not op.is_elementwise or not all(op.inputs):
        return None
    operands = [formula_of_trips(cx, x, span, depth + 1) for x in op.operands]
    result = None if None in operands else size_result(op.definition, operands, cx.frame.known)
    return result if isinstance(result, int | Size) else None


def find_before(cx: Context, body: Graph, shape: Shape, span: Span) -> bool:
    """Finds the sizes of a shape ahead of a loop whose body does, if all trips find them
    alike."""
    inner, build = (
        set(callees_first(body)),
        Builder(cx.frame.graph, cx.place_at(span), {}, cx.frame.use),
    )
    copies: dict[Tensor, Term | None] = {}

    def outside(tensor: Tensor) -> Term | None:
        tensor = cx.build.statics.source(tensor)
        if tensor not in copies:
            copies[tensor] = copied(tensor)
        return copies[tensor]

    def copied(tensor: Tensor) -> Term | None:
        if tensor.is_constant:
            return Term(build, cx.frame.constant(tensor.require_data()))
        if tensor.graph in cx.frame.graphs_around:
            return Term(build, tensor)
        op = tensor.producer
        if op is None or op.site or op.requirements or op.is_per_replica or op.may_fail_within:
            return None
        operands = [outside(x) if x else None for x in op.inputs]
        if operands.count(None) > op.inputs.count(None) or not again([op.attrs, tensor.info.shape]):
            return None
        return build.apply_all(op.definition, *operands, **op.attrs)[op.outputs.index(tensor)]

    def again(dims: object) -> bool:
        for name in sorted(found_in(dims) & found_inside):
            size = cast(Size, cx.build.ir.sizes[name])
            if size not in cx.build.size_values or not (
                value := outside(cx.build.size_values[size])
            ):
                return False
            build.apply_all(FIND, value, size=size)
        return True

    found_inside = set(first_findings(inner))
    return again(shape)
