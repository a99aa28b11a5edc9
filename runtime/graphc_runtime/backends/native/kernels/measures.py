"""The table of all that a program derives from its sizes: dimensions, costs, choices and places in
the arena. One C function fills it, before a run whose sizes are new."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence

from graphc_runtime.backends.native.kernels.amounts import Amount, Measure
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
    def __init__(self, sizes: Sequence[str], fresh: Callable[[str], str]) -> None:
        self._sizes = {size: fresh(size) for size in sizes}
        self._fresh = fresh
        self._entries: dict[str, int] = {}
        self._indices: dict[Measure | Size, int] = {}
        self._locals: dict[int, str] = {}
        self._declarations: dict[str, str] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def index(self, value: Measure | Size) -> int:
        """Where the table holds it."""
        if value not in self._indices:
            source, operands = (
                (value, ()) if isinstance(value, Size) else (value.source, value.operands)
            )
            if isinstance(source, Size):
                text = formula_in_c(source.formula, self._sizes)
            else:
                # Recursing through `map` would use C's stack, which a long sum can overflow.
                text = f"{source.function}({', '.join([self.entry(x) for x in operands])})"
            self._indices[value] = self._entries.setdefault(text, len(self))
        return self._indices[value]

    def entry(self, value: Amount | Dim) -> str:
        if isinstance(value, int):
            return clamped(value)
        return f"measures[{self.index(value)}]"

    def local(self, value: Amount | Dim) -> str:
        """The name of a copy, which the C compiler can see that no store changes."""
        if isinstance(value, int):
            return str(int(value))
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

    def function_text(self, linkage: str, arena_bytes: Amount) -> str:
        """It takes the sizes in the program's order, and gives the bytes of the arena."""
        result = self.entry(arena_bytes)
        body = [
            *(f"const i64 {name} = sizes[{at}];" for at, name in enumerate(self._sizes.values())),
            *(f"measures[{index}] = {text};" for text, index in self._entries.items()),
            f"return {result};",
        ]
        header = f"{linkage}RARELY_RUN i64 {MEASURING}(const i64 *sizes, i64 *measures)"
        return function_of(header, without_unused(body))
