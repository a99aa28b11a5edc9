"""G07: the inputs or the state given to a run are wrong."""

from collections.abc import Iterable, Mapping, Sequence

from graphc_schema.diagnostics.problem import Words, problem
from graphc_schema.diagnostics.wording import counted, listing, suggest_or_list

MISSING_VALUE_ADVICE = (
    "say what stands for a missing value, as with `--missing 0` or `--missing nan`; in a spec "
    "and in Python, that is `missing`"
)


@problem("G0701")
def missing_inputs(inputs: Mapping[str, object]) -> Words:
    noun = "input" if len(inputs) == 1 else "inputs"
    return Words(
        f"missing {noun} {listing(f'{name}: {info}' for name, info in inputs.items())}",
        help="give a value, as with `-i NAME=FILE` or `-i NAME=LITERAL`, or declare a `default`",
    )


@problem("G0702")
def unknown_feed(noun: str, name: object, known: Iterable[str]) -> Words:
    return Words(f"unknown {noun} `{name}`", help=suggest_or_list(str(name), known, noun + "s"))


@problem("G0703")
def wrong_feed_shape(
    what: str, expected: object, shape: Sequence[int], params: Mapping[str, int]
) -> Words:
    flags = " ".join(f"--set {name}={size}" for name, size in params.items())
    return Words(
        f"{what} must be {expected}, but has the shape {list(shape)}",
        help=f"build the program with `{flags}`, or `params={dict(params)}`" if params else None,
    )


@problem("G0704")
def wrong_feed_dtype(what: str, expected: object, found: object, reason: str) -> Words:
    return Words(f"{what} must have the dtype {expected}, but has {found}: {reason}")


@problem("G0705")
def unreadable_feed(what: str, reason: str, fix: str | None = None) -> Words:
    return Words(f"cannot read {what}: {reason}", help=fix)


@problem("G0706")
def misnamed_feed(path: object, name: str, key: str, owner: str) -> Words:
    return Words(
        f"`{path}` is given for the input `{name}`, but holds `{key}`, which names another input",
        help=f"give it as `-i {owner}={path}`, or rename `{key}` to `{name}` in the file",
    )


@problem("G0707")
def missing_column(path: object, name: str, headings: Iterable[str]) -> Words:
    known = [*filter(None, headings)]
    by_place = f"it has no headings; pick columns by position, as in `{path}:#1..#3`"
    return Words(
        f"`{path}` has no column headed `{name}`",
        help=suggest_or_list(name, known, "headings") if known else by_place,
    )


@problem("G0708")
def size_not_given(name: str, inputs: Sequence[str]) -> Words:
    return Words(
        f"no input that is given has the size `{name}`",
        help=f"give a value for {listing(dict.fromkeys(inputs), 'or')}",
    )


@problem("G0709")
def unfit_batch(batch: str, limit: str, fix: str | None, better: Sequence[int]) -> Words:
    fixes = [fix] if fix else []
    if better:
        fixes.append("give " + " or ".join(f"`--batch {rows}`" for rows in better))
    return Words(f"{batch}, but {limit}", help=", or ".join(fixes) or "add or remove some rows")


@problem("G0710")
def foreign_state(
    path: object,
    missing: Sequence[str],
    extra: Sequence[str],
    unlike: Iterable[tuple[str, object, object]],
    shares_some: bool,
) -> Words:
    types = [f"`{name}` is {there} there, and {here} here" for name, there, here in unlike]
    reasons = [f"it lacks {listing(missing)}"] * bool(missing)
    reasons += [f"it holds {listing(extra)}, which this program does not have"] * bool(extra)
    if types or not shares_some:
        fix = "name another file, or delete this one to start from the initial values"
    elif extra:
        fix = "`--load-state`, or `load_state` with `allow_extra=True`, takes a part of a file"
    else:
        fix = "with `graphc run --allow-missing`, or `allow_missing=True`, new variables keep "
        fix += "their initial values"
    return Words(
        f"the state file `{path}` belongs to another program, or to other variables: "
        + "; ".join([*reasons, *types][:4]),
        help=fix,
    )


@problem("G0711")
def state_of_another_name(path: object, owner: str, name: str) -> Words:
    return Words(
        f"the state file `{path}` belongs to another program: to `{owner}`, not to `{name}`",
        help="name another file, or only read this one with `--load-state`; if the spec was "
        f"renamed, give it `name: {owner}`",
    )


@problem("G0712")
def non_finite_state(path: object, variable: str, values: Iterable[str], others: int) -> Words:
    return Words(
        f"the state was not saved to `{path}`: "
        f"the variable `{variable}` has come to hold {listing(values)}",
        help="`--check-nan` finds the cause; if it is meant, save with `--allow-non-finite`, or "
        "`allow_non_finite=True`",
        notes=(f"the same goes for {counted(others, 'other variable')}",) if others else (),
    )


@problem("G0713")
def unequal_rows(counts: Iterable[tuple[str, int]]) -> Words:
    found = (f"{origin} has {counted(count, 'row')}" for origin, count in counts)
    return Words(f"the data cannot be cut into the same batches: {', and '.join(found)}")


@problem("G0714")
def unjoinable_output(name: str, info: object, is_found: bool) -> Words:
    fix = "reshape or reduce it, so that one axis is left that does"
    return Words(
        f"the values of the output `{name}` cannot be joined: "
        f"several axes of {info} change from run to run",
        help=fix if is_found else f"{fix}, or give a batch that divides the rows",
    )


@problem("G0715")
def unfit_outputs(path: object, reason: str) -> Words:
    return Words(
        f"the outputs do not fit in `{path}`: {reason}",
        help="a `.npz` or `.safetensors` file holds any outputs",
    )
