"""G08: a value stops a run, or stops the build where the failure is certain."""

from collections.abc import Iterable, Sequence

from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.problem import Fault, Words, problem
from graphc_schema.diagnostics.wording import counted, listing, shorten, suggest_or_list

EXPECTS = "the test expects"
MAX_CASES = 1000


@problem("G0801")
def assertion_failed(condition: str) -> Words:
    return Words(f"assertion failed: {shorten(condition)}")


@problem("G0802")
def division_by_zero() -> Words:
    return Words("integer division by zero")


@problem("G0803")
def index_out_of_range(index: int | None, size: object) -> Words:
    which = "an index" if index is None else f"index {index}"
    return Words(f"{which} is out of range for a length of {size}")


@problem("G0804")
def window_out_of_range(start: int | None, window: object, size: object) -> Words:
    place = "" if start is None else f" from index {start}"
    return Words(f"a window of {window}{place} is out of range for a length of {size}")


@problem("G0805")
def negative_power(exponent: int | None) -> Words:
    power = "a negative power" if exponent is None else f"the negative power {exponent}"
    return Words(
        f"cannot raise an integer to {power}",
        help="convert the base, as in `cast(x, f32)`",
    )


@problem("G0806")
def negative_label(label: int | None) -> Words:
    if label is None:
        return Words("a label is negative: classes are numbered from 0")
    return Words(
        f"the label {label} is no class: classes are numbered from 0",
        help=f"to skip the rows that have it, give `cross_entropy` the argument `ignore={label}`",
    )


@problem("G0807")
def singular_matrix() -> Words:
    return Words("the matrix is singular", help="for a solution in least squares, use `lstsq`")


@problem("G0808")
def indefinite_matrix() -> Words:
    return Words(
        "the matrix is not positive definite",
        help="if rounding is the cause, add a small multiple of `eye(n)`",
    )


@problem("G0810")
def timed_out(seconds: float) -> Words:
    return Words(f"the run was stopped at its timeout of {seconds:g} s")


@problem("G0811")
def out_of_memory() -> Words:
    return Words("out of memory")


@problem("G0820")
def unknown_backend(name: str, known: Iterable[str]) -> Words:
    return Words(
        f"the back end `{name}` is not available in this release",
        help=suggest_or_list(name, known, "back ends"),
    )


@problem("G0821")
def session_closed() -> Words:
    return Words("the session is closed")


@problem("G0822")
def missing_package(module: str, purpose: str, reason: str | None, fix: str) -> Words:
    state = f"cannot be imported: {reason}" if reason else "is not installed"
    return Words(f"{purpose} needs the package `{module}`, which {state}", help=fix)


@problem("G0823")
def bad_backend_option(backend: str, option: str, reason: str, fix: str | None) -> Words:
    return Words(f"the option `{option}` of the back end `{backend}` {reason}", help=fix)


@problem("G0824")
def provider_unavailable(name: str, reason: str, fix: str | None = None) -> Words:
    return Words(f"ONNX Runtime cannot run on `{shorten(name)}`: {reason}", help=fix)


@problem("G0825")
def broken_plugin(name: str, package: str, attempt: str, reason: str) -> Words:
    return Words(
        f"the back end `{name}` failed to {attempt}: {shorten(' '.join(reason.split()), 300)}",
        help=f"it comes from the package `{package}`; update that, or tell its authors",
    )


@problem("G0826")
def backend_cannot_run(reason: str, fix: str | None) -> Words:
    return Words(f"the back end cannot run: {reason}", help=fix)


@problem("G0827")
def op_not_supported(op: str, reason: str) -> Words:
    return Words(f"the back end does not support this `{op}`: {reason}")


def is_refusal(diagnostic: Diagnostic) -> bool:
    """Whether a back end that works has said that it cannot do a program."""
    return diagnostic.code.startswith(("G0827", "G11", "G12", "G13"))


@problem("G0830")
def unexpected_value(
    what: str, wrong: int, size: int, examples: Sequence[tuple[list[int], str, str]], wants: str
) -> Words:
    """Each example is a position, the value there, and the one that was expected. `wants` reads as
    "the test expects"."""
    [(position, found, expected), *_] = examples
    if not position:
        return Words(f"{what} is {found}, and {wants} {expected}")
    return Words(
        f"{what} differs from what {wants} in {wrong:,} of {counted(size, 'element')}",
        notes=tuple(f"at {at} it is {found}, not {expected}" for at, found, expected in examples),
    )


@problem("G0831")
def unexpected_shape(
    what: str, found: object, expected: Sequence[int], wants: str = EXPECTS
) -> Words:
    return Words(f"{what} is {found}, and {wants} the shape {list(expected)}")


@problem("G0832")
def no_tests(paths: Iterable[object]) -> Words:
    return Words(f"found no tests in {listing(paths)}", help="add a `tests` section to a spec")


@problem("G0833")
def size_not_decided(name: str, inputs: Sequence[str]) -> Words:
    by_data = f"give {listing(dict.fromkeys(inputs), 'or')} data with a shape of its own, or "
    return Words(
        f"the test does not decide the size `{name}`",
        help=f"{by_data if inputs else ''}give `{name}` a value in the test's `params`",
    )


@problem("G0840")
def no_expected_value(what: str) -> Words:
    return Words(
        f"the test has no value for {what} yet", help="write one, or run `graphc test --update`"
    )


@problem("G0841")
def expected_error_missing(expected: Sequence[str], has_another: bool) -> Words:
    outcome = "it fails with another" if has_another else "there is none"
    return Words(f"the test expects an error with {listing(expected)}, and {outcome}")


@problem("G0842")
def keys_at_odds(one: str, other: str, reason: str) -> Words:
    return Words(f"`{one}` and `{other}` contradict each other: {reason}", help="remove one")


@problem("G0843")
def matrix_too_large(cases: int) -> Words:
    count = f"{cases:,}" if cases < 1 << 60 else "far too many"
    return Words(f"the matrix has {count} combinations, and the limit is {MAX_CASES:,}")


@problem("G0844")
def cannot_update(what: str, reason: str, fix: str | None = None) -> Words:
    return Words(f"`--update` cannot write {what}: {reason}", help=fix)


def is_backend_failure(diagnostic: Diagnostic) -> bool:
    """Of the C compiler or of another package's back end, which is no refusal of a program."""
    return diagnostic.code.startswith(("G15", "G0825"))


def is_run_failure(fault: Fault) -> bool:
    return fault.diagnostic.code.startswith("G08")
