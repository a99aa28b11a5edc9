"""The table of all that a program derives from its sizes: dimensions, costs, choices and places in
the arena. One C function fills it, before a run whose sizes are new. For each size
that data decides, another brings up to date what follows from it."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence

from graphc_runtime.backends.native.kernels.amounts import Amount, Measure, Room
from graphc_runtime.backends.native.kernels.lines import function_of, without_unused
from graphc_schema.types import Dim, DType, Size
from graphc_schema.types.sizes import fold_formula
from graphc_schema.types.sizes.formulas import Formula, spelled

MEASURING = "graphc_measure"

SIZE_FUNCTIONS = {
    "+": "size_plus",
    "-": "size_minus",
    "*": "size_times",
    "//": "size_over",
    "%": "size_rest",
    "minimum": "size_least",
    "maximum": "size_most",
}


def clamped(number: int) -> str:
    """As the functions of `sizes.h` take it."""
    return str(max(-DType.I64.bounds[1], min(int(number), DType.I64.bounds[1])))


def formula_in_c(formula: Formula, sizes: Mapping[str, str]) -> str:
    return fold_formula(
        formula,
        lambda leaf: sizes[leaf] if isinstance(leaf, str) else clamped(leaf),
        lambda symbol, left, right: f"{SIZE_FUNCTIONS[symbol]}({left}, {right})",
    )


class Measures:
    def __init__(
        self, given: Sequence[str | Room], found: Sequence[str], fresh: Callable[[str], str]
    ) -> None:
        """The sizes that are `found` come first in the table."""
        self._given = {x: fresh(x if isinstance(x, str) else f"room {x.name}") for x in given}
        self._sizes = {x: own for x, own in self._given.items() if isinstance(x, str)}
        self._sizes |= {name: f"measures[{at}]" for at, name in enumerate(found)}
        self._refreshers = {name: fresh(f"after {name}") for name in found}
        self._fresh = fresh
        self._entries = {f"0 /* {own} */": at for at, own in enumerate(self._refreshers.values())}
        self._following: dict[str, dict[str, int]] = {name: {} for name in found}
        self._indices: dict[Measure | Size, int] = {}
        self._locals: dict[int, str] = {}
        self._declarations: dict[str, str] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def index(self, value: Amount | Dim) -> int:
        """Where the table holds it."""
        if isinstance(value, int):
            return self._entries.setdefault(clamped(value), len(self))
        if value not in self._indices:
            source, operands = (
                (value, ()) if isinstance(value, Size) else (value.source, value.operands)
            )
            if isinstance(source, Size):
                text = formula_in_c(source.formula, self._leaves_of(source))
            elif isinstance(source, Room):
                text = self._given[source]
            else:
                # Recursing through `map` would use C's stack, which a long sum can overflow.
                text = f"{source.function}({', '.join([self.entry(x) for x in operands])})"
            self._indices[value] = self._entries.setdefault(text, len(self))
            for name in value.found:
                self._following[name][text] = self._indices[value]
        return self._indices[value]

    def _leaves_of(self, size: Size) -> Mapping[str, str]:
        """Once a run is under way, its sizes are only in the table."""
        given = [name for name in size.names if name not in size.found] if size.found else ()
        return self._sizes | {name: self.entry(size.sizes[name]) for name in given}

    def assigning(self, found: str, value: str) -> str:
        return f"((i64 *)measures)[{[*self._following].index(found)}] = {value};"

    def refreshing(self, found: str) -> str:
        return f"{self._refreshers[found]}((i64 *)measures);"

    def entry(self, value: Amount | Dim) -> str:
        if isinstance(value, int):
            return clamped(value)
        return f"measures[{self.index(value)}]"

    def local(self, value: Amount | Dim) -> str:
        """The name of a copy, which the C compiler can see that no store changes."""
        if isinstance(value, int):
            return str(int(value))
        if value.found:
            return self.entry(value)
        if (index := self.index(value)) not in self._locals:
            size = value.source if isinstance(value, Measure) else value
            note = f" /* {self._spelled(size)} */" if isinstance(size, Size) else ""
            name = self._locals[index] = self._fresh("size" if note else "measure")
            self._declarations[name] = f"const i64 {name} = measures[{index}];{note}"
        return self._locals[index]

    def declarations(self, lines: Sequence[str]) -> list[str]:
        """Of the table and the locals, as far as a function's body reads them."""
        words = dict.fromkeys(re.findall(r"\w+", "\n".join(lines)) if self._sizes else ())
        found = [self._declarations[word] for word in words if word in self._declarations]
        if not found and "measures" not in words:
            return []
        return ["const i64 *const measures = run->constants[0];", *found]

    def _spelled(self, size: Size) -> str:
        def named(leaf: int | str) -> Formula:
            return self._sizes[leaf] if isinstance(leaf, str) else leaf

        return spelled(fold_formula(size.formula, named, lambda *parts: parts))

    def refreshing_functions(self) -> list[str]:
        return [
            function_of(
                f"KERNEL void {self._refreshers[name]}(i64 *measures)",
                [f"measures[{index}] = {text};" for text, index in entries.items()],
            )
            for name, entries in self._following.items()
        ]

    def function_text(self, linkage: str, arena_bytes: Amount) -> str:
        """It takes the program's sizes and then any rooms, and gives the bytes of the arena."""
        result = self.entry(arena_bytes)
        body = [
            *(f"const i64 {name} = sizes[{at}];" for at, name in enumerate(self._given.values())),
            *(f"measures[{index}] = {text};" for text, index in self._entries.items()),
            f"return {result};",
        ]
        header = f"{linkage}RARELY_RUN i64 {MEASURING}(const i64 *sizes, i64 *measures)"
        return function_of(header, without_unused(body))
