"""G19: what a spec does with its sizes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.problem import PROBLEMS, Fault, Words, problem
from graphc_schema.diagnostics.wording import listing, shorten


class Witness(str):
    """The note that names sizes for which a spec fails."""

    sizes: Mapping[str, int]


def spell_sizes(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in sizes.items())


def failing_for(fault: Fault, sizes: Mapping[str, int], way_out: str | None) -> Fault:
    """Any problem may be one for some sizes only."""
    note = Witness(f"fails for {spell_sizes(sizes)}")
    note.sizes = sizes
    fault = fault.noting(note)
    return fault.helping(way_out) if way_out else fault


def witness_in(found: Diagnostic) -> Witness | None:
    return next((note for note in found.notes if isinstance(note, Witness)), None)


def is_explained(fault: Fault) -> bool:
    """Whether the proof has had its say."""
    return bool(witness_in(fault.diagnostic)) or PROBLEMS[fault.diagnostic.code] == "unproved"


def not_ruled_out(found: Diagnostic) -> Diagnostic:
    """For a witness at which the pinned spec builds, since it then skips or reads things anew."""
    doubt = (
        "the check cannot rule this out for {}, though the spec builds when that is pinned; a "
        "guard counts only for the nodes in its branch, and only if it compares formulas of sizes"
    )
    notes = (
        doubt.format(spell_sizes(n.sizes)) if isinstance(n, Witness) else n for n in found.notes
    )
    return replace(found, notes=tuple(notes))


def equal_by_luck(first: object, second: object) -> str:
    return f"a size never broadcasts by happening to be 1, and `{first}` is not always `{second}`"


def undeclared_dimension(name: str) -> str:
    return (
        f"to leave it open until a run, declare it: `sizes: [{name}]`; to fix it at build time, "
        f"give it a default under `params`, as in `{name}: 1`"
    )


LOST_AXIS = (
    "axes are matched from the last; keep a reduced one with `keepdims=true`, or add one with "
    "`[..., None]`"
)
DECIDED_BY_DATA = (
    "data decides this size, and only the same mask or bound gives the same one; if two are equal "
    "in every run, say so with `reshape(y, shape(x))`, which the run checks"
)


@problem("G1901")
def unproved(claim: str, otherwise: str) -> Words:
    return Words(
        f"cannot prove that `{shorten(claim, 200)}` holds for all sizes",
        label="and no sizes were found for which it fails",
        help=f"if it holds, say so in the main graph: `assert: [{claim}]`",
        notes=(f"where it does not: {otherwise}",),
    )


@problem("G1902")
def size_without_input(name: str) -> Words:
    return Words(
        f"the size `{name}` is not a whole dimension of any input, so a run cannot read it",
        help=f"write it alone in an input's type, as in `f32[{name}]`, or make it a param",
    )


@problem("G1903")
def depends_on_sizes(what: str, names: Sequence[str], fix: str) -> Words:
    noun = "size" if len(names) == 1 else "sizes"
    return Words(
        f"{what} cannot depend on the {noun} {listing(names)}",
        label="a size is only known at run time",
        help=fix,
    )


@problem("G1904")
def impossible_bounds(name: str) -> Words:
    return Words(f"no value of the size `{name}` is within its bounds")


@problem("G1905")
def size_out_of_bounds(name: str, value: object, allowed: str, source: str | None = None) -> Words:
    found = f"{source} makes it {value}" if source else f"it is given {value}"
    return Words(f"the size `{name}` must be {allowed}, but {found}")


@problem("G1906")
def ragged_rows(what: str, info: object) -> Words:
    return Words(
        f"each row of {what} is {info}, and data may give each another size",
        help="reduce the rows, or `pad` them to one size",
    )
