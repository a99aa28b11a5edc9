"""Turns every requirement and assertion into values, for a back end that cannot stop a run.

A status goes through the program: whether all checks have passed, and else the number of the first
that failed, and the value that it failed on. An operand that fails is replaced by a safe one, and
loops end once a check has failed. Each graph numbers its own checks from 0, and a site adds the
count of those before it; so a number also says through which calls its check was reached.
"""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from graphc_runtime.analysis.effects import Effects, Search, open_requirements
from graphc_runtime.analysis.requirements import Symbolic, failure_of
from graphc_runtime.transforms.dead_code import remove_dead_code
from graphc_schema.composites import EXPANSIONS
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.places import located
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.sites import CallSite, IfSite, LoopSite, Site, TripResults
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.definition import OpDef, Requirement
from graphc_schema.ops.elementwise import LOGICAL_AND, LOGICAL_OR, MINIMUM, WHERE
from graphc_schema.ops.indexing import TAKE
from graphc_schema.ops.reductions import ARGMIN
from graphc_schema.ops.shaping import PAD
from graphc_schema.types import BOOL_SCALAR, INDEX_SCALAR, Array, Dim, DType, Size


class _Status(NamedTuple):
    """`number` and `value` mean nothing while `passed` holds."""

    passed: Tensor
    number: Tensor
    value: Tensor


@dataclass
class _Checks:
    """Those of one graph: an op's own requirement, or all the checks of a graph that it calls."""

    count: int = 0
    firsts: list[int] = field(default_factory=list)
    entries: list[tuple[Op, Requirement | _Checks]] = field(default_factory=list)

    def add(self, op: Op, entry: Requirement | _Checks) -> int:
        """Gives the number of the entry's first check."""
        self.firsts.append(self.count)
        self.entries.append((op, entry))
        self.count += entry.count if isinstance(entry, _Checks) else 1
        return self.firsts[-1]

    def fault(self, number: int, value: int, bits: int, sizes: Mapping[str, int]) -> Fault:
        index = bisect.bisect_right(self.firsts, number) - 1
        op, entry = self.entries[index]
        if isinstance(entry, _Checks):
            return located(entry.fault(number - self.firsts[index], value, bits, sizes), op)
        return located(failure_of(op, entry, value, bits, sizes), op)


class Checked:
    """`ir` has no assertions, and no op of it can fail. If the source could, `ir` has the status
    as its first outputs, with the `status_labels`.

    Without `traces_calls`, a check has one number however it is reached: its index in `checks`.
    The status then has no `value`."""

    def __init__(self, source: Ir, *, traces_calls: bool = True) -> None:
        checker = _Checker(remove_dead_code(source), traces_calls)
        self.ir = remove_dead_code(checker.run())
        self.status_labels = checker.status_labels
        self._checks = checker.main_checks

    @property
    def checks(self) -> list[tuple[Op, Requirement]]:
        return [(op, entry) for op, entry in self._checks.entries if isinstance(entry, Requirement)]

    def results_of(
        self, results: Sequence[Array], bits: int = 64, sizes: Mapping[str, int] = {}
    ) -> Sequence[Array]:
        """The source's results among those of `ir`. Raises the `Fault` that the source would.
        `bits` is the width in which the back end computed `i64`."""
        if not self._checks.count:
            return results
        passed, number, value, *rest = results
        if not passed:
            raise self._checks.fault(int(number), int(value), bits, sizes)
        return rest


class _Traced(Symbolic):
    """Adds the ops of a test to a graph."""

    def __init__(self, term: Term) -> None:
        self.term, self.dtype = term, term.dtype

    def compared(self, definition: OpDef, bound: Dim) -> _Traced:
        x = self.term
        if isinstance(bound, Size):
            x = x.apply(MINIMUM, DType.I64.bounds[1]) if x.dtype is DType.U64 else x
            x = x.cast(DType.I64)
        return _Traced(x.apply(definition, bound))

    def always(self, truth: bool) -> _Traced:
        return _Traced(self.term.build.scalar(truth, DType.BOOL).broadcast_to(self.term.shape))

    def __and__(self, other: _Traced) -> _Traced:
        return _Traced(self.term.apply(LOGICAL_AND, other.term))

    def __or__(self, other: _Traced) -> _Traced:
        return _Traced(self.term.apply(LOGICAL_OR, other.term))


