"""G10: an ONNX model cannot become a spec."""

from collections.abc import Collection

from graphc_schema.diagnostics.problem import Words, problem
from graphc_schema.diagnostics.wording import listing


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
