"""Tensors with arithmetic operators, so that an expansion reads like its formula."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeAlias, TypeVar

from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.provenance import Role
from graphc_schema.ir.rewriter import Closure
from graphc_schema.ir.sites import Site, start_body
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops import elementwise
from graphc_schema.ops.creation import IOTA, SIZE
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.indexing import SLICE, along
from graphc_schema.ops.linear.products import MATMUL
from graphc_schema.ops.shaping import BROADCAST_TO, RESHAPE, TRANSPOSE
from graphc_schema.types import Dim, DType, Number, Shape, Size, TensorInfo

Scalar: TypeAlias = Number | Size

Expansion: TypeAlias = Callable[..., "Term | Sequence[Term]"]
"""Takes a builder, the operands and the canonical attributes."""

_Results = TypeVar("_Results", bound="Term | Sequence[Term]")


class Builder:
    """Adds ops to a graph, in the places of the op that they stand in for."""

    def __init__(
        self,
        graph: Graph,
        origin: Op,
        expansions: Mapping[OpDef, Expansion],
        use: Callable[[Tensor], Tensor] = lambda tensor: tensor,
    ) -> None:
        """Composites that `expansions` lacks stay whole. `use` brings an operand into the graph."""
        self.graph = graph
        self.origin = origin
        self._expansions = expansions
        self._use = use

    def place(self, op: Op) -> None:
        op.stand_in_for(self.origin)

    def scalar(self, value: Scalar, dtype: DType) -> Term:
        if isinstance(value, Size):
            return self(SIZE, value=value, dtype=dtype)
        return Term(self, self.graph.add_scalar(value, dtype))

    def __call__(self, definition: OpDef, *operands: Term | None, **attrs: Any) -> Term:
        [result] = self.apply_all(definition, *operands, **attrs)
        return result

    def apply_all(self, definition: OpDef, *operands: Term | None, **given: Any) -> Sequence[Term]:
        attrs, infos = definition.infer([term.info if term else None for term in operands], given)
        if expansion := self._expansions.get(definition):
            results = expansion(self, *operands, **attrs)
            return [results] if isinstance(results, Term) else results
        inputs = [self._use(term.tensor) if term else None for term in operands]
        op = self.graph.append_op(definition, inputs, attrs, infos)
        self.place(op)
        return [Term(self, tensor) for tensor in op.outputs]

    def loop(
        self,
        trips: Term | Dim | None,
        carried: Sequence[Term],
        step: Callable[..., Sequence[Term]],
        goes_on: Callable[..., Term] | None = None,
    ) -> Sequence[Term]:
        """`step` takes the trip's number and the carries. It gives the next carries, and then any
        rows to stack. `goes_on` takes the carries, and says whether to start a trip. Both may read
        any term of this builder."""
        starts = self._use(goes_on(*carried).tensor) if goes_on else None
        with self._inside(Role.BODY) as body:
            index, running = start_body(self.graph)
            own = [index, *(self.graph.add_input_like(term.tensor) for term in carried)]
            results = step(*(Term(self, tensor) for tensor in own))
            again = goes_on(*results[: len(carried)]).tensor if goes_on else running
            self.graph.outputs = [body[again], *self.tensors(results)]
        count = self._use(trips.tensor) if isinstance(trips, Term) else trips
        fixed = [*map(self._use, body.captured)]
        return self.results(
            self.graph.loop(body.target, count, starts, self.tensors(carried), fixed=fixed)
        )

    def choose(
        self,
        condition: Term,
        then: Callable[[], Sequence[Term]],
        otherwise: Callable[[], Sequence[Term]],
    ) -> Sequence[Term]:
        """Computes just one side. Both may read any term of this builder."""
        arms = []
        for role, side in (Role.THEN, then), (Role.ELSE, otherwise):
            with self._inside(role) as arm:
                self.graph.outputs = self.tensors(side())
            arms.append(arm)
        first, second = ([*map(self._use, arm.captured)] for arm in arms)
        test = self._use(condition.tensor)
        return self.results(
            self.graph.conditional(test, arms[0].target, arms[1].target, first, second)
        )

    def call(self, callee: Graph, arguments: Iterable[Term]) -> Sequence[Term]:
        return self.results(self.graph.call(callee, self.tensors(arguments)))

    def terms(self, tensors: Iterable[Tensor | None]) -> list[Term | None]:
        return [Term(self, tensor) if tensor else None for tensor in tensors]

    def tensors(self, terms: Iterable[Term]) -> list[Tensor]:
        """As the graph's own."""
        return [self._use(term.tensor) for term in terms]

    def results(self, site: Site) -> Sequence[Term]:
        """Places a site that was added to the graph."""
        self.place(site.op)
        return [Term(self, tensor) for tensor in site.outputs]

    @contextmanager
    def _inside(self, role: Role) -> Iterator[Closure]:
        outer = self.graph, self._use
        closure = Closure(self.graph, self.graph.ir.derive_graph(self.graph, role))
        self.graph, self._use = closure.target, closure.__getitem__
        try:
            yield closure
        finally:
            self.graph, self._use = outer


