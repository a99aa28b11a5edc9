"""Floats that are `f32` only because nothing has given them a type, such as `eye(2) * 0.1`.

Each remembers how it was made. When it meets a type it gets a twin, which is made the same way in
`f64`, from the numbers as they were written.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import IfSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.creation import EYE, ONES, ZEROS
from graphc_schema.ops.definition import Attrs, OpDef
from graphc_schema.ops.elementwise import CAST, STOP_GRADIENT, WHERE
from graphc_schema.ops.indexing import ONE_HOT
from graphc_schema.ops.shaping import CONCAT, STACK, TILE, TRIL, TRIU
from graphc_schema.types import DType, Number

if TYPE_CHECKING:
    from graphc.compiler.context import Context

_NEVER_ROUNDING = frozenset({ZEROS, ONES, EYE, ONE_HOT, TRIL, TRIU, CONCAT, STACK, TILE})

_Inputs: TypeAlias = Sequence[Tensor | None]


class _Origin(NamedTuple):
    cx: Context
    make_twin: Callable[[Context, _Inputs], Tensor]
    inputs: _Inputs = ()
    """Each in the graph that defines it, and not as a capture."""
    is_closed: bool = True
    """Whether it comes from constants alone, with no computed index or condition."""
    is_rounded: bool = True


class Untyped:
    def __init__(self, captured: Callable[[Tensor], Tensor]) -> None:
        """`captured` gives the tensor that a capture stands for, and any other as it is."""
        self._captured = captured
        self._origins: dict[Tensor, _Origin] = {}
        self._twins: dict[tuple[Tensor, Graph], Tensor] = {}
        self._copies: dict[tuple[Tensor, Graph], Tensor] = {}

    def __contains__(self, tensor: object) -> bool:
        return isinstance(tensor, Tensor) and tensor in self._origins

    def add_literal(self, cx: Context, tensor: Tensor, numbers: Sequence[Number]) -> None:
        if tensor.info.dtype is DType.F32:
            self._origins[tensor] = _Origin(
                cx, lambda at, _: at.frame.literal(numbers, tensor.info.with_dtype(DType.F64))
            )

    def add_op(self, cx: Context, op: Op, inputs: _Inputs, given: Attrs) -> None:
        """`given` are the attributes that the spec wrote."""
        origins, is_closed = [], True
        for tensor in filter(None, inputs):
            if origin := self._origins.get(tensor):
                origins.append(origin)
            elif tensor.info.dtype.is_float:
                return
            is_closed &= origin.is_closed if origin else tensor.is_constant
        # Random numbers differ from one dtype to another.
        if given.get("dtype") or op.needs_seed or op.is_per_replica:
            return
        rounds = not (op.is_view or op.definition in _NEVER_ROUNDING)
        is_rounded = rounds or any(origin.is_rounded for origin in origins)
        attrs = {**op.attrs, "dtype": DType.F64} if "dtype" in op.attrs else op.attrs
        for tensor in op.outputs:
            if tensor.info.dtype is DType.F32:
                make = partial(_emit_like, tensor, op.definition, attrs)
                self._origins[tensor] = _Origin(cx, make, inputs, is_closed, is_rounded)

    def add_result(self, cx: Context, tensor: Tensor, inner: Tensor) -> None:
        """A call's result, or a constant, is untyped if its graph made it from literals alone."""
        if (origin := self._origins.get(inner)) and self._can_be_made([inner], cx):
            # Its twin is a value of its own, and a gradient does not follow a constant back.
            step = (STOP_GRADIENT, {}) if tensor.is_constant else (CAST, {"dtype": DType.F64})
            make = partial(_emit_like, tensor, *step)
            self._origins[tensor] = origin._replace(cx=cx, make_twin=make, inputs=[inner])

    def add_choice(self, cx: Context, site: IfSite) -> None:
        """So is a choice between untyped results. Its twin computes both of them."""
        if site.condition.info.shape:
            return
        for tensor, *results in zip(
            site.outputs, site.then_branch.outputs, site.else_branch.outputs, strict=True
        ):
            arms = [*map(self._captured, results)]
            if all(arm in self for arm in arms) and self._can_be_made(arms, cx):
                inputs = [self._captured(site.condition), *arms]
                make = partial(_emit_like, tensor, WHERE, {})
                self._origins[tensor] = _Origin(cx, make, inputs, is_closed=False)

    def _can_be_made(self, tensors: list[Tensor], cx: Context) -> bool:
        """Whether what a subgraph computes for these could be computed outside it, and not fail."""
        pending, seen = list(tensors), set(tensors)
        while pending:
            tensor = pending.pop()
            origin, op = self._origins.get(tensor), tensor.producer
            if _is_visible(tensor, cx) or tensor.is_constant or (origin and origin.is_closed):
                continue
            if op is None or op.requirements or op.is_per_replica or (op.site and not origin):
                return False
            inputs = {*map(self._captured, filter(None, origin.inputs if origin else op.inputs))}
            pending += inputs - seen
            seen |= inputs
        return True

    def settle(self, tensor: Tensor) -> None:
        """For a new tensor that has been given its type."""
        self._origins.pop(tensor, None)

    def is_closed(self, tensor: Tensor) -> bool:
        return tensor in self and self._origins[tensor].is_closed

    def has_lost_digits(self, tensor: Tensor) -> bool:
        """Whether it is a rounding of what literals alone give."""
        return self.is_closed(tensor) and self._origins[tensor].is_rounded

    def twin_of(self, tensor: Tensor) -> Tensor | None:
        """What `in_f64` has made of it, if that was needed."""
        return self._twins.get((tensor, tensor.graph))

    def in_f64(self, root: Tensor) -> Tensor:
        """A twin is made beside its original or, if that graph is finished, beside its reader."""
        pending = [(root, self._origins[root].cx)]
        while pending:
            tensor, cx = pending.pop()
            if (tensor, cx.frame.graph) in self._twins:
                continue
            origin = self._origins[tensor]
            homes = {
                t: self._origins[t].cx if _is_visible(t, cx) else cx
                for t in origin.inputs
                if t and t in self
            }
            twins = {t: self._twins.get((t, home.frame.graph)) for t, home in homes.items()}
            if missing := [(t, homes[t]) for t, twin in twins.items() if twin is None]:
                pending += [(tensor, cx), *missing]
            else:
                inputs = [t and (twins.get(t) or self._visible(t, cx)) for t in origin.inputs]
                self._twins[tensor, cx.frame.graph] = origin.make_twin(cx, inputs)
        return self._twins[root, root.graph]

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
    results = cx.emit(
        definition, inputs, original.span or cx.build.file.main.definition.span, **attrs
    ).outputs
    return results[
        original.producer.outputs.index(original) if original.producer and results[1:] else 0
    ]
