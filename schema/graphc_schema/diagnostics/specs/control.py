"""G04: loops, branches, state and placement."""

from collections.abc import Sequence

from graphc_schema.diagnostics.problem import Words, problem
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.wording import counted, listing


@problem("G0401")
def endless_loop() -> Words:
    return Words("nothing ends this loop", help="give it `times`, `scan`, `while` or `until`")


@problem("G0402")
def changes_type(kind: str, name: str, before: str, after: str) -> Words:
    return Words(
        f"{kind} `{name}` is {before}, but its new value is {after}",
        label=f"a {kind} keeps its type",
        help="start it with the type that it will have, as in `0.0` or `zeros([4], f32)`, "
        "or convert the new value; a length that is to change starts as `as_size(n)`",
    )


@problem("G0403")
def scan_lengths_differ(
    first: str, first_length: object, second: str, second_length: object
) -> Words:
    return Words(
        f"the loop has two lengths: `{first}` gives {first_length} trips, "
        f"and `{second}` gives {second_length}"
    )


@problem("G0405")
def negative_trips(count: object) -> Words:
    return Words(f"the number of trips is {count}, and cannot be negative")


@problem("G0406")
def cannot_unroll(reason: str) -> Words:
    return Words(f"cannot unroll this loop: {reason}")


@problem("G0407")
def cannot_repeat(graph: str, outputs: int, inputs: int) -> Words:
    return Words(
        f"cannot repeat `{graph}`: it has {counted(outputs, 'output')} "
        f"to feed {counted(inputs, 'input')}"
    )


@problem("G0410")
def branches_differ(
    first: str, first_gives: str, second: str, second_gives: str, result: str = ""
) -> Words:
    where = f" in the result `{result}`" if result else ""
    return Words(
        f"the branches differ{where}: {first} gives {first_gives}, "
        f"and {second} gives {second_gives}"
    )


@problem("G0411")
def missing_else() -> Words:
    return Words("this `if` gives a result, so it needs an `else`")


@problem("G0412")
def results_reordered(first: Sequence[str], second: Sequence[str]) -> Words:
    return Words(
        f"the branches give the same labels in another order: "
        f"{listing(first)}, against {listing(second)}",
        help="ordered results match by position; list them in one order",
    )


@problem("G0420")
def not_a_variable(graph: str, name: str) -> Words:
    return Words(
        f"`{graph}` updates its input `{name}`, so the argument must be a variable",
        help=(
            "pass a whole variable, an input that this graph `updates`, or `after(node, v)` of one"
        ),
    )


@problem("G0421")
def unchained_updates(variable: str, first: str, second: str, place: Span) -> Words:
    if first == second:
        return Words(
            f"`{first}` updates `{variable}` twice",
            help=f"give each update a node, and let the later read `after(earlier, {variable})`",
            notes=(f"the other update is at {place}",),
        )
    return Words(
        f"`{first}` and `{second}` both update `{variable}`, and neither reads the other's result",
        help=f"to run `{second}` last, let it read `after({first}, {variable})`",
        notes=(f"`{first}` updates it at {place}",),
    )


@problem("G0422")
def update_not_allowed(variable: str, where: str, fix: str | None) -> Words:
    return Words(f"cannot update `{variable}` in {where}", help=fix)


@problem("G0423")
def bad_after(reason: str) -> Words:
    return Words(reason, help="`after(node, v)` is the value that `node` left in the variable `v`")


@problem("G0430")
def ipu_beyond_target(ipu: int, ipus: int) -> Words:
    return Words(
        f"there is no IPU {ipu}: the target has {counted(ipus, 'IPU')}, counted from 0",
        help=f"to use it, write `target: {{ipus: {ipu + 1}}}`",
    )


@problem("G0431")
def placed_out_of_order(key: str, own: int, earlier: int, place: Span | None) -> Words:
    noun = key.replace("_", " ")
    return Words(
        f"this is in {noun} {own}, and needs a value from {noun} {earlier}, which comes later",
        help=f"a value can go only to the same `{key}` or to a greater one",
        notes=(f"the value is computed at {place}",),
    )


@problem("G0440")
def rows_differ(first: str, first_rows: object, second: str, second_rows: object) -> Words:
    return Words(
        f"`vmap` has two numbers of rows: {first_rows} for `{first}`, and {second_rows} for "
        f"`{second}`",
        help="to share an argument among the rows, pass it by name",
    )


@problem("G0441")
def collective_for_some_rows(op: str, place: Span | None) -> Words:
    return Words(
        f"under `vmap`, `{op}` lies where the rows go their own ways",
        help="move it out of the branch or the loop, and choose with `where`",
        notes=(f"the rows part at {place}",),
    )
