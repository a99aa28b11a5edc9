"""G15: the system's C compiler cannot build a program for the back end `native`."""

from collections.abc import Sequence
from functools import partial

from graphc_schema.diagnostics.problem import Words, problem
from graphc_schema.diagnostics.wording import first_lines

_first_lines = partial(first_lines, most=12, width=200)
_INSTALL = (
    "install gcc 10 or newer, or clang (`apt install build-essential`, `dnf install gcc`, "
    "`xcode-select --install`), and name it in CC if it is not the default; "
    "`--backend numpy` needs no compiler"
)


@problem("G1501")
def no_compiler(attempts: Sequence[tuple[str, str]]) -> Words:
    """Each attempt is a command, and why it would not do."""
    return Words(
        "the back end `native` needs a C compiler, and found none that it can use",
        notes=tuple(
            line for name, reason in attempts for line in _first_lines(f"`{name}` {reason}")
        ),
        help=_INSTALL,
    )


@problem("G1502")
def unusable_flags(reason: str, output: str = "") -> Words:
    return Words(
        f"the C compiler's flags cannot be used: {reason}",
        notes=_first_lines(output),
        help="correct the flags in GRAPHC_CFLAGS or CC",
    )


@problem("G1503")
def compile_failed(compiler: str, how: str, output: str) -> Words:
    return Words(
        f"`{compiler}` could not compile the program: it {how}",
        notes=_first_lines(output),
        help="if a header or a library is missing, install the C library's development files "
        "(`libc6-dev`, `glibc-devel`); `graphc build --emit c` writes the source",
    )


@problem("G1504")
def nowhere_to_build(reason: str) -> Words:
    return Words(
        f"cannot build the program in a temporary folder: {reason}",
        help="set GRAPHC_CACHE_DIR or TMPDIR to a folder that you can write to and run code from",
    )


@problem("G1505")
def unloadable_library(reason: str) -> Words:
    return Words(
        "the compiled program cannot be loaded into this process",
        notes=_first_lines(reason),
        help="CC and GRAPHC_CFLAGS must build for this machine, and GRAPHC_CACHE_DIR or TMPDIR "
        "must be a folder that code can be run from",
    )
