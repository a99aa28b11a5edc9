"""Decides which arrays generated code may overwrite, and when it lets go of them.

A tensor *owns* its buffer if the running graph made that buffer, or was handed it by a site whose
operand died there. Everything else is borrowed: inputs, constants, views and most variables. An op
may overwrite an owned operand if nothing that can see the buffer outlives the op.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from graphc_runtime.analysis.lifetimes import Lifetimes
from graphc_runtime.analysis.schedule import is_update, schedule
from graphc_runtime.analysis.updates import partial_updates
from graphc_runtime.semantics.kernels import KERNELS
from graphc_runtime.semantics.kernels.kernel import Kernel, Memory
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import LoopSite, Site
from graphc_schema.ir.tensor import Tensor


class Holding(NamedTuple):
    """The buffers that a tensor may see, each named by the tensor that first held it."""

    buffers: frozenset[Tensor] = frozenset()
    owned: bool = False


@dataclass(eq=False)
class Plan:
    graph: Graph
    owned_inputs: frozenset[int]
    ops: Sequence[Op]
    kernels: dict[Op, Kernel]
    lifetimes: Lifetimes
    in_place: Mapping[Tensor, set[Tensor]]
    """The variables that it owns, each with its later values."""
    overwrites: dict[Op, Tensor] = field(default_factory=dict)
    copied_views: set[Op] = field(default_factory=set)
    overlapping: set[Op] = field(default_factory=set)
    """Updates in place whose new value may be a view of the buffer that they write to."""
    inner: dict[Op, list[Plan]] = field(default_factory=dict)
    copies: dict[Op, set[int]] = field(default_factory=dict)
    """For a Loop, the carries to copy on entry. For an If, the results to copy if constant."""
    results: list[Holding] = field(default_factory=list)

    def sole_owners(self, indices: Iterable[int]) -> set[int]:
        """Those of the given results that own a buffer which none of the others can see."""
        results = {index: self.results[index] for index in indices}
        seen = Counter(buffer for holding in results.values() for buffer in holding.buffers)
        return {
            index
            for index, holding in results.items()
            if holding.owned and all(seen[buffer] == 1 for buffer in holding.buffers)
        }

    def inputs_seen_by(self, indices: Iterable[int]) -> set[Tensor]:
        """The borrowed inputs whose buffers the given results may see."""
        seen = {buffer for index in indices for buffer in self.results[index].buffers}
        inputs = enumerate(self.graph.inputs)
        return {
            tensor for index, tensor in inputs if tensor in seen and index not in self.owned_inputs
        }


class Planner:
    def __init__(self) -> None:
        self._plans: dict[tuple[Graph, frozenset[int]], Plan] = {}

    def plan(self, graph: Graph, owned_inputs: Iterable[int] = ()) -> Plan:
        key = graph, frozenset(owned_inputs)
        if key not in self._plans:
            self._plans[key] = self._new_plan(*key, {})
        return self._plans[key]

    def plan_main(self, ir: Ir) -> Plan:
        """A variable is owned if updates of the main graph hand its buffer on to its new value, so
        that nothing else can come to overwrite it."""
        wanted = partial_updates(ir)
        while True:
            plan = self._new_plan(ir.main, frozenset(), wanted)
            owners = {ir.main.results[at] for at in plan.sole_owners(range(len(plan.results)))}
            kept = {
                variable: steps
                for variable, steps in wanted.items()
                if ir.main.updates[variable] in owners
                and all(step.producer in plan.overwrites for step in steps)
            }
            if len(kept) == len(wanted):
                return plan
            wanted = kept

    def _new_plan(
        self, graph: Graph, owned_inputs: frozenset[int], in_place: Mapping[Tensor, set[Tensor]]
    ) -> Plan:
        ops = schedule(graph)
        kernels = {op: KERNELS[op.definition](op) for op in ops if op.definition in KERNELS}
        views = {op for op in kernels if kernels[op].memory in (Memory.VIEW, Memory.RELABEL)}
        lifetimes = Lifetimes(ops, graph.results, views.__contains__)
        return _Walk(self, Plan(graph, owned_inputs, ops, kernels, lifetimes, in_place)).run()


class _Walk:
    """Follows one graph's ops, counting the live tensors that can see each buffer."""

    def __init__(self, planner: Planner, plan: Plan) -> None:
        self._planner = planner
        self._plan = plan
        self._now = -1
        self._holdings: dict[Tensor, Holding] = {}
        self._holders: Counter[Tensor] = Counter()

    def run(self) -> Plan:
        plan = self._plan
        for index, tensor in enumerate(plan.graph.inputs):
            self._hold(tensor, Holding(frozenset({tensor}), index in plan.owned_inputs))
        for variable in plan.in_place:
            self._hold(variable, _owning(variable))
        for self._now, op in enumerate(plan.ops):
            if op.site:
                results = self._site(op.site)
            else:
                results = (
                    [self._primitive(op)] if len(op.outputs) == 1 else [*map(_owning, op.outputs)]
                )
            for tensor, holding in zip(op.outputs, results, strict=True):
                self._hold(tensor, holding)
            for tensor in plan.lifetimes.dying[op]:
                self._holders.subtract(self._holding(tensor).buffers)
        plan.results = [self._holding(tensor) for tensor in plan.graph.results]
        return plan

    def _holding(self, tensor: Tensor) -> Holding:
        return self._holdings.get(tensor, Holding())

    def _hold(self, tensor: Tensor, holding: Holding) -> None:
        if tensor.info.shape and not self._dies(tensor):
            self._holdings[tensor] = holding
            self._holders.update(holding.buffers)

    def _dies(self, tensor: Tensor) -> bool:
        return self._plan.lifetimes.last_use.get(tensor, -1) <= self._now

    def _is_spare(self, tensor: Tensor, along_with: Iterable[Tensor]) -> bool:
        """Whether a tensor owns its buffer, and only dying ones of `along_with` can see it."""
        if not self._holding(tensor).owned or not self._dies(tensor):
            return False
        leaving = {t for t in along_with if self._dies(t) and tensor in self._holding(t).buffers}
        return self._holders[tensor] == len(leaving)

    def _borrowing(self, tensors: Iterable[Tensor]) -> Holding:
        buffers = (buffer for tensor in tensors for buffer in self._holding(tensor).buffers)
        # Nothing will overwrite a buffer whose owner is gone; only the caller's still matter.
        return Holding(frozenset(b for b in buffers if not b.producer or not self._dies(b)))

    def _primitive(self, op: Op) -> Holding:
        plan, result, operands = self._plan, op.output, op.operands
        memory = plan.kernels[op].memory
        if memory is Memory.VIEW and self._obstructs_update(op):
            plan.copied_views.add(op)
        elif memory is Memory.VIEW or (
            memory is Memory.RELABEL and not self._is_spare(operands[0], operands)
        ):
            return self._borrowing(operands[:1])
        elif memory is Memory.OVERWRITE and self._is_spare(operands[0], operands):
            plan.overwrites[op] = operands[0]
            if operands[0] in self._holding(operands[1]).buffers:
                plan.overlapping.add(op)
        # On a single element, numpy is slower in place.
        elif memory is Memory.UFUNC and result.info.size not in (0, 1):
            spare = [t for t in operands if t.info == result.info and self._is_spare(t, operands)]
            if spare:
                plan.overwrites[op] = spare[0]
        return _owning(result)

    def _obstructs_update(self, view: Op) -> bool:
        """Whether copying a small view saves copying its whole base, to update that."""
        base, result = view.operands[0], view.output
        lifetimes = self._plan.lifetimes
        last_use, last_seen = lifetimes.last_use[base], lifetimes.last_seen[result]
        if not self._holding(base).owned or result.info.typical_size * 2 > base.info.typical_size:
            return False
        if last_seen < last_use or last_use == len(self._plan.ops):
            return False
        last = self._plan.ops[last_use]
        return last.site is not None or (is_update(last) and last_seen > last_use)

    def _handed_over(self, arguments: Sequence[Tensor]) -> set[int]:
        uses = Counter(arguments)
        return {i for i, t in enumerate(arguments) if uses[t] == 1 and self._is_spare(t, [t])}

    def _site(self, site: Site) -> list[Holding]:
        if isinstance(site, LoopSite):
            return self._loop(site)
        plans = self._plan.inner[site.op] = [
            self._planner.plan(graph, self._handed_over(site.arguments_of(branch)))
            for branch, graph in enumerate(site.called_graphs)
        ]
        everything = range(len(site.outputs))
        owners = [plan.sole_owners(everything) for plan in plans]
        # A branch that resets a carry to a constant should not cost the other branch its buffer.
        owned = self._plan.copies[site.op] = {
            index
            for index in set.union(*owners)
            if all(
                index in own or plan.graph.outputs[index].is_constant
                for own, plan in zip(owners, plans, strict=True)
            )
        }
        return [
            _owning(tensor) if index in owned else self._borrowing(self._seen(site, plans, [index]))
            for index, tensor in enumerate(site.outputs)
        ]

    def _seen(self, site: Site, plans: Sequence[Plan], results: Sequence[int]) -> Iterator[Tensor]:
        for branch, plan in enumerate(plans):
            seen = plan.inputs_seen_by(results)
            yield from (outer for inner, outer in site.bindings(branch) if inner in seen)

    def _loop(self, site: LoopSite) -> list[Holding]:
        """A carry is owned if the body, handed its buffer, gives one back."""
        everything = range(len(site.carried))
        as_input = site.carry_inputs
        as_output = [site.parent_to_graph_output_index(k) for k in everything]
        owned = {k for k in everything if site.carried[k].info.shape}
        while True:
            body = self._planner.plan(site.body, (as_input[k] for k in owned))
            given_back = body.sole_owners(as_output)
            still_owned = {k for k in owned if as_output[k] in given_back}
            if still_owned == owned:
                break
            owned = still_owned
        handed_over = self._handed_over(site.inputs)
        self._plan.inner[site.op] = [body]
        self._plan.copies[site.op] = {k for k in owned if as_input[k] not in handed_over}
        borrowed = [k for k in everything if k not in owned]
        seen = self._seen(site, [body], [as_output[k] for k in borrowed])
        shared = self._borrowing([*seen, *(site.carried[k] for k in borrowed)])
        return [
            shared if index in borrowed else _owning(tensor)
            for index, tensor in enumerate(site.outputs)
        ]


def _owning(tensor: Tensor) -> Holding:
    return Holding(frozenset({tensor}), owned=True)
