"""The cases and examples that do not pass on the IPU, each with its reason. All others must."""


def _needs_f64(what):
    return "G1201", f"the IPU has no `f64`, which {what} needs"


def _needs_fixed(size):
    return "G1210", f"the IPU needs fixed shapes, but data decides the size `{size}`"


REFUSED = {
    "composing/derivative_of_unbounded_loop": (
        "G1210",
        "on the IPU, the gradient of this loop needs a bound on its trips",
    ),
    "composing/kalman": _needs_f64("the input `zs`"),
    "composing/solver_takes_a_graph": _needs_f64("the input `y0`"),
    "composing/spectrum": _needs_f64("the input `x`"),
    "data-sizes/growing_window": _needs_fixed("i"),
    "data-sizes/mask": _needs_fixed("count(keep)"),
    "data-sizes/stack_without_bound": _needs_fixed("trips(run)"),
    "examples/solver": _needs_f64("the input `a`"),
    "faults/cast_and_back_in_a_loop": _needs_f64("this `cast`"),
    "faults/literals_keep_f64": _needs_f64("the input `x`"),
    "faults/softplus_curvature_in_tails": _needs_f64("the input `x`"),
    "language/nested_weak_branches": _needs_f64("the input `x`"),
    "language/weak_values": _needs_f64("the input `wide`"),
}
"""The first error of the check."""

STOPPED = {
    "pitfalls/large_integer_division": [
        ("G1407", "input `a` holds 4611686018427387907, which does not fit i32")
    ],
}
"""The failures of the tests whose data needs more than 32 bits."""
