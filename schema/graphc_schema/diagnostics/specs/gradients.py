"""G17: a gradient cannot be taken."""

from graphc_schema.diagnostics.problem import Words, problem
from graphc_schema.diagnostics.span import Span


@problem("G1701")
def not_differentiable(rule: str, found: str, fix: str | None) -> Words:
    return Words(f"in `grad`, {rule}, and is {found}", help=fix)


@problem("G1702")
def loss_ignores_wrt() -> Words:
    return Words(
        "the loss reads no part of what its gradient is taken with respect to",
        help="in a loop or a graph, name the carry or the input that the loss is computed from",
    )


@problem("G1703")
def loop_without_bound(place: Span | None) -> Words:
    return Words(
        "cannot take a gradient through a loop with no static bound",
        help="give the loop a static `times`; it can keep its `while` or `until`",
        notes=(f"the loop is at {place}",),
    )
