"""What replicas and ranks tell each other when they are not all at one place, and the one error
that all of them make of it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from graphc_schema.diagnostics.errors import BackendError, Error, IrError, RunError
from graphc_schema.diagnostics.runs.replicating import rank_lost, ranks_differ, replicas_diverged
from graphc_schema.diagnostics.span import Span
from graphc_schema.ir.op import Op
from graphc_schema.types import TensorInfo

_MOST_NAMED = 4


class Report(NamedTuple):
    """`doing` reads after "replica 2" or "rank 1", as `noun` and `number` say."""

    noun: str
    number: int
    doing: str
    span: Span | None = None
    error: Error | None = None


def reached(replica: int, collective: Op, operand: TensorInfo) -> Report:
    place = f"at {collective.span}" if collective.span else f"that is op {collective.id}"
    doing = f"reached the `{collective.definition.name}` of {operand} {place}"
    return Report("replica", replica, doing, collective.span)


def portable(error: BaseException, rank: int) -> Error:
    """The error in a form that every rank can rebuild and show."""
    if isinstance(error, Error) and not isinstance(error, IrError):
        return error
    return BackendError(rank_lost(rank, f"failed: {type(error).__name__}: {error}").diagnostics)


def verdict(reports: Sequence[Report]) -> Error:
    """A failure comes before the disorder that it caused, and the lowest number first."""
    for report in reports:
        if report.error:
            alike = [r for r in reports if r.error and str(r.error) == str(report.error)]
            if len(alike) == len(reports):
                return report.error
            note = f"in {_names(alike)}"
            return type(report.error)(
                replace(found, notes=(*found.notes, note)) for found in report.error.diagnostics
            )
    groups: dict[str, list[Report]] = {}
    for report in reports:
        groups.setdefault(report.doing, []).append(report)
    notes = [f"{_names(group)} {doing}" for doing, group in groups.items()]
    if any(report.noun == "rank" for report in reports):
        return BackendError(ranks_differ(notes).diagnostics)
    span = next((report.span for report in reports if report.span), None)
    return RunError(replicas_diverged(notes).at(span).diagnostics)


def _names(reports: Sequence[Report]) -> str:
    *others, last = [str(report.number) for report in reports[:_MOST_NAMED]] + (
        [f"{len(reports) - _MOST_NAMED} more"] if len(reports) > _MOST_NAMED else []
    )
    noun = reports[0].noun
    return f"{noun}s {', '.join(others)} and {last}" if others else f"{noun} {last}"
