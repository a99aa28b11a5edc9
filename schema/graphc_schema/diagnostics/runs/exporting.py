"""G11: a program cannot be exported."""

from collections.abc import Mapping, Sequence

from graphc_schema.diagnostics.problem import Words, problem
from graphc_schema.diagnostics.wording import listing, shorten, suggest_or_list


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


@problem("G1106")
def state_lacks(variables: Sequence[str], others: Sequence[str]) -> Words:
    return Words(
        f"the state lacks {listing(variables)}, which would be left untrained",
        help=suggest_or_list(variables[0], others, "state's other tensors")
        if others
        else "make a constant of what was not trained",
    )


@problem("G1107")
def state_is_not_used(name: str | None) -> Words:
    if name is None:
        return Words(
            "the program has no variables to take the state",
            help="declare its weights under `variables`, by the names that they were trained under",
        )
    return Words(
        f"the state holds `{name}`, which is no variable here and would keep its untrained value",
        help="declare it under `variables`; or rename it, if it is something else",
    )


@problem("G1108")
def replicas_differ(variable: str, replicas: int) -> Words:
    return Words(
        f"the state's {replicas} replicas differ in `{variable}`, which starts alike in all here",
        help="combine them with `all_reduce` in training, or give `with_state` one replica's",
    )
