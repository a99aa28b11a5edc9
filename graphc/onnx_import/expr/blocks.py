"""Loops, branches and calls over terms."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple, cast

from graphc.onnx_import.expr.sizes import Size, Symbol, example
from graphc.onnx_import.expr.syntax import (
    Block,
    CallExpr,
    Expr,
    Function,
    IfExpr,
    LoopExpr,
    Name,
    Piece,
    Slot,
    next_serial,
    suffixed,
)
from graphc.onnx_import.expr.terms import Term, computed
from graphc.onnx_import.refusals import Unsupported
from graphc_schema.types import INDEX_SCALAR, TensorInfo


class Results(NamedTuple):
    """What the expressions since serial number `first` give, and what they assert."""

    first: int
    terms: Sequence[Term]
    assertions: Sequence[Expr] = ()

    def block(self, labels: Sequence[str]) -> Block:
        exprs = (term.expr for term in self.terms)
        return Block(self.first, dict(zip(labels, exprs, strict=True)), self.assertions)

    def outer_dims(self, term: Term) -> list[Size | None]:
        """A term's dimensions, less those that mention a name of the block."""
        return [
            None if isinstance(size, Symbol) and size.newest > self.first else size
            for size in term.dims
        ]


def _formal(hint: str, info: TensorInfo, dims: Sequence[Size | None], *sources: Term) -> Term:
    return computed(Name(hint=hint), info, dims, sources)


def _field(node: Expr, *label: Piece) -> Expr:
    """It floats, so that uses say `run.h` and need no further name."""
    return suffixed(node, ".", *label, floating=True)


class Loop:
    """Opens a loop. Its body is what is made from now until `close`."""

    def __init__(
        self,
        carries: Sequence[tuple[str, Term]] = (),
        scans: Sequence[tuple[str, Term]] = (),
        *,
        times: Term | None = None,
        reverse: bool = False,
        index: str = "i",
    ) -> None:
        self._first, self._times, self._reverse = next_serial(), times, reverse
        self._initial, self._scanned = [term for _, term in carries], [term for _, term in scans]
        self.index = _formal(index, INDEX_SCALAR, ())
        self.carries = [_formal(hint, term.info, term.dims, term) for hint, term in carries]
        self.rows = [
            _formal(hint, term.info.with_shape(term.info.shape[1:]), term.dims[1:], term)
            for hint, term in scans
        ]

    def close(
        self,
        following: Sequence[Term],
        stacks: Sequence[tuple[str, Term]] = (),
        *,
        while_: Term | None = None,
        until: Term | None = None,
        assertions: Sequence[Expr] = (),
    ) -> list[Term]:
        """Gives the last carries and then the stacks. `while_` is one of the carries."""
        for carry, value in zip(self.carries, following, strict=True):
            if carry.info != value.info:
                change = f"from {carry.info} to {value.info}"
                raise Unsupported(f"its carried value `{carry.expr.hint}` changes {change}")
        names = [cast(Name, carry.expr) for carry in self.carries]
        rows = {Name(hint=hint): term for hint, term in stacks}
        node = LoopExpr(
            kind="loop",
            body=Block(self._first, {}, assertions),
            times=self._times.plain if self._times else None,
            index=cast(Name, self.index.expr),
            scans={
                cast(Name, row.expr): x.expr
                for row, x in zip(self.rows, self._scanned, strict=True)
            },
            carries={name: term.plain for name, term in zip(names, self._initial, strict=True)},
            next={
                n: term.plain
                for n, term in zip(names, following, strict=True)
                if term.expr is not n
            },
            stacks={name: term.plain for name, term in rows.items()},
            while_=cast(Name, while_.expr) if while_ else None,
            until=until.plain if until else None,
            reverse=self._reverse,
        )
        inside = Results(self._first, ())
        sources = [*self._initial, *self._scanned, *following, *rows.values()]
        sources += filter(None, [self._times, until])
        results = [
            computed(_field(node, Slot(carry.expr)), carry.info, carry.dims, sources)
            for carry in self.carries
        ]
        for name, row in rows.items():
            length = self._length()
            info = row.info.with_shape((example(length), *row.info.shape))
            dims = [length, *inside.outer_dims(row)]
            results.append(computed(_field(node, Slot(name)), info, dims, sources))
        return results

    def _length(self) -> Size:
        if self._times is None:
            return self._scanned[0].dims[0]
        return self._times.sizes("trip count, the length of its scan outputs,")[0]


