"""G02: a name is unknown or taken, or a call does not match what it calls."""

import re
from collections.abc import Iterable, Sequence

from graphc_schema.diagnostics.problem import Words, problem
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.wording import (
    counted,
    did_you_mean,
    listing,
    shorten,
    suggest_or_list,
)


@problem("G0201")
def unknown_name(name: str, visible: Iterable[str], hint: str | None = None) -> Words:
    return Words(f"unknown name `{shorten(name)}`", help=hint or did_you_mean(name, visible))


@problem("G0202")
def unknown_callable(name: str, visible: Iterable[str], hint: str | None = None) -> Words:
    return Words(f"unknown op or graph `{shorten(name)}`", help=hint or did_you_mean(name, visible))


@problem("G0203")
def invalid_name(name: str, reason: str) -> Words:
    return Words(
        f"`{shorten(name)}` cannot be a name: {reason}",
        help="a name is letters, digits and `_`, and does not start with a digit",
    )


@problem("G0204")
def name_taken(name: str, kind: str, first: Span) -> Words:
    return Words(
        f"the name `{name}` is already taken by {kind}",
        help="a name has one value; rename one of the two",
        notes=(f"first defined at {first}",),
    )


@problem("G0205")
def cycle(names: Sequence[str]) -> Words:
    shown = [*names[:10], "...", *names[-2:]] if len(names) > 14 else names
    return Words(
        f"a cycle: {' -> '.join([*shown, names[0]])}",
        label=f"`{names[0]}` depends on itself",
        help="a name has one value; to feed a value back, use a loop's `carry` or a variable",
    )


@problem("G0206")
def recursion(names: Sequence[str]) -> Words:
    return Words(
        f"graph `{names[0]}` calls itself: {' -> '.join([*names, names[0]])}",
        help="recursion is not allowed; use a `loop`",
    )


@problem("G0207")
def unknown_field(name: str, fields: Iterable[str]) -> Words:
    return Words(
        f"the record has no field `{name}`", help=suggest_or_list(name, fields, "fields", 3)
    )


@problem("G0208")
def unknown_member(name: str, noun: str, owner: str, known: Iterable[str]) -> Words:
    return Words(
        f"{owner} has no {noun} `{name}`",
        help=suggest_or_list(name, known, re.sub("y$", "ie", noun) + "s"),
    )


@problem("G0210")
def too_many_inputs(callee: str, given: int, accepted: Sequence[str]) -> Words:
    return Words(
        f"too many inputs: `{callee}` takes {len(accepted)}, and is given {given}",
        help=f"`{callee}` takes {listing(accepted)}",
    )


@problem("G0211")
def too_few_inputs(callee: str, missing: Sequence[str]) -> Words:
    return Words(f"too few inputs: `{callee}` also needs {listing(missing)}")


@problem("G0212")
def input_given_twice(callee: str, name: str) -> Words:
    return Words(f"`{name}` of `{callee}` is given twice")


@problem("G0213")
def unknown_keyword(callee: str, name: str, known: Iterable[str]) -> Words:
    return Words(
        f"`{callee}` takes nothing named `{name}`",
        help=suggest_or_list(name, known, "names that it takes"),
    )


@problem("G0214")
def positions_without_order(what: str, names: Sequence[str], by_name: bool = True) -> Words:
    entries = ", ".join(f"{name}: ..." for name in names[:2])
    return Words(
        f"{what} have no order, so they cannot be used by position",
        help=(
            f"{'use them by name, or ' * by_name}write that section as a list in the order that "
            f"you mean, as in `[{entries}]`"
        ),
        notes=("the order of a mapping's keys never matters",),
    )


@problem("G0215")
def param_not_given(name: str, graph: str | None) -> Words:
    if graph is None:
        return Words(
            f"param `{name}` has no value", help=f"give it a default, or `--set {name}=...`"
        )
    return Words(
        f"param `{name}` of `{graph}` has no default, and is not given",
        help=f"pass it, as in `{graph}(..., {name}=...)`",
    )


@problem("G0216")
def param_conflict(
    noun: str, name: str, first: str, first_size: object, second: str, second_size: object
) -> Words:
    return Words(
        f"the inputs disagree on {noun} `{name}`: "
        f"`{first}` makes it {first_size}, and `{second}` makes it {second_size}"
    )


@problem("G0217")
def bad_param_value(name: str, expected: str, found: str) -> Words:
    return Words(f"param `{name}` takes {expected}, not {found}")


@problem("G0218")
def cannot_unpack(count: int, found: str) -> Words:
    return Words(f"cannot unpack {found} into {counted(count, 'name')}")


@problem("G0219")
def input_without_type(name: str) -> Words:
    return Words(
        f"input `{name}` of the main graph needs a type", help=f"write it as `{name}: f32[2, 3]`"
    )


@problem("G0220")
def graph_not_given(name: str, callee: str | None) -> Words:
    if callee is None:
        return Words(
            f"graph `{name}` has no definition, and nothing can pass one to the main graph",
            help="define it here, or declare it in the graph that calls it",
        )
    return Words(
        f"`{callee}` takes a graph as `{name}`, and is not given one",
        help=f"pass it by name, as in `{callee}(..., {name}=my_graph)`",
    )


@problem("G0221")
def not_a_graph(text: str, taker: str) -> Words:
    return Words(
        f"{taker} must be the name of a graph or a built-in, and `{shorten(text, 40)}` is not",
        help="define a graph under `graphs`, and pass its name without calling it",
    )


@problem("G0222")
def param_is_settled(name: str, alias: str, value: str) -> Words:
    return Words(
        f"param `{name}` of `{alias}` is {value} for all its calls",
        help="set it in the import; for another value, import the file under another name",
        notes=("the import sets it, or a variable or a constant that is read is made from it",),
    )
