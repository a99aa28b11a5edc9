"""The table of all that a program derives from its sizes: dimensions, costs, choices and places in
the arena. One C function fills it, before a run whose sizes are new."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from graphc_runtime.backends.native.kernels.amounts import Amount, Measure
from graphc_runtime.backends.native.kernels.lines import function_of
from graphc_schema.types import Dim, DType, Size
from graphc_schema.types.sizes import fold_formula

MEASURING = "graphc_measure"

_FUNCTIONS = {"//": "quotient", "%": "rest", "minimum": "minimum_wide", "maximum": "maximum_wide"}


class _Text(NamedTuple):
    text: str
    is_sum: bool = False

    @property
    def factor(self) -> str:
        return f"({self.text})" if self.is_sum else self.text


def _applied(symbol: str, left: _Text, right: _Text) -> _Text:
    if symbol in _FUNCTIONS:
        return _Text(f"{_FUNCTIONS[symbol]}({left.text}, {right.text})")
    if symbol != "*":
        return _Text(f"{left.text} {symbol} {right.factor}", is_sum=True)
    return left if right.text == "1" else _Text(f"{left.factor} * {right.factor}")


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
                text = f"clamped({self._formula(source)})"
            else:
                # Recursing through `map` would use C's stack, which a long sum can overflow.
                text = source.template.format(*[self.entry(operand) for operand in operands])
            self._indices[value] = self._entries.setdefault(text, len(self))
        return self._indices[value]

    def entry(self, value: Amount | Dim) -> str:
        if isinstance(value, int):
            return str(min(int(value), DType.I64.bounds[1]))
        return f"measures[{self.index(value)}]"

    def local(self, value: Amount | Dim) -> str:
        """The name of a copy, which the C compiler can see that no store changes."""
        if isinstance(value, int):
            return str(int(value))
        if (index := self.index(value)) not in self._locals:
            size = value.source if isinstance(value, Measure) else value
            note = f" /* {self._formula(size)} */" if isinstance(size, Size) else ""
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

    def _formula(self, size: Size) -> str:
        return fold_formula(size.formula, lambda leaf: _Text(self._leaf(leaf)), _applied).text

    def _leaf(self, leaf: int | str) -> str:
        if isinstance(leaf, str):
            return self._sizes[leaf]
        if abs(leaf) < 1 << 63:
            return str(leaf)
        high, low = divmod(leaf, 1 << 32)
        return f"((wide){self._leaf(high)} * {1 << 32} + {low})"

    def function_text(self, arena_bytes: Amount) -> str:
        """It takes the sizes in the program's order, and gives the bytes of the arena."""
        result = self.entry(arena_bytes)
        body = [
            *(f"const wide {name} = sizes[{at}];" for at, name in enumerate(self._sizes.values())),
            *(f"measures[{index}] = {text};" for text, index in self._entries.items()),
            f"return {result};",
        ]
        return function_of(f"RARELY_RUN i64 {MEASURING}(const i64 *sizes, i64 *measures)", body)
