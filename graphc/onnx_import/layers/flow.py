"""The expressions of the main graph: what reads what, and in which module."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from graphc.onnx_import.expr.printer import Plan
from graphc.onnx_import.expr.syntax import SPLICED, CallExpr, Expr, Name, Slot, Stored, Weight
from graphc_schema.spec.expressions.syntax import NamePath

_LAYER_OPS = ("matmul", "einsum", "conv", "conv_transpose")
_REARRANGING = ("broadcast_to", "cast", "expand_dims", "reshape", "squeeze", "transpose")


class Run(NamedTuple):
    """A stretch of the trunk, and the module whose work it is."""

    start: int
    stop: int
    module: NamePath = ()


class Layer(NamedTuple):
    """Two layers of one `form` are the same text, but for what fills its `holes`."""

    run: Run
    steps: list[Expr]
    holes: list[Expr]
    form: Hashable


class Flow:
    """A *step* is an expression that could have a node. The `trunk` has the steps that depend on
    both inputs and weights, in order. No other step depends on one of those, so any run of the
    trunk can become a call."""

    def __init__(self, plan: Plan, results: Iterable[Expr], fed: Mapping[Expr, Stored]) -> None:
        """`fed` are the inputs that stand for weights."""
        self._sites, self._fed = plan.inner, fed
        steps = sorted((x for x in plan.uses if x.kind != SPLICED), key=lambda x: x.serial)
        self.operands: dict[Expr, list[Expr]] = {}
        self.readers: dict[Expr, set[Expr]] = defaultdict(set)
        self.modules: dict[Expr, NamePath | None] = {}
        self._on_inputs: set[Expr] = {name for name in plan.names if name not in fed}
        on_weights: set[Expr] = set(fed)
        for step in steps:
            inner = (x for body in self._sites.get(step, ()) for x in (*body.captures, *body.names))
            operands = self.operands[step] = list(self._leaves([*step.parts(), *inner]))
            for operand in operands:
                self.readers[operand].add(step)
            if step in self._sites or not self._on_inputs.isdisjoint(operands):
                self._on_inputs.add(step)
            if step in self._sites or any(x in on_weights or type(x) is Weight for x in operands):
                on_weights.add(step)
        self.results = set(self._leaves(results))
        self.trunk = [step for step in steps if step in on_weights and step in self._on_inputs]
        self.positions = {step: at for at, step in enumerate(self.trunk)}

    def _leaves(self, exprs: Iterable[Expr]) -> Iterator[Expr]:
        for expr in exprs:
            if isinstance(expr, Name | Stored) or expr in self.operands:
                yield expr
            else:
                yield from self._leaves(expr.parts())

    def stored(self, expr: Expr) -> Stored | None:
        return expr if isinstance(expr, Stored) else self._fed.get(expr)

    def is_bias(self, weight: Expr) -> bool:
        """Whether it is only added, or follows the weight of a convolution or a norm."""
        return all(
            reader.kind == "add" or weight in self.operands[reader][2:][-1:]
            for reader in self.readers[weight]
        )

    def place(self, values: Iterable[tuple[Expr, NamePath | None]]) -> None:
        """Takes the result of each of the model's nodes, in order, with that node's module."""
        for value, module in values:
            pending = list(self._leaves([value]))
            while pending:
                if (step := pending.pop()) in self.operands and step not in self.modules:
                    self.modules[step] = module
                    pending += self.operands[step]
        # What an optimiser made may have no module. It is in those that both its neighbours are.
        before: NamePath = ()
        unplaced: list[Expr] = []
        for step in self.trunk:
            if (module := self.modules.get(step)) is None:
                unplaced.append(step)
            else:
                self.modules.update(dict.fromkeys(unplaced, module[: _shared(before, module)]))
                before, unplaced = module, []

    def module(self, step: Expr) -> NamePath:
        return self.modules.get(step) or ()

    def ended_by(self, step: Expr, inside: NamePath = ()) -> NamePath:
        """The outermost module in `inside` whose last step this is, or nothing."""
        if (at := self.positions.get(step)) is None:
            return ()
        own, following = self.module(step), self.trunk[at + 1 : at + 2]
        depth = max([len(inside), *(_shared(own, self.module(x)) for x in following)]) + 1
        while depth < len(own) and own[depth].isdigit():
            depth += 1  # a list is no module, but its items are
        return own[len(inside) : depth] if depth <= len(own) else ()

    def landmarks(self) -> Iterator[Expr]:
        """What a weight is applied to, as a new head would be, and what a module gives by that."""
        for step in self.trunk:
            operands = self.operands[step]
            if all(operand in self._on_inputs for operand in operands):
                continue
            if step.kind in _LAYER_OPS:
                yield from (operand for operand in operands if operand in self.positions)
            if self.ended_by(step):
                yield step

    def source(self, step: Expr) -> Expr:
        """The step that computed the numbers which this one only rearranges, or else itself."""
        while step.kind in _REARRANGING and len(self.operands.get(step, ())) == 1:
            [step] = self.operands[step]
        return step

    def inputs_behind(self, expr: Expr) -> set[Expr]:
        seen, pending = set[Expr](), [expr]
        while pending:
            if (found := pending.pop()) in self._on_inputs and found not in seen:
                seen.add(found)
                pending += self.operands.get(found, ())
        return {found for found in seen if isinstance(found, Name)}

    def layer(self, run: Run) -> Layer:
        members, numbers = self._members(run), dict[Expr, int]()
        holes: list[Expr] = []
        lines: list[Hashable] = []

        def form_of(expr: Expr) -> Hashable:
            if expr in numbers:
                return numbers[expr]
            if self.is_hole(expr, members):
                holes.append(expr)
                return None
            form = tuple(x if isinstance(x, str) else (form_of(x.expr),) for x in expr.pieces)
            if expr not in members:
                return form
            # A loop or a branch is like nothing else.
            lines.append(expr if expr in self._sites else form)
            return numbers.setdefault(expr, len(numbers))

        for step in self.trunk[run.start : run.stop]:
            form_of(step)
        return Layer(run, list(numbers), holes, tuple(lines))

    def is_hole(self, expr: Expr, members: set[Expr]) -> bool:
        match expr.pieces:
            case [Slot(base), ".", _] if base in self._sites or isinstance(base, CallExpr):
                return base in self._sites or base not in members
        return expr not in members and (isinstance(expr, Name | Stored) or expr in self.operands)

    def _members(self, run: Run) -> set[Expr]:
        """With the steps beside the trunk that serve this run alone, such as a transposed weight.
        What prepares the input of the first layer is no part of it, unless its module says so."""
        members, pending = set[Expr](), list[tuple[int, int, Expr]]()

        def add(step: Expr) -> None:
            members.add(step)
            for operand in self.operands[step]:
                if operand in self.operands and operand not in self.positions:
                    heapq.heappush(pending, (-operand.serial, id(operand), operand))

        for step in self.trunk[run.start : run.stop]:
            add(step)
        while pending:
            *_, step = heapq.heappop(pending)
            is_inside = run.module and self.module(step)[: len(run.module)] == run.module
            prepares = not run.start and step in self._on_inputs and not is_inside
            is_private = step not in self.results and self.readers[step] <= members
            if is_private and not prepares and step not in members:
                add(step)
        return members


def _shared(one: NamePath, other: NamePath) -> int:
    """How many parts two paths have in common at their start."""
    differing = (at for at, (x, y) in enumerate(zip(one, other, strict=False)) if x != y)
    return next(differing, min(len(one), len(other)))
