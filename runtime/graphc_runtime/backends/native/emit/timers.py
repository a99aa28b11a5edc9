"""For a profile: a run reads the clock at the start of each *stretch* of statements. The code is
otherwise the same. The lines of a spec share a stretch's time by their estimated costs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from graphc_runtime.backends.native.emit.statements import Block, Comments, Statement
from graphc_runtime.backends.native.kernels.amounts import likely
from graphc_runtime.backends.native.kernels.formulas import FORMULAS
from graphc_schema.diagnostics.span import Span
from graphc_schema.ir.op import Op
from graphc_schema.types import Array

Costs: TypeAlias = Mapping[Span | None, float]
"""One span stands for all of its line."""

# Reading the clock costs about 100.
_LEAST_COST_IN_A_LOOP = 4_000
_LEAST_COST_OUTSIDE = 200


class Timers:
    def __init__(self) -> None:
        self._stretches: dict[tuple[tuple[Span | None, float], ...], int] = {((None, 1.0),): 0}
        self._lines: dict[tuple[str, int], Span] = {}
        self._clocks: list[Array] = []

    def __len__(self) -> int:
        return len(self._stretches)

    def new_clock(self) -> Array:
        """The seconds of each stretch, for the runs of one thread to add to."""
        self._clocks.append(np.zeros(len(self)))
        return self._clocks[-1]

    def seconds_by_line(self) -> dict[Span | None, float]:
        pairs = zip(self._stretches, sum(self._clocks, np.zeros(len(self))).tolist(), strict=True)
        return _sum({x: share * total for x, share in shares} for shares, total in pairs if total)

    def add_to(self, body: Block, *, is_entry: bool) -> None:
        """A function that is short, or that serves many lines, is part of its caller's stretch."""
        costs = self._costs(body.statements)
        is_long = sum(costs.values()) >= _LEAST_COST_IN_A_LOOP or any(
            map(_has_loop, body.statements)
        )
        if is_entry or (is_long and any(costs)):
            self._open(body, _LEAST_COST_OUTSIDE if is_entry else _LEAST_COST_IN_A_LOOP)

    def _open(self, block: Block, least: int) -> None:
        statements, block.statements = block.statements, []
        for stretch in self._stretches_of(statements, least):
            costs, inner = self._costs(stretch), _blocks_in(stretch[0])
            is_long = all(likely(x.cost) >= _LEAST_COST_IN_A_LOOP for x in inner if x.repeats)
            if inner and is_long and len(stretch) == 1 and len(costs) > 1:
                costs = self._own_shares(stretch[0])
                for each in inner:
                    self._open(each, _LEAST_COST_IN_A_LOOP if each.repeats else least)
            whole = sum(costs.values())
            shares = tuple((line, cost / whole) for line, cost in costs.items())
            number = self._stretches.setdefault(shares, len(self)) if shares else 0
            block.statements += [Statement([f"run->tick(run, {number});"], set(), 0), *stretch]

    def _stretches_of(
        self, statements: Sequence[Statement], least: int
    ) -> Iterator[list[Statement]]:
        cheap: list[Statement] = []
        for statement in statements:
            if likely(statement.cost) < least and not _has_loop(statement):
                cheap.append(statement)
            else:
                yield from filter(None, [cheap, [statement]])
                cheap = []
        yield from filter(None, [cheap])

    def _costs(self, statements: Iterable[Statement]) -> dict[Span | None, float]:
        return _sum(map(self._costs_of, statements))

    def _costs_of(self, statement: Statement) -> Costs:
        inner = (x for block in _blocks_in(statement) for x in block.statements)
        shares = self._costs([*statement.replaces, *inner])
        cost = max(likely(statement.cost), 0 if statement.replaces else sum(shares.values()))
        whole = sum((shares := shares or self._own_shares(statement)).values())
        return {line: cost * share / whole for line, share in shares.items() if cost > 0}

    def _own_shares(self, statement: Statement) -> dict[Span | None, float]:
        """A loop or a branch gets only what is no other op's."""
        ops = statement.comments.ops if isinstance(statement.comments, Comments) else ()
        own = dict.fromkeys([op for op in ops if not op.site] or ops)
        return _sum({self._line_of(op): _weight_of(op)} for op in own) or {None: 1.0}

    def _line_of(self, op: Op) -> Span | None:
        return op.span and self._lines.setdefault((op.span.file, op.span.line), op.span)


def _weight_of(op: Op) -> float:
    """Among the ops that one statement fuses."""
    return max(1, FORMULAS[op.definition].cost) if op.definition in FORMULAS else 1


def _blocks_in(statement: Statement) -> list[Block]:
    return [part for part in statement.parts if isinstance(part, Block)]


def _has_loop(statement: Statement) -> bool:
    """Its cost may be only a guess."""
    return any(x.repeats or any(map(_has_loop, x.statements)) for x in _blocks_in(statement))


def _sum(many: Iterable[Costs]) -> dict[Span | None, float]:
    sums: dict[Span | None, float] = defaultdict(float)
    for costs in many:
        for line, cost in costs.items():
            sums[line] += cost
    return sums
