"""A check that a pass for the IPU adds. `Checked` turns it into the status, like any other."""

from collections.abc import Callable

from graphc_schema.composites.terms import Term
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ops.definition import BOOLS, Attribute, OpDef, Operand, Requirement, Trait
from graphc_schema.ops.reductions import ALL_OF

_REQUIRE = OpDef(
    "require",
    (Operand("condition", BOOLS), Attribute("fault", lambda value, _: value)),
    lambda condition, fault: (),
    "Stops the run with a fault if the condition is false.",
    traits={Trait.SIDE_EFFECT, Trait.INTERNAL},
    results=(),
    requires=lambda condition, fault: [Requirement(0, lambda value: value != 0, lambda _: fault())],
)


def stop_unless(condition: Term, fault: Callable[[], Fault]) -> None:
    """The run stops at the place of the condition's builder, unless every element is true."""
    holds = condition.apply(ALL_OF) if condition.shape else condition
    condition.build.apply_all(_REQUIRE, holds, fault=fault)