def _first_failure(holds: Term, x: Term) -> tuple[Term, ...]:
    """Whether every element holds, and else the first that does not."""
    if x.info.size == 1:
        return holds.reshape(()), x.reshape(())
    if (x.info.size > 0) is not True:
        # One more element, which holds, gives even an empty operand a first.
        holds, x = (t.reshape([x.info.size]).apply(PAD, 1, widths=[(0, 1)]) for t in (holds, x))
    first = holds.apply(ARGMIN)
    return tuple(term.reshape([x.info.size]).apply(TAKE, first) for term in (holds, x))


@dataclass
class _Progress:
    """Of the rewriting of one graph. `passed` is None until something could have failed, and
    `found` until a check of this graph could have."""

    passed: Tensor | None = None
    found: tuple[Tensor, Tensor] | None = None
    checks: _Checks = field(default_factory=_Checks)

    def record(self, build: Builder, new: _Status) -> None:
        """`new.passed` covers what came before. What an earlier failure recorded stays."""
        found = new.number, new.value
        if self.passed and self.found:
            passed = Term(build, self.passed)
            number, value = (
                build(WHERE, passed, Term(build, latest), Term(build, earlier)).tensor
                for latest, earlier in zip(found, self.found, strict=True)
            )
            found = number, value
        self.passed, self.found = new.passed, found

    def status(self, graph: Graph) -> _Status:
        zero = graph.add_scalar(0, DType.I64)
        passed = self.passed or graph.add_scalar(True, DType.BOOL)
        return _Status(passed, *(self.found or (zero, zero)))


