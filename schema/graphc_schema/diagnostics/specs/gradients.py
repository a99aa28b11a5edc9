"""G17: a gradient cannot be taken."""

from graphc_schema.diagnostics.problem import Words, problem
from graphc_schema.diagnostics.span import Span


@problem("G1701")
def not_differentiable(function: str, rule: str, found: str, fix: str | None) -> Words:
    return Words(f"in `{function}`, {rule}, and is {found}", help=fix)


@problem("G1702")
def ignores_wrt(subject: str, derivative: str) -> Words:
    return Words(
        f"{subject} reads no part of what its {derivative} is taken with respect to",
        help=f"in a loop or a graph, name the carry or the input that {subject} is computed from",
    )


@problem("G1704")
def rule_is_not_linear(graph: str, place: Span | None) -> Words:
    return Words(
        f"forward mode cannot use the `gradient` of `{graph}`, which is not linear in `d`",
        help="use `vjp`, `grad` or `jacobian`, which take the rule as it is",
        notes=(f"it stops being linear at {place}",),
    )
