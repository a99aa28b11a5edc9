"""G10: an ONNX model cannot become a spec."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.problem import Fault, Words, problem
from graphc_schema.diagnostics.wording import listing, shorten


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