def branch(condition: Term, then: Results, otherwise: Results, labels: Sequence[str]) -> list[Term]:
    """A condition that the params decide may choose between shapes, though not between ranks."""
    is_static = condition.array is not None
    node = IfExpr(
        kind="choice",
        condition=condition.plain,
        then=then.block(labels),
        otherwise=otherwise.block(labels),
    )
    results = []
    for label, one, other in zip(labels, then.terms, otherwise.terms, strict=True):
        if one.info != other.info and not is_static:
            types = f"{one.info} and {other.info}"
            raise Unsupported(f"its branches give {types}, so a shape would depend on data")
        taken = other if is_static and not condition.static("condition").item() else one
        pairs = zip(then.outer_dims(one), otherwise.outer_dims(other), strict=True)
        dims = [size if size == rival else None for size, rival in pairs]
        expr = node if len(labels) == 1 else _field(node, label)
        has_value = is_static and one.array is not None and other.array is not None
        array = taken.array if has_value else None
        results.append(computed(expr, taken.info, dims, [condition, one, other], array))
    return results


class Template:
    """Opens a graph for some arguments. Its body is what is made from now until `close`, and then
    it can be called for any arguments of the same `signature`."""

    def __init__(self, hints: Sequence[str], arguments: Sequence[Term | None]) -> None:
        self._first = next_serial()
        self.inputs = list(arguments)
        for at, (hint, term) in enumerate(zip(hints, arguments, strict=True)):
            if term and not _is_built_in(term):
                name, dims = Name(hint=hint), _global_dims(term)
                self.inputs[at] = computed(name, term.info, dims, [term], term.array)

    @staticmethod
    def signature(arguments: Sequence[Term | None]) -> Hashable:
        def key(term: Term) -> Hashable:
            value = None if term.array is None else term
            if term.items is not None and _is_built_in(term):
                symbols = tuple(term.items.flat) * term.varies
                return term.info, repr(term.static("value").tobytes()), symbols
            return term.info, tuple(_global_dims(term)), term.origins, value

        return tuple(term and key(term) for term in arguments)

    def close(
        self, hint: str, labels: Sequence[str], terms: Sequence[Term], assertions: Sequence[Expr]
    ) -> None:
        self._results = Results(self._first, terms, assertions)
        names = [term.expr for term in self.inputs if term and isinstance(term.expr, Name)]
        self._function = Function(hint, names, self._results.block(labels))

    @property
    def asserts(self) -> bool:
        return bool(self._results.assertions)

    def call(self, arguments: Sequence[Term | None]) -> list[Term]:
        given = {
            formal.expr: actual.expr
            for formal, actual in zip(self.inputs, arguments, strict=True)
            if formal and actual and isinstance(formal.expr, Name)
        }
        node = CallExpr(kind=self._function.hint, callee=self._function, arguments=given)
        labels, results = self._function.body.outputs, []
        for label, term in zip(labels, self._results.terms, strict=True):
            expr = node if len(labels) == 1 else _field(node, label)
            dims = self._results.outer_dims(term)
            # A static value would hide the call, and the graph's assertions with it.
            array = None if self.asserts and not term.varies else term.array
            result = computed(expr, term.info, dims, [term], array)
            is_plain = _is_built_in(term) and not self.asserts
            results.append(term if is_plain else result)
        return results


def _is_built_in(term: Term) -> bool:
    """Whether it is a literal or a list of sizes, which a graph can spell out for itself."""
    if term.items is None:
        return False
    return all(item.newest < 0 for item in term.items.flat if isinstance(item, Symbol))


def _global_dims(term: Term) -> list[Size | None]:
    return Results(-1, ()).outer_dims(term)
