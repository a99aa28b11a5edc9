"""Writing a command's result to standard output, which may be closed or full."""

import os
import sys
from collections.abc import Iterable

from graphc_schema.diagnostics.diagnostic import printable
from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.specs.files import cannot_write, system_reason


def print_result(text: str) -> None:
    """A reader that has seen enough, as `head` has, is no failure."""
    try:
        print(text, end="", flush=True)
    except OSError as error:
        # Python flushes again when it exits, and would report the same failure.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise InputError(cannot_write("<stdout>", system_reason(error)).diagnostics) from None


def print_lines(lines: Iterable[str]) -> None:
    """They may hold any text: what a terminal would act on is escaped."""
    print_result("".join(f"{printable(line)}\n" for line in lines))
