"""G06: the limits that keep a small spec from taking unbounded time or memory to build."""

from graphc_schema.diagnostics.problem import Words, problem
from graphc_schema.diagnostics.wording import byte_size

MAX_FILE_BYTES = 64 << 20
MAX_NESTING = 100
MAX_ALIASED_VALUES = 1_000_000
MAX_OPS = 1_000_000
MAX_GRAPHS = 10_000
MAX_RANK = 32
MAX_WEAK_BITS = 128
MAX_TENSOR_BYTES = 1 << 48
MAX_SIZE = 1 << 48
PROOF_WORK = 500_000
LONGEST_FORMULA = 2_000
STATIC_BYTES = 1 << 30
STATIC_WORK = 1 << 28
INITIAL_BYTES = 8 << 30


@problem("G0601")
def file_too_large() -> Words:
    return Words(
        f"the file is larger than the limit of {byte_size(MAX_FILE_BYTES)}",
        help="keep large tensors in a weight file",
    )


@problem("G0602")
def nested_too_deeply(what: str) -> Words:
    return Words(f"{what} are nested deeper than the limit of {MAX_NESTING} levels")


@problem("G0603")
def alias_blow_up() -> Words:
    return Words(f"aliases expand past the limit of {MAX_ALIASED_VALUES:,} values")


@problem("G0604")
def too_many_ops() -> Words:
    return Words(
        f"the program grows past the limit of {MAX_OPS:,} ops",
        help="a loop without `unroll` is built once, however many trips it makes",
    )


@problem("G0605")
def too_many_graphs() -> Words:
    return Words(
        f"the program needs more than the limit of {MAX_GRAPHS:,} specialised graphs",
        help="each new set of argument types, params and weak values builds a graph again",
    )


@problem("G0606")
def rank_too_high(rank: int) -> Words:
    return Words(f"rank {rank} is past the limit of {MAX_RANK} axes")


@problem("G0607")
def integer_too_large() -> Words:
    return Words(
        f"this integer is past the limit of {MAX_WEAK_BITS} bits", help="use a float, as in `1e40`"
    )


@problem("G0608")
def over_static_budget(need: str) -> Words:
    return Words(
        f"this is past the limit of the budget for static values: it needs {need}",
        help="make it smaller, or read it from a weight file",
    )


@problem("G0609")
def tensor_too_large(info: object) -> Words:
    return Words(f"{info} is past the limit of {byte_size(MAX_TENSOR_BYTES)} for one tensor")


@problem("G0610")
def formula_too_long() -> Words:
    return Words(
        f"the formula of this size is past the limit of {LONGEST_FORMULA:,} characters",
        help="pin one of its sizes with `--set`, or make it a param",
    )


@problem("G0611")
def proof_too_long() -> Words:
    return Words(
        f"proving this spec for all sizes takes more than the limit of {PROOF_WORK:,} steps",
        help="pin a size with `--set`, or make it a param",
        notes=("a graph is proved anew under each set of guards that it is called in",),
    )
