"""G11: a program cannot be exported."""

from collections.abc import Mapping

from graphc_schema.diagnostics.problem import Words, problem
from graphc_schema.diagnostics.wording import listing, shorten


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


@problem("G1104")
def replicas_in_c(replicas: int) -> Words:
    return Words(
        f"stand-alone C is the program of one replica, and this has {replicas}",
        help="export it with `replicas: 1` under `target`, as by a param",
    )


@problem("G1105")
def bad_export_option(option: str, given: object, wanted: str) -> Words:
    return Words(f"the option `{option}` is {shorten(repr(given))}", help=f"it must be {wanted}")
