"""G18: what `--watch` and `--check-nan` find."""

from collections.abc import Iterable, Sequence
from typing import SupportsFloat

from graphc_schema.diagnostics.problem import Words, problem
from graphc_schema.diagnostics.wording import did_you_mean, shorten


@problem("G1801")
def nothing_to_watch(path: str, known: Iterable[str]) -> Words:
    return Words(
        f"no value has the path `{shorten(path)}`",
        help=did_you_mean(path, known, 3) or "`graphc inspect` lists the names in each graph",
    )


@problem("G1802")
def made_non_finite(
    op: str,
    value: SupportsFloat,
    index: Sequence[int],
    arguments: Sequence[object],
    count: int,
    size: int,
) -> Words:
    number = float(value)
    made = "a NaN" if number != number else "an infinity"
    call = f"{op}({', '.join(str(x).lower() for x in arguments)})" if arguments else "the result"
    label = f"{call} is {number}{_at(index)}"
    notes = (f"newly NaN or infinite: {count:,} of {size:,} elements",) * (size > 1)
    return Words(f"`{op}` made {made}", label, notes=notes)


@problem("G1803")
def given_nan(what: str, index: Sequence[int]) -> Words:
    return Words(f"{what} holds a NaN{_at(index)} before the run begins")


def _at(index: Sequence[int]) -> str:
    return f" at {list(index)}" if index else ""