class _Checker(Rewriter):
    def __init__(self, source: Ir, traces_calls: bool) -> None:
        super().__init__(source)
        self._traces_calls = traces_calls
        self._effects = Effects()
        self._progress: dict[Graph, _Progress] = defaultdict(_Progress)
        self._threaded: dict[tuple[Graph, bool], Graph] = {}
        self._has_checks_within = Search(open_requirements).within
        self.main_checks = self._progress[self.result.main].checks
        self.status_labels: list[str] = []

    def main_outputs(self, copy: Copy) -> Iterable[tuple[str, Tensor]]:
        if self.main_checks.count:
            status = self._progress[copy.target].status(copy.target)
            padding = "_" * max(map(len, self.source.output_labels), default=0)
            for name in status._fields if self._traces_calls else ("passed", "number"):
                self.status_labels.append(label := f"{padding}status.{name}")
                yield label, getattr(status, name)
        yield from super().main_outputs(copy)

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        if op.site:
            return self._rewrite_site(op.site, copy)
        operands = list(copy.all(op.operands))
        for requirement in open_requirements(op):
            if operands[requirement.operand].info.size:
                at = requirement.operand
                operands[at] = self._check(op, requirement, operands[at], copy.target)
        if op.has_side_effect and not op.outputs:
            return ()
        return copy.adopt(copy.add_like(op, operands), op)

    def _check(self, op: Op, requirement: Requirement, operand: Tensor, graph: Graph) -> Tensor:
        """Gives the operand with a safe value for each element that fails."""
        progress, build = self._progress[graph], Builder(graph, op, EXPANSIONS)
        x = Term(build, operand)
        holds: Term = requirement.holds(_Traced(x)).term
        passed, value = _first_failure(holds, x)
        if progress.passed:
            passed = passed.apply(LOGICAL_AND, Term(build, progress.passed))
        checks = progress.checks if self._traces_calls else self.main_checks
        number = graph.add_scalar(checks.add(op, requirement), DType.I64)
        progress.record(build, _Status(passed.tensor, number, value.cast(DType.I64).tensor))
        return build(WHERE, holds, x, x.like(1 if requirement.holds(0) is False else 0)).tensor

    def _rewrite_site(self, site: Site, copy: Copy) -> Sequence[Tensor]:
        op, target = site.op, copy.target
        progress, build = self._progress[target], Builder(target, op, EXPANSIONS)
        is_loop = isinstance(site, LoopSite)
        # A loop that runs on what a failed check left behind might never end.
        must_stop = progress.passed is not None and self._may_not_end(site)
        threads = self._has_checks_within(op) or (must_stop and not is_loop)
        new = self._threaded_site(site, copy) if threads else self.copy_site(site, copy)
        if isinstance(new, LoopSite) and progress.passed and must_stop:
            condition = Term(build, new.condition).apply(LOGICAL_AND, Term(build, progress.passed))
            new = replace(new, condition=condition.tensor)
        outputs = target.add_site(new).outputs
        count = len(_Status._fields) if threads else 0
        copy.adopt(new.op, op, [*outputs[:count], *op.outputs])
        if self._has_checks_within(op) and not self._traces_calls:
            progress.record(build, _Status(*outputs[:count]))
        elif self._has_checks_within(op):
            passed, number, value = outputs[:count]
            first, *others = (
                build.scalar(progress.checks.add(op, self._progress[graph].checks), DType.I64)
                for graph in new.called_graphs
            )
            if isinstance(new, IfSite):
                first = build(WHERE, Term(build, new.condition).reshape(()), first, *others)
            progress.record(build, _Status(passed, (Term(build, number) + first).tensor, value))
        return outputs[count:]

    def _may_not_end(self, site: Site) -> bool:
        """Memory bounds the trips of a loop that scans or stacks."""
        if isinstance(site, LoopSite) and (site.scanned or site.stacks):
            return any(map(self._effects.may_fail, site.body.ops))
        return self._effects.may_fail(site.op)

    def _threaded_site(self, site: Site, copy: Copy) -> Site:
        graphs = [self._thread(graph, site) for graph in site.called_graphs]
        status = self._progress[copy.target].status(copy.target)
        match new := site.rebuilt(graphs, copy.all(site.inputs)):
            case CallSite():
                return replace(new, arguments=(status.passed, *new.arguments))
            case LoopSite():
                return replace(new, carried=(*status, *new.carried))
            case IfSite():
                new = replace(new, then_inputs=(status.passed, *new.then_inputs))
                return replace(new, else_inputs=(status.passed, *new.else_inputs))

    def _thread(self, graph: Graph, site: Site) -> Graph:
        """A copy whose first results are its status. A loop's body carries that, and is entered
        only while all is well; any other graph is first given whether all is."""
        loop = site if isinstance(site, LoopSite) else None
        if (key := (graph, bool(loop))) not in self._threaded:
            own = (loop.parts.iteration, loop.parts.condition) if loop else ()
            copy = self.begin_subgraph(graph, own)
            target, progress = copy.target, self._progress[copy.target]
            passed = target.add_input("passed", BOOL_SCALAR)
            if loop:
                target.add_input("number", INDEX_SCALAR)
                target.add_input("value", INDEX_SCALAR)
            else:
                progress.passed = passed
            copy.add_inputs(tensor for tensor in graph.inputs if tensor not in own)
            self.rewrite_ops(copy)
            status, outputs = progress.status(target), copy.all(graph.outputs)
            if loop:
                condition, carried, stacked = loop.group_results(outputs)
                again = target.add_op(LOGICAL_AND, [condition, status.passed]).output
                target.outputs += TripResults(again, [*status, *carried], stacked).flat()
            else:
                target.outputs += [*status, *outputs]
            self._threaded[key] = target
        return self._threaded[key]
