"""G12: a program asks for what the IPU or PopART lacks."""

from graphc_schema.diagnostics.problem import Words, problem
from graphc_schema.diagnostics.span import Span


@problem("G1201")
def dtype_not_on_ipu(what: str, dtype: str) -> Words:
    fix = "use `f32`" if dtype == "f64" else "use `f16` or `f32`"
    return Words(
        f"the IPU has no `{dtype}`, which {what} needs",
        help=f"{fix}; only what depends on constants alone may stay `{dtype}`",
    )


@problem("G1202")
def op_not_on_ipu(what: str, reason: str, fix: str) -> Words:
    return Words(f"the IPU cannot run {what}: {reason}", help=fix)


@problem("G1203")
def too_many_trips_for_ipu(most: int) -> Words:
    return Words(
        f"this loop reaches {most:,} trips, which is as far as the IPU counts",
        help="see that it ends sooner, or split it into two loops, one inside the other",
    )


@problem("G1204")
def too_wide_for_ipu(what: str, value: int, dtype: str, narrow: str) -> Words:
    return Words(
        f"{what} holds {value}, which does not fit `{narrow}`, the IPU's form of `{dtype}`",
        help="keep it within 32 bits, or use `f32` if it need not be exact",
    )


@problem("G1206")
def overflow_on_ipu(op: str, dtype: str, narrow: str) -> Words:
    return Words(
        f"the result of `{op}` does not fit `{narrow}`, the IPU's form of `{dtype}`",
        help=f"use `f32` if it need not be exact, or `{narrow}` if it is meant to wrap",
    )


@problem("G1207")
def stage_on_two_ipus(stage: int, ipu: int, first_ipu: int, first: Span | None) -> Words:
    return Words(
        f"pipeline stage {stage} is on IPU {first_ipu}, and cannot also be on IPU {ipu}",
        help=f"place this on IPU {first_ipu}, or give it a stage of its own",
        notes=(f"the stage is on IPU {first_ipu} at {first}",) if first else (),
    )


@problem("G1208")
def pipeline_on_one_ipu(ipu: int) -> Words:
    return Words(
        f"a pipeline needs more than one IPU, and the whole program is on IPU {ipu}",
        help="place a stage on another IPU, or leave out `pipeline_stage`",
    )


@problem("G1209")
def replicas_not_on_ipu(replicas: int) -> Words:
    fewer = 1 << (replicas.bit_length() - 1)
    return Words(
        f"the IPU cannot run {replicas} replicas, since their number must be a power of two",
        help=f"set `replicas` under `target` to {fewer} or {2 * fewer}",
    )


@problem("G1210")
def needs_a_bound(size: str, ceiling: object, is_for_gradient: bool, is_loop: bool) -> Words:
    if is_for_gradient:
        return Words(
            "on the IPU, the gradient of this loop needs a bound on its trips",
            help="give the loop a static `times`, or `recompute: true`",
        )
    most = "the most that it can be" if ceiling is None else f"its bound, {ceiling}"
    fix = f"keep that axis at {most}, and leave elements out with `where`, or use `dynamic_slice`"
    return Words(
        f"the IPU needs fixed shapes, but data decides the size `{size}`",
        help="give the loop a static `times`, and its carries their largest shapes"
        if is_loop
        else fix,
    )


@problem("G1211")
def no_remote_memory(variable: str, chip: str) -> Words:
    return Words(
        f"`{variable}` is to be remote, and the `{chip}` has no memory off the chip",
        help="take it out of `remote` under `target`, or choose another `chip`",
    )
