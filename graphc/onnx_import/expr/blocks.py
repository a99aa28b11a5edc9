"""Loops, branches and calls over terms."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple, cast

from graphc.onnx_import.expr.demands import fits, known
from graphc.onnx_import.expr.operations import ops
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
from graphc_runtime.semantics.size_arithmetic import either
from graphc_schema.types import INDEX_SCALAR, Dim, TensorInfo
from graphc_schema.types.sizes import Condition


class Results(NamedTuple):
    """What the expressions since serial number `first` give, and what they assert."""

    first: int
    terms: Sequence[Term]
    assertions: Sequence[Expr] = ()

    def block(self, labels: Sequence[str]) -> Block:
        exprs = (term.expr for term in self.terms)
        return Block(self.first, dict(zip(labels, exprs, strict=True)), self.assertions)


def _at_run_time(expr: Expr, info: TensorInfo, *sources: Term) -> Term:
    return Term(expr, info, origins=frozenset().union(*(source.origins for source in sources)))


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
        self.index = _at_run_time(Name(hint=index), INDEX_SCALAR)
        self.carries = [_at_run_time(Name(hint=hint), term.info, term) for hint, term in carries]
        self.rows = [
            _at_run_time(Name(hint=hint), term.info.with_shape(term.dims[1:]), term)
            for hint, term in scans
        ]
        if not all(fits(term.dims[:1], self._scanned[0].dims[:1]) for term in self._scanned):
            raise ValueError("the tensors that it scans differ in length")
        self._scanned = [x.fitted([self._scanned[0].dims[0], *x.dims[1:]]) for x in self._scanned]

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
            if carry.dtype is not value.dtype or not fits(value.dims, carry.dims):
                change = f"from {carry.info} to {value.info}"
                raise Unsupported(f"its carried value `{carry.expr.hint}` changes {change}")
        following = [x.fitted(own.dims) for x, own in zip(following, self.carries, strict=True)]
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
        sources = [*self._initial, *self._scanned, *following, *rows.values()]
        sources += filter(None, [self._times, until])
        results = [
            _at_run_time(_field(node, Slot(carry.expr)), carry.info, *sources)
            for carry in self.carries
        ]
        for name, row in rows.items():
            info = row.info.with_shape((self._length(), *row.dims))
            results.append(_at_run_time(_field(node, Slot(name)), info, *sources))
        return results

    def _length(self) -> Dim:
        if self._times is None:
            return self._scanned[0].dims[0]
        return self._times.sizes("trip count, the length of its scan outputs,")[0]


def branch(
    condition: Term,
    guard: Condition | None,
    then: Results,
    otherwise: Results,
    labels: Sequence[str],
) -> list[Term]:
    """A condition that is a `guard` on the sizes may choose between shapes."""
    node = IfExpr(
        kind="choice",
        condition=condition.plain,
        then=then.block(labels),
        otherwise=otherwise.block(labels),
    )
    results = []
    for label, one, other in zip(labels, then.terms, otherwise.terms, strict=True):
        info, expr = one.info, node if len(labels) == 1 else _field(node, label)
        if guard is not None:
            pairs = zip(one.dims, other.dims, strict=False)
            info = info.with_shape(either(guard, *pair, known()) for pair in pairs)
        elif not fits(one.dims, other.dims):
            types = f"{one.info} and {other.info}"
            raise Unsupported(f"its branches give {types}, so a rank would depend on data")
        items = None
        if condition.weak and one.weak and other.weak and one.info == other.info:
            items = ops.where(condition, one, other).items
        is_hidden = bool(then.assertions or otherwise.assertions)
        results.append(
            computed(expr, info, [condition, one, other], None, None if is_hidden else items)
        )
    return results


class Template:
    """Opens a graph for some arguments. Its body is what is made from now until `close`, and then
    it can be called for any arguments of the same `signature`."""

    def __init__(self, hints: Sequence[str], arguments: Sequence[Term | None]) -> None:
        self._first = next_serial()
        self.inputs = list(arguments)
        for at, (hint, term) in enumerate(zip(hints, arguments, strict=True)):
            if term and not _is_built_in(term):
                self.inputs[at] = computed(
                    Name(hint=hint), term.info, [term], term.array, term.items
                )

    @staticmethod
    def signature(arguments: Sequence[Term | None]) -> Hashable:
        def key(term: Term) -> Hashable:
            if not _is_built_in(term):
                return term.info, term.origins, term if term.is_static else None
            return term.info, repr(term.items) if term.array is None else term.array.tobytes()

        return known(), *(term and key(term) for term in arguments)

    def close(
        self, hint: str, labels: Sequence[str], terms: Sequence[Term], assertions: Sequence[Expr]
    ) -> None:
        self._results = Results(self._first, terms, assertions)
        names = [term.expr for term in self.inputs if term and isinstance(term.expr, Name)]
        self._function = Function(hint, names, self._results.block(labels))

    @property
    def results(self) -> Sequence[Term]:
        return self._results.terms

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
            if self.asserts:
                # A static value would hide the call, and the graph's assertions with it.
                results.append(_at_run_time(expr, term.info, term))
            elif _is_built_in(term):
                results.append(term)
            else:
                results.append(computed(expr, term.info, [term], term.array, term.items))
        return results


def _is_built_in(term: Term) -> bool:
    """Whether it is a literal or a list of sizes, which a graph can spell out for itself."""
    return bool(term.weak) or (term.is_fixed and not term.info.size)
