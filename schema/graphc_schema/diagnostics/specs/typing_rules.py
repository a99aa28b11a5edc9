"""G03: dtypes, shapes and static values do not fit together."""

from collections.abc import Iterable, Sequence

from graphc_schema.diagnostics.problem import Words, problem
from graphc_schema.diagnostics.wording import listing, shorten, suggest, suggest_or_list

UNSIZED_DTYPES = {"float": "f32", "double": "f64", "half": "f16", "int": "i64", "long": "i64"}


@problem("G0301")
def cannot_broadcast(first: object, second: object, size: object, other: object) -> Words:
    return Words(f"cannot broadcast {first} with {second}", label=f"{size} is not {other}")


@problem("G0302")
def cannot_multiply(left: object, right: object, reason: str) -> Words:
    return Words(f"cannot multiply {left} by {right}", label=reason)


@problem("G0303")
def mixed_dtypes(first: object, second: object, wider: object) -> Words:
    return Words(
        f"cannot mix the dtypes of {first} and {second}",
        label="tensors never promote",
        help=f"convert one of them, as in `cast(x, {wider})`",
    )


@problem("G0304")
def wrong_dtype(op: str, operand: str, expected: str, found: object, fix: str) -> Words:
    return Words(f"`{operand}` of `{op}` must be {expected}, not {found}", help=fix)


@problem("G0305")
def weak_kind_mismatch(value: object, dtype: object) -> Words:
    return Words(
        f"cannot combine the float {value} with a tensor of {dtype}",
        help="convert the tensor with `cast(..., f32)`, or write an integer",
    )


@problem("G0306")
def does_not_fit(value: object, dtype: object, bounds: str) -> Words:
    return Words(f"{shorten(str(value), 50)} does not fit {dtype}", label=f"{dtype} holds {bounds}")


@problem("G0307")
def bad_shapes(op: str, shapes: Sequence[object], reason: str) -> Words:
    return Words(f"`{op}` cannot take {' and '.join(map(str, shapes))}: {reason}")


@problem("G0308")
def bad_attribute(op: str, name: str, expected: str, found: str) -> Words:
    return Words(f"`{name}` of `{op}` must be {expected}, not {found}")


@problem("G0309")
def not_static(what: str) -> Words:
    return Words(
        f"{what} must be known at build time",
        label="this is only known at run time",
        help="compute it from literals, params, `shape(x)` and constants not read from files; "
        "for a dimension, use `as_size(k)`",
    )


@problem("G0310")
def wrong_value(expected: str, found: str, fix: str | None = None) -> Words:
    return Words(f"expected {expected}, found {found}", help=fix)


@problem("G0311")
def ragged_list(first: str, second: str) -> Words:
    return Words(
        f"the list is ragged, so it is no tensor: it holds both {first} and {second}",
        help="give the rows one length; to group tensors of different shapes, use `record(...)`",
    )


@problem("G0312")
def type_mismatch(what: str, declared: object, found: object) -> Words:
    return Words(f"{what} is declared as {declared}, but is {found}")


@problem("G0313")
def unknown_dtype(name: str, known: Iterable[str]) -> Words:
    unsized = UNSIZED_DTYPES.get(name)
    fix = suggest([unsized]) if unsized else suggest_or_list(name, known, "dtypes")
    return Words(f"unknown dtype `{shorten(name)}`", help=fix)


@problem("G0314")
def fields_differ(first: Iterable[str], second: Iterable[str]) -> Words:
    ours, theirs = set(first), set(second)
    return Words(
        f"the records have different fields: only one has {listing(sorted(ours ^ theirs))}"
    )


@problem("G0315")
def list_arithmetic(symbol: str) -> Words:
    return Words(
        f"`{symbol}` does not apply to a list here",
        help="`+` joins two lists; for arithmetic, make a tensor first, as in `cast([1, 2], i64)`",
    )


@problem("G0316")
def bad_index(reason: str, fix: str | None = None) -> Words:
    return Words(f"cannot index like this: {reason}", help=fix)


@problem("G0317")
def source_reads_input(name: str) -> Words:
    return Words(
        f"this value depends on `{name}`, which is only known at run time",
        help="constants, initial values, defaults and test data depend on no input; use a node",
    )
