"""G10: an ONNX model cannot become a spec."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.problem import Fault, Words, problem
from graphc_schema.diagnostics.wording import counted, listing, shorten


@problem("G1001")
def unsupported_part(part: str, reason: str, fix: str | None = None) -> Words:
    return Words(f"cannot import {part}: {reason}", help=fix)


@problem("G1002")
def shape_from_data(part: str, what: str, inputs: Collection[str]) -> Words:
    fix = "if that never changes, make it a constant: `graphc import --freeze NAME=FILE|LITERAL`"
    if not inputs:
        return Words(f"cannot import {part}: its {what} would be known only in a run")
    noun = "input" if len(inputs) == 1 else "inputs"
    return Words(
        f"cannot import {part}: its {what} depends on the {noun} {listing(sorted(inputs))}",
        help=fix,
        notes=("every shape must be known at build time",),
    )


@problem("G1003")
def invalid_part(part: str, reason: str) -> Words:
    return Words(f"{part} is not valid: {reason}")


def with_sizes_to_try(found: Diagnostic) -> Diagnostic:
    note = "no sizes of the named dimensions were found that mend this; try `--set NAME=SIZE`"
    return replace(found, notes=(*found.notes, note))


def no_sizes_fit(part: str, claim: str) -> Fault:
    return invalid_part(part or "the model", f"it needs `{shorten(claim, 200)}`")


@problem("G1004")
def needs_number(part: str, what: str, dimensions: Sequence[str]) -> Words:
    options = " ".join(f"--set {name}=SIZE" for name in dimensions)
    return Words(
        f"cannot import {part}: its {what} depends on {listing(dimensions)}, and must be a number",
        help=f"import the model for one size, with `{options}`",
    )


class Kind(NamedTuple):
    """Parts of a model that are refused for one reason. `alone` is how the example would be."""

    alone: Diagnostic
    parts: int
    noun: str
    reason: str
    example: str


def all_that_is_missing(kinds: Sequence[Kind]) -> Fault:
    """It has the lowest of their codes, and a line of another code names that."""
    code = min(kind.alone.code for kind in kinds)

    def line(kind: Kind) -> str:
        which = f"{counted(kind.parts, kind.noun)}, such as {kind.example}"
        other = "" if kind.alone.code == code else f" [{kind.alone.code}]"
        return f"{which if kind.parts > 1 else kind.example}: {kind.reason}{other}"

    fixes: dict[str, dict[str, None]] = {}
    for kind in kinds:
        if kind.alone.help:
            fixes.setdefault(kind.alone.help, {})[f"the {kind.noun}{'s' * (kind.parts > 1)}"] = None
    advice = "; ".join(f"for {' and '.join(nouns)}, {fix}" for fix, nouns in fixes.items())
    total, reasons = sum(kind.parts for kind in kinds), counted(len(kinds), "reason")
    message = f"cannot import {total:,} parts of the model, for {reasons}"
    notes = tuple(map(line, kinds))
    return Fault(Diagnostic(code, "error", message, help=advice or None, notes=notes))
