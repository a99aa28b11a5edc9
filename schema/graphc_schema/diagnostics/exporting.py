"""G11: a program cannot be written as ONNX, or not with all that it says."""

from graphc_schema.diagnostics.errors import Error
from graphc_schema.diagnostics.problem import Words, problem
from graphc_schema.diagnostics.wording import shorten


class ExportWarning(Error, UserWarning):
    """How Python's `warnings` carries a diagnostic of this family."""


@problem("G1101")
def cannot_export(what: str, reason: str) -> Words:
    return Words(f"cannot write {what} as ONNX: {reason}")


@problem("G1102", "warning")
def assertion_left_out(condition: str) -> Words:
    return Words(
        f"the exported model does not check this assertion: {shorten(condition)}",
        help="ONNX cannot stop a run; to test the condition there, make it an output",
    )
