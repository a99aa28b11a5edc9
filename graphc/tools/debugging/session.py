"""A session on the interpreter that watches, checks and times its runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from graphc.compilation import Compilation
from graphc.tools.debugging.observer import Cost, Observation, ObservedProgram, Watched
from graphc.tools.debugging.paths import Paths
from graphc.tools.debugging.taps import with_taps
from graphc.tools.outlines import outlined
from graphc_runtime.backends.interface import Backend
from graphc_runtime.session import Session
from graphc_runtime.transforms.dead_code import remove_dead_code
from graphc_schema.ir.op import Op


class LineTime(NamedTuple):
    """The time in the ops of one line, and how many were run. Line 0 has those with no place."""

    file: str
    line: int
    text: str
    seconds: float
    ops: int


class DebugSession(Session):
    """Made by `Program.debug`. `watched` has the values of all runs so far, also of one that
    failed, unless `on_value` took them."""

    def __init__(
        self,
        compilation: Compilation,
        watch: Sequence[str],
        check_nan: bool,
        on_value: Callable[[Watched], object] | None,
    ) -> None:
        self.watched: list[Watched] = []
        self._costs: dict[Op, Cost] = {}
        ir = compilation.runnable_ir()
        if watch or check_nan:
            ir, outline = outlined(compilation, captures_all=True)
        paths = Paths(watch)
        if watch:
            ir = with_taps(ir, outline, paths)
        observation = Observation(paths, on_value or self.watched.append, check_nan, self._costs)
        backend = Backend(
            lambda: partial(ObservedProgram, observation=observation), takes_sizes=True
        )
        super().__init__(remove_dead_code(ir), backend)

    @property
    def profile(self) -> list[LineTime]:
        """Of all runs so far, with the slowest line first."""
        lines: dict[tuple[str, int, str], list[Cost]] = defaultdict(list)
        for op, cost in list(self._costs.items()):
            lines[_line_of(op)].append(cost)
        times = [
            LineTime(*line, sum(cost.seconds for cost in costs), sum(cost.count for cost in costs))
            for line, costs in lines.items()
        ]
        return sorted(times, key=lambda time: -time.seconds)


def _line_of(op: Op) -> tuple[str, int, str]:
    if (span := op.span) is None:
        return "", 0, ""
    return span.file, span.line, span.source.line_text(span.line).strip()
