"""G11: a program cannot be written as ONNX."""

from graphc_schema.diagnostics.problem import Words, problem


@problem("G1101")
def cannot_export(what: str, reason: str) -> Words:
    return Words(f"cannot write {what} as ONNX: {reason}")
