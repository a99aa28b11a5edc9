"""Ops that exist to stop a run."""

from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.running import assertion_failed
from graphc_schema.diagnostics.typing_rules import wrong_value
from graphc_schema.ops.attributes import read_dtype, read_text
from graphc_schema.ops.definition import BOOLS, Attribute, OpDef, Operand, Requirement, Trait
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