def _operator(definition: OpDef, reflected: bool = False) -> Callable[[Term, Term | Scalar], Term]:
    def method(self: Term, other: Term | Scalar) -> Term:
        pair = self, self.like(other)
        return self.build(definition, *(pair[::-1] if reflected else pair))

    return method


@dataclass(frozen=True, eq=False)
class Term:
    build: Builder
    tensor: Tensor

    @property
    def info(self) -> TensorInfo:
        return self.tensor.info

    @property
    def shape(self) -> Shape:
        return self.tensor.info.shape

    @property
    def dtype(self) -> DType:
        return self.tensor.info.dtype

    def like(self, value: Term | Scalar) -> Term:
        return value if isinstance(value, Term) else self.build.scalar(value, self.dtype)

    def apply(self, definition: OpDef, *others: Term | Scalar, **attrs: Any) -> Term:
        return self.build(definition, self, *map(self.like, others), **attrs)

    def cast(self, dtype: DType) -> Term:
        return self if dtype is self.dtype else self.apply(elementwise.CAST, dtype=dtype)

    def reshape(self, shape: Iterable[Dim]) -> Term:
        shape = tuple(shape)
        return self if shape == self.shape else self.apply(RESHAPE, shape=shape)

    def transpose(self, axes: Sequence[int]) -> Term:
        return self if list(axes) == sorted(axes) else self.apply(TRANSPOSE, axes=axes)

    def broadcast_to(self, shape: Shape) -> Term:
        return self if shape == self.shape else self.apply(BROADCAST_TO, shape=shape)

    def slice(self, axis: int, start: Dim, count: Dim, step: int = 1) -> Term:
        return self.apply(SLICE, pattern=along(self.info, axis, (start, count, step)))

    def unless(self, condition: Term, other: Term | Scalar) -> Term:
        """`other` where the condition holds, and this elsewhere."""
        return self.build(elementwise.WHERE, condition, self.like(other), self)

    def swapped(self, one: int, other: int) -> Term:
        axes = list(range(self.info.rank))
        axes[one], axes[other] = axes[other], axes[one]
        return self.transpose(axes)

    @property
    def mT(self) -> Term:  # noqa: N802
        return self.swapped(-2, -1)

    def __invert__(self) -> Term:
        return self.apply(elementwise.LOGICAL_NOT)

    def __neg__(self) -> Term:
        return self.apply(elementwise.NEGATIVE)

    __add__ = _operator(elementwise.ADD)
    __radd__ = _operator(elementwise.ADD, reflected=True)
    __sub__ = _operator(elementwise.SUBTRACT)
    __rsub__ = _operator(elementwise.SUBTRACT, reflected=True)
    __mul__ = _operator(elementwise.MULTIPLY)
    __rmul__ = _operator(elementwise.MULTIPLY, reflected=True)
    __truediv__ = _operator(elementwise.DIVIDE)
    __rtruediv__ = _operator(elementwise.DIVIDE, reflected=True)
    __lt__ = _operator(elementwise.LESS)
    __le__ = _operator(elementwise.LESS_EQUAL)
    __gt__ = _operator(elementwise.GREATER)
    __ge__ = _operator(elementwise.GREATER_EQUAL)
    __and__ = _operator(elementwise.LOGICAL_AND)
    __or__ = _operator(elementwise.LOGICAL_OR)
    __matmul__ = _operator(MATMUL)


def in_f32(expansion: Callable[..., _Results]) -> Callable[..., _Results]:
    """Computes in f32 for half-precision operands, and so rounds only once."""

    @wraps(expansion)
    def widened(build: Builder, x: Term, *others: Term | None, **attrs: Any) -> Any:
        operands = [
            term.cast(DType.F32) if term and term.dtype.is_half else term for term in (x, *others)
        ]
        results = expansion(build, *operands, **attrs)
        if isinstance(results, Term):
            return results.cast(x.dtype)
        return [term.cast(x.dtype) if term.dtype.is_float else term for term in results]

    return widened


def counter(build: Builder, length: Dim, axis: int, rank: int) -> Term:
    """The numbers below `length`, lying along one of `rank` axes."""
    return build(IOTA, length=length).reshape(
        length if index == axis else 1 for index in range(rank)
    )
