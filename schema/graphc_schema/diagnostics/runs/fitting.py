"""G13: a program is too large for its IPUs."""

from collections.abc import Sequence

from graphc_schema.diagnostics.problem import Words, problem
from graphc_schema.diagnostics.wording import byte_size


@problem("G1301")
def does_not_fit_ipu(
    ipu: int,
    weights: int,
    activations: int,
    capacity: int,
    largest: Sequence[str],
    large_inputs: Sequence[str],
) -> Words:
    streaming = (
        f"`{name}` is not streamed: for that, one loop must be its only reader, take it row by "
        "row, have a static bound and lie in no other loop. For several epochs, make several runs"
        for name in large_inputs[:1]
    )
    return Words(
        f"the program does not fit IPU {ipu}: it needs at least "
        f"{byte_size(weights + activations)}, and the IPU has {byte_size(capacity)}",
        help=(
            "spread it over more IPUs with `target` and `place`, list variables in "
            "`target.remote`, `scan` a large input in a loop, use `f16`, or make a size smaller"
        ),
        notes=(
            f"weights take {byte_size(weights)}, and live activations {byte_size(activations)}",
            *largest,
            *streaming,
        ),
    )
