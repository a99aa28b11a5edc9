"""The cases and examples that do not pass on the IPU, each with its reason. All others must."""


def _needs_f64(what):
    return "G1201", f"the IPU has no `f64`, which {what} needs"


REFUSED = {
    "composing/derivative_of_unbounded_loop": _needs_f64("the input `a`"),
    "composing/kalman": _needs_f64("the input `zs`"),
    "composing/solver_takes_a_graph": _needs_f64("the input `y0`"),
    "composing/spectrum": _needs_f64("the input `x`"),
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
