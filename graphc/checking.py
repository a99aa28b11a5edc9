"""What is wrong with a spec or a `.gcir` file, by itself or for a device."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from graphc.api import Params, is_compiled, load_lazily
from graphc.program import Program, program_of
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.errors import InputError, SpecError
from graphc_schema.diagnostics.runs.feeding import unreadable_feed

if TYPE_CHECKING:
    from graphc.authoring.spec import Spec
    from graphc.compiler.queries.resolved import StrPath


class Findings(NamedTuple):
    diagnostics: list[Diagnostic]
    memory_report: Sequence[str] = ()

    @property
    def has_errors(self) -> bool:
        return any(diagnostic.severity == "error" for diagnostic in self.diagnostics)


def check(
    path: StrPath | Spec | Mapping[str, Any],
    params: Params = None,
    *,
    root: StrPath | None = None,
    target: str | None = None,
) -> list[Diagnostic]:
    """A spec's errors or, if it has none, its warnings. Takes what `load` or `compile` takes, and
    never raises for a bad spec.

    `target="ipu"` adds what an IPU could not run or hold.
    """
    return findings(path, params or {}, root, target).diagnostics


def findings(
    spec: StrPath | Spec | Mapping[str, Any],
    params: Mapping[str, object],
    root: StrPath | None,
    target: str | None,
) -> Findings:
    if isinstance(spec, str | os.PathLike) and is_compiled(spec):
        return _build_and_judge(partial(load_lazily, spec, params, root=root), target)
    from graphc.compiler.queries.resolved import ResolvedSpec

    resolved = (
        ResolvedSpec.from_path(spec, root, params)
        if isinstance(spec, str | os.PathLike)
        else ResolvedSpec.from_data(spec, root)
    )
    found = Findings(resolved.check(params))
    if target is None or found.has_errors:
        return found

    def on_target(built: ResolvedSpec, own: Mapping[str, object]) -> Findings:
        return _build_and_judge(partial(program_of, built, own, optimize=True), target)

    if not (found := on_target(resolved, params)).has_errors:
        found.diagnostics.extend(
            resolved.errors_of_tests(params, lambda *build: on_target(*build).diagnostics)
        )
    return found


def _build_and_judge(build: Callable[[], Program], target: str | None) -> Findings:
    try:
        program = build()
        return _judge(program, target) if target is not None else Findings(program.warnings)
    except SpecError as error:
        return Findings(error.diagnostics)


def _judge(program: Program, target: str) -> Findings:
    """What PopART would refuse, found without the SDK."""
    from graphc_runtime.backends.ipu.fit import check_for_ipu

    if target != "ipu":
        raise InputError(unreadable_feed("the target", f"it is {target!r}, not 'ipu'").diagnostics)
    if not program.ir.main.results:
        # A library's graphs are judged where they are called.
        return Findings(program.warnings)
    errors, report = check_for_ipu(program.ir)
    found = [*program.warnings, *errors]
    found.sort(key=lambda diagnostic: (diagnostic.file or "", diagnostic.line or 0))
    return Findings(found, report)
