"""Ops that exist to stop a run."""

from collections.abc import Callable

from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.running import (
    assertion_failed,
    indefinite_matrix,
    negative_label,
    singular_matrix,
)
from graphc_schema.diagnostics.specs.typing_rules import wrong_value
from graphc_schema.ops.attributes import read_dtype, read_text
from graphc_schema.ops.axes import broadcasting
from graphc_schema.ops.definition import (
    BOOLS,
    INTEGERS,
    Attribute,
    OpDef,
    Operand,
    Requirement,
    Trait,
)
from graphc_schema.types import TensorInfo


def _assert(condition: TensorInfo, *, text: str) -> tuple[TensorInfo, ...]:
    if condition.size != 1:
        raise wrong_value("one bool", str(condition), "reduce it with `all(...)` or `any(...)`")
    return ()


ASSERT = OpDef(
    "assert",
    (Operand("condition", BOOLS), Attribute("text", read_text)),
    _assert,
    "Stops the run if the condition is false.",
    traits={Trait.SIDE_EFFECT, Trait.INTERNAL},
    results=(),
    requires=lambda condition, text: [
        Requirement(0, lambda value: value != 0, lambda _: assertion_failed(text))
    ],
)

CLASS_LABELS = OpDef(
    "class_labels",
    (Operand("labels", INTEGERS),),
    lambda labels: labels,
    "The labels as they are. A negative one, which an index could be, stops the run.",
    traits={Trait.INTERNAL},
    requires=lambda labels: [Requirement(0, lambda label: label >= 0, negative_label)],
    axes=broadcasting,
)


def _flag_check(name: str, failure: Callable[[], Fault]) -> OpDef:
    return OpDef(
        name,
        (Operand("flags", BOOLS),),
        lambda flags: flags,
        f"The flags as they are, each of which says that a matrix is {name}, or stops the run.",
        traits={Trait.INTERNAL},
        requires=lambda flags: [Requirement(0, lambda flag: flag != 0, lambda _: failure())],
        axes=broadcasting,
    )


REGULAR = _flag_check("regular", singular_matrix)
DEFINITE = _flag_check("definite", indefinite_matrix)

PASSING_CHECKS = (CLASS_LABELS, REGULAR, DEFINITE)
"""Each gives its operand, once that has met the requirement."""

FAIL = OpDef(
    "fail",
    (
        Operand("never", BOOLS),
        Attribute("code", read_text),
        Attribute("message", read_text),
        Attribute("dtype", read_dtype),
    ),
    lambda never, code, message, dtype: TensorInfo(dtype),
    "Stands for a weak value that has none, such as `1 // 0`: computing it stops the run.",
    traits={Trait.INTERNAL},
    requires=lambda never, code, message, dtype: [
        Requirement(
            0, lambda value: value != 0, lambda _: Fault(Diagnostic(code, "error", message))
        )
    ],
)

WORDING = frozenset({"text", "message"})
"""The attributes that only word a failure. They quote the spec, blanks and all."""
