"""G11: a program cannot be written as ONNX."""

from collections.abc import Mapping

from graphc_schema.diagnostics.problem import Words, problem
from graphc_schema.diagnostics.wording import listing


@problem("G1101")
def cannot_export(what: str, reason: str) -> Words:
    return Words(f"cannot write {what} as ONNX: {reason}")


@problem("G1103")
def open_sizes_for_ipu(example: Mapping[str, int]) -> Words:
    which, them = ("size {} is", "it") if len(example) == 1 else ("sizes {} are", "them")
    flags = " ".join(f"--set {name}={size}" for name, size in example.items())
    return Words(
        f"a model for the IPU needs fixed shapes, but the {which.format(listing(example))} open",
        help=f"pin {them}, as with `{flags}` or `params={dict(example)}`",
    )
