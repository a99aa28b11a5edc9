"""A session that watches, checks and times its runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from graphc.compilation import Compilation
from graphc.tools.debugging.observer import Cost, ObservedProgram
from graphc.tools.debugging.paths import Paths
from graphc.tools.debugging.reporting import Observation, Watched
from graphc.tools.debugging.taps import with_taps
from graphc.tools.outlines import outlined
from graphc_runtime.backends.interface import Backend, Options
from graphc_runtime.backends.registry import find_backend
from graphc_runtime.session import Session
from graphc_runtime.transforms.dead_code import remove_dead_code
from graphc_schema.diagnostics.errors import BackendError
from graphc_schema.diagnostics.runs.running import bad_backend_option
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.wording import listing
from graphc_schema.ir.op import Op

if TYPE_CHECKING:
    from graphc_runtime.backends.native.emit.timers import Timers

DEBUGGED_BACKENDS = ("interpreter", "native")


class LineTime(NamedTuple):
    """The time in the ops of one line, and how many the interpreter ran; `native` does not count
    them. Line 0 has those with no place."""

    file: str
    line: int
    text: str
    seconds: float
    ops: int | None


class DebugSession(Session):
    """Made by `Program.debug`. `watched` has the values of all runs so far, also of one that
    failed, unless `on_value` took them."""

    def __init__(
        self,
        compilation: Compilation,
        watch: Sequence[str],
        check_nan: bool,
        on_value: Callable[[Watched], object] | None,
        backend: str,
        options: Options,
    ) -> None:
        _check_backend(backend, options)
        self.watched: list[Watched] = []
        self._costs: dict[Op, Cost] = {}
        self._timers: Timers | None = None
        ir = compilation.runnable_ir()
        if watch or check_nan:
            ir, outline = outlined(compilation, captures_all=True)
        paths = Paths(watch)
        if watch:
            ir = with_taps(ir, outline, paths)
        observation = Observation(paths, on_value or self.watched.append, check_nan)
        if backend == "native":
            from graphc.tools.debugging.native import observed_native
            from graphc_runtime.backends.native.emit.timers import Timers

            self._timers = Timers()
            observed = observed_native(observation, self._timers)
        else:
            compile = partial(ObservedProgram, observation=observation, costs=self._costs)
            observed = Backend(lambda: compile, takes_sizes=True)
        super().__init__(remove_dead_code(ir), observed, **options)
        self._backend = backend

    @property
    def profile(self) -> list[LineTime]:
        """Of all runs so far, with the slowest line first."""
        lines: dict[tuple[str, int, str], list[Cost]] = defaultdict(list)
        for op, cost in list(self._costs.items()):
            lines[_line_of(op.span)].append(cost)
        times = [
            LineTime(*line, sum(cost.seconds for cost in costs), sum(cost.count for cost in costs))
            for line, costs in lines.items()
        ]
        for span, seconds in self._timers.seconds_by_line().items() if self._timers else ():
            times.append(LineTime(*_line_of(span), seconds, None))
        return sorted(times, key=lambda time: -time.seconds)


def _check_backend(backend: str, options: Options) -> None:
    if backend not in DEBUGGED_BACKENDS:
        fix = f"use {listing(DEBUGGED_BACKENDS, 'or')}"
        raise BackendError(
            bad_backend_option(str(backend), "debug", "does not exist", fix).diagnostics
        )
    find_backend(backend, options)


def _line_of(span: Span | None) -> tuple[str, int, str]:
    if span is None:
        return "", 0, ""
    return span.file, span.line, span.source.line_text(span.line).strip()
