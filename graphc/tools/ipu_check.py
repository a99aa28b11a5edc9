"""`check --target ipu`: what PopART would refuse, found without the SDK."""

from typing import NamedTuple

from graphc.program import Program
from graphc_runtime.backends.ipu.fit import judge, memory_report
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.errors import InputError, SpecError
from graphc_schema.diagnostics.runs.feeding import unreadable_feed


class Findings(NamedTuple):
    diagnostics: list[Diagnostic]
    memory_report: list[str]


def check_for_target(program: Program, target: str) -> Findings:
    if target != "ipu":
        raise InputError(unreadable_feed("the target", f"it is {target!r}, not 'ipu'").diagnostics)
    if not program.ir.main.results:
        # A library's graphs are judged where they are called.
        return Findings(program.warnings, [])
    try:
        verdict = judge(program.ir)
    except SpecError as error:
        return Findings(error.diagnostics, [])
    found = [*program.warnings, *verdict.errors]
    found.sort(key=lambda diagnostic: (diagnostic.file or "", diagnostic.line or 0))
    return Findings(found, list(memory_report(verdict.usages)))
