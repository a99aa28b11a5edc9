"""G12: a program asks for what the IPU or PopART lacks, or will be changed to suit them."""

from graphc_schema.diagnostics.problem import Words, problem
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.wording import counted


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
def loop_without_ipu_bound(found: str, most: int) -> Words:
    return Words(
        f"a loop on the IPU needs a static bound up to {most:,}, and this one has {found}",
        help="give it a static `times`, and let `while` end it early",
        notes=("the device counts up to the bound even after the exit, so keep it tight",),
    )


@problem("G1204")
def too_wide_for_ipu(what: str, value: int, dtype: str, narrow: str) -> Words:
    return Words(
        f"{what} holds {value}, which does not fit `{narrow}`, the IPU's form of `{dtype}`",
        help="keep it within 32 bits, or use `f32` if it need not be exact",
    )


@problem("G1205", "warning")
def narrowed_on_ipu(what: str, dtype: str, narrow: str) -> Words:
    return Words(
        f"{what} is `{dtype}`, and will be `{narrow}` on the IPU",
        help=f"make it `{narrow}`, so that every back end takes the same values",
    )


@problem("G1206", "warning")
def wraps_on_ipu(op: str, dtype: str, others: int) -> Words:
    return Words(
        f"`{op}` on `{dtype}` has only 32 bits on the IPU, so a larger result will be wrong",
        help="compute in `i32` or `u32`, so that every back end gives the same result",
        notes=(f"the same holds in {counted(others, 'other place')}",) if others else (),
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
