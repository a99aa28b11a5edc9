"""Floats that are `f32` only because nothing has given them a type, such as `eye(2) * 0.1`.

Each remembers how it was made. When it meets a type it gets a twin, which is made the same way in
`f64`, from the numbers as they were written. Under `float: f64` such a float is *wide*: it is `f64`
from the start, and only needs a cast when it meets an `f32`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from graphc.compiler.static.statics import Statics
from graphc_runtime.analysis.effects import open_requirements
from graphc_schema.diagnostics.span import Span
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import IfSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.creation import EYE, ONES, SIZE, ZEROS
from graphc_schema.ops.definition import Attrs, OpDef
from graphc_schema.ops.elementwise import CAST, WHERE
from graphc_schema.ops.indexing import ONE_HOT
from graphc_schema.ops.precision import RECOMPUTED
from graphc_schema.ops.shaping import CONCAT, STACK, TILE, TRIL, TRIU
from graphc_schema.types import DType, Number

if TYPE_CHECKING:
    from graphc.compiler.lower.context import Context

_NEVER_ROUNDING = frozenset({ZEROS, ONES, EYE, ONE_HOT, TRIL, TRIU, CONCAT, STACK, TILE})

_Inputs: TypeAlias = Sequence[Tensor | None]


class _Origin(NamedTuple):
    make_twin: Callable[[Context, _Inputs], Tensor]
    inputs: _Inputs = ()
    """Each in the graph that defines it, and not as a capture."""
    is_closed: bool = True
    """Whether it comes from constants alone, with no computed index, and cannot fail."""
    is_rounded: bool = True


class Untyped:
    def __init__(self, statics: Statics) -> None:
        self._captured, self._from_files = statics.captured, statics.opaque
        self._origins: dict[Tensor, _Origin] = {}
        self.wide: set[Tensor] = set()
        self._twins: dict[tuple[Tensor, Graph], Tensor] = {}
        self._copies: dict[tuple[Tensor, Graph], Tensor] = {}

    def __contains__(self, tensor: object) -> bool:
        return isinstance(tensor, Tensor) and tensor in self._origins

    def has_any(self, tensors: _Inputs) -> bool:
        return not (self._origins.keys().isdisjoint(tensors) and self.wide.isdisjoint(tensors))

    def add_wide(self, cx: Context, tensor: Tensor) -> None:
        if tensor.info.dtype is cx.float_dtype is DType.F64:
            self.wide.add(tensor)

    def add_literal(self, cx: Context, tensor: Tensor, numbers: Sequence[Number]) -> None:
        self.add_wide(cx, tensor)
        if tensor.info.dtype is DType.F32:
            self._origins[tensor] = _Origin(
                lambda cx, _: cx.frame.literal(numbers, tensor.info.with_dtype(DType.F64))
            )

    def add_number(self, cx: Context, tensor: Tensor, in_f64: Callable[[Context], Tensor]) -> None:
        """For a weak number that the run computes."""
        self.add_wide(cx, tensor)
        if tensor.info.dtype is DType.F32:
            self._origins[tensor] = _Origin(lambda cx, _: in_f64(cx))

    def add_op(self, cx: Context, op: Op, inputs: _Inputs, given: Attrs) -> None:
        """`given` are the attributes that the spec wrote."""
        origins, is_closed = [], True
        for tensor in filter(None, inputs):
            if origin := self._origins.get(tensor):
                origins.append(origin)
            elif tensor.info.dtype.is_float and tensor not in self.wide:
                return
            is_closed &= origin.is_closed if origin else tensor.is_constant
        # Random numbers differ from one dtype to another.
        if given.get("dtype") or op.needs_seed or op.is_per_replica:
            return
        is_closed = is_closed and not self._may_fail(op)
        rounds = not (op.is_view or op.definition in _NEVER_ROUNDING)
        is_rounded = rounds or any(origin.is_rounded for origin in origins)
        attrs = {**op.attrs, "dtype": DType.F64} if "dtype" in op.attrs else op.attrs
        for tensor in op.outputs:
            self.add_wide(cx, tensor)
            if tensor.info.dtype is DType.F32:
                make = partial(_emit_like, tensor, op.definition, attrs)
                self._origins[tensor] = _Origin(make, inputs, is_closed, is_rounded)

    def add_result(self, cx: Context, tensor: Tensor, inner: Tensor) -> None:
        """A call's result, or a constant, is untyped if its graph made it from literals alone."""
        if inner in self.wide:
            self.wide.add(tensor)
        elif (origin := self._origins.get(inner)) and self._can_be_made([inner], cx):
            self._origins[tensor] = origin

    def add_choice(self, cx: Context, site: IfSite) -> None:
        """So is a choice between untyped results. On data, its twin computes both of them."""
        for tensor, *results in zip(
            site.outputs, site.then_branch.outputs, site.else_branch.outputs, strict=True
        ):
            arms = [*map(self._captured, results)]
            if self.wide.issuperset(arms):
                self.wide.add(tensor)
            if not all(arm in self for arm in arms) or not self._can_be_made(arms, cx):
                continue
            if site.guard() is not True:
                make = partial(self._choose_twin, site, arms)
                is_closed = all(map(self.is_closed, arms))
                self._origins[tensor] = _Origin(
                    make, [*map(self._captured, site.inputs)], is_closed
                )
            elif site.condition.info.rank <= tensor.info.rank:
                inputs = [self._captured(site.condition), *arms]
                make = partial(_emit_like, tensor, WHERE, {})
                self._origins[tensor] = _Origin(make, inputs, is_closed=False)

    def _choose_twin(self, site: IfSite, arms: list[Tensor], cx: Context, _: _Inputs) -> Tensor:
        """What a guard makes valid cannot be computed outside it."""
        span = site.op.span or cx.build.file.main.definition.span
        test = cx.emit(SIZE, [], span, value=site.condition.formula, dtype=DType.BOOL).output
        return cx.choose(test, site.guard(), span, *(partial(self.twin, root=arm) for arm in arms))

    def _can_be_made(self, tensors: list[Tensor], cx: Context) -> bool:
        """Whether what a subgraph computes for these could be computed outside it, and not fail."""
        pending, seen = list(tensors), set(tensors)
        while pending:
            tensor = pending.pop()
            origin, op = self._origins.get(tensor), tensor.producer
            if _is_visible(tensor, cx) or tensor.is_constant or (origin and origin.is_closed):
                continue
            if op is None or self._may_fail(op) or op.is_per_replica or (op.site and not origin):
                return False
            inputs = {*map(self._captured, filter(None, origin.inputs if origin else op.inputs))}
            pending += inputs - seen
            seen |= inputs
        return True

    def _may_fail(self, op: Op) -> bool:
        """An index that lies in a file is not read to find out."""
        is_checked = op.may_fail_within or bool(open_requirements(op))
        return is_checked or not self._from_files.isdisjoint(op.operands)

    def settle(self, tensor: Tensor) -> None:
        """For a new tensor that has been given its type."""
        self._origins.pop(tensor, None)
        self.wide.discard(tensor)

    def is_closed(self, tensor: Tensor) -> bool:
        return tensor in self and self._origins[tensor].is_closed

    def needs_twin(self, tensor: Tensor, dtype: DType) -> bool:
        """For a conversion. No `f64` comes into the run of a program that has not asked for it."""
        if dtype is DType.F64:
            return tensor in self
        return self.is_closed(tensor) and self._origins[tensor].is_rounded

    def converted(self, cx: Context, tensor: Tensor, dtype: DType, span: Span) -> Tensor:
        """The twin in `dtype`. To a gradient, it is a cast of the tensor itself."""
        exact = self.twin(cx, tensor)
        if dtype is not DType.F64:
            exact = cx.emit(CAST, [exact], span, dtype=dtype).output
        return cx.emit(RECOMPUTED, [tensor, exact], span).output if dtype.is_float else exact

    def twin(self, cx: Context, root: Tensor) -> Tensor:
        graph, pending = cx.frame.graph, [root]
        while pending:
            if (tensor := pending.pop(), graph) in self._twins:
                continue
            origin = self._origins[tensor]
            twins = {t: self._twins.get((t, graph)) for t in origin.inputs if t and t in self}
            if missing := [t for t, twin in twins.items() if twin is None]:
                pending += [tensor, *missing]
            else:
                inputs = [t and (twins.get(t) or self._visible(t, cx)) for t in origin.inputs]
                self._twins[tensor, graph] = origin.make_twin(cx, inputs)
        return self._twins[root, graph]

    def _visible(self, tensor: Tensor, cx: Context) -> Tensor:
        """An index or a condition, computed again if it belongs to a finished graph."""
        tensor = self._captured(tensor)
        if _is_visible(tensor, cx):
            return tensor
        if (key := (tensor, cx.frame.graph)) not in self._copies:
            if op := tensor.producer:
                inputs = [t and self._visible(t, cx) for t in op.inputs]
                self._copies[key] = _emit_like(tensor, op.definition, op.attrs, cx, inputs)
            else:
                self._copies[key] = cx.frame.constant(tensor.require_data())
        return self._copies[key]


def _is_visible(tensor: Tensor, cx: Context) -> bool:
    return any(outer.frame.graph is tensor.graph for outer in cx.outwards())


def _emit_like(
    original: Tensor, definition: OpDef, attrs: Attrs, cx: Context, inputs: _Inputs
) -> Tensor:
    span = original.span or cx.build.file.main.definition.span
    results = cx.emit(definition, inputs, span, **attrs).outputs
    at = original.producer.outputs.index(original) if original.producer and results[1:] else 0
    return results[at]
