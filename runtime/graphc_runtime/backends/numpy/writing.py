"""The three parts of writing Python: identifiers, literals and lines."""

from __future__ import annotations

import builtins
import keyword
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

from graphc_runtime.names import Namer
from graphc_schema.diagnostics.errors import InternalError
from graphc_schema.ir.op import Op

_RESERVED = frozenset({*keyword.kwlist, *keyword.softkwlist, *dir(builtins)})
_LONGEST_HINT = 24


def _identifier(hint: str) -> str:
    """None starts with `_`, which leaves those to the emitter."""
    stem = re.sub(r"[^A-Za-z0-9]+", "_", hint)[:_LONGEST_HINT].strip("_")
    return stem if stem[:1].isalpha() else f"v{stem}"


def literal(value: object) -> str:
    """Source text for a number, safe beside any operator. Nothing else is ever spelled out."""
    if type(value) is float and not math.isfinite(value):
        return "(1e999 - 1e999)" if math.isnan(value) else "1e999" if value > 0 else "(-1e999)"
    if type(value) not in (bool, int, float):
        raise InternalError(f"no literal for a {type(value).__name__}")
    text = repr(value)
    return f"({text})" if text.startswith("-") else text


class Writer:
    """The lines of one function, each with the ops that it belongs to: the loops and branches
    around it, outermost first, and then its own."""

    def __init__(self) -> None:
        self.lines: list[tuple[str, tuple[Op, ...]]] = []
        self.depth = 1
        self.ops: tuple[Op, ...] = ()

    def line(self, text: str) -> None:
        self.lines.append(("    " * self.depth + text, self.ops))

    def assign(self, targets: Sequence[str], values: Sequence[str]) -> None:
        """All at once, so that two names can swap."""
        pairs = [pair for pair in zip(targets, values, strict=True) if pair[0] != pair[1]]
        if pairs:
            names, texts = zip(*pairs, strict=True)
            self.line(f"{', '.join(names)} = {', '.join(texts)}")

    def define(self, name: str, parameters: Iterable[str], preamble: Iterable[str] = ()) -> None:
        """Puts the lines under their `def`, which only the finished body decides."""
        header = [f"def {name}({', '.join(parameters)}):", *(f"    {line}" for line in preamble)]
        self.lines[:0] = [(line, ()) for line in header]

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        start = len(self.lines)
        self.depth += 1
        yield
        if len(self.lines) == start:
            self.line("pass")
        self.depth -= 1


class Module:
    """Generated functions, and the table of globals through which arrays and kernels reach them."""

    def __init__(self) -> None:
        self.namer = Namer(_identifier, _RESERVED)
        self.globals: dict[str, object] = {}
        self.functions: list[Writer] = []
        self.journals: dict[str, str] = {}
        """For each variable that is changed in place, the parameter that takes its journal."""
        self._names: dict[int, str] = {}

    def share(self, value: object, hint: str) -> str:
        if id(value) not in self._names:
            name = self._names[id(value)] = self.namer.fresh(hint)
            self.globals[name] = value
        return self._names[id(value)]

    @property
    def _lines(self) -> list[tuple[str, tuple[Op, ...]]]:
        return [line for function in self.functions for line in (*function.lines, ("", ()))]

    @property
    def source(self) -> str:
        return "\n".join(text for text, _ in self._lines)

    @cached_property
    def ops_by_line(self) -> list[tuple[Op, ...]]:
        return [ops for _, ops in self._lines]
