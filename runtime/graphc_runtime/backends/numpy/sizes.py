"""Sizes in generated code.

Each size, and each formula of sizes, is a variable that `_main` sets before anything else, so that
no loop computes one. Other functions are passed those that they need. A formula is computed also
for a branch that will not be taken, which is harmless: it is only a number.
The sizes that data decides are the items of one list, and their formulas are written out.
"""

from __future__ import annotations

from collections.abc import Mapping

from graphc_runtime.backends.numpy.writing import Module
from graphc_schema.diagnostics.errors import InternalError
from graphc_schema.ir.module import Ir
from graphc_schema.ir.tensor import Tensor
from graphc_schema.types import Size
from graphc_schema.types.sizes import Formula, fold_formula
from graphc_schema.types.sizes.formulas import spelled

_FUNCTIONS = {"minimum": "min", "maximum": "max"}
_WORDS = {"+": "plus", "-": "minus", "*": "times", "//": "over", "%": "mod"}
_MOST_WORDS = 3


class Preamble:
    """The variables that a run's sizes decide."""

    def __init__(self, module: Module, ir: Ir) -> None:
        self._module, self._ir = module, ir
        self.sizes = {name: module.namer.fresh(name) for name in ir.sizes}
        self._derived: dict[str, str] = {}
        self.finds = bool(ir.sizes.found)
        self._found = {name: at for at, name in enumerate(ir.sizes.found)}

    @property
    def found(self) -> str:
        return self.variable_for(f"[0] * {len(self._found)}", "found")

    def variable_for(self, expression: str, hint: str) -> str:
        if expression not in self._derived:
            self._derived[expression] = self._module.namer.fresh(hint)
        return self._derived[expression]

    def name_of(self, size: Size) -> str:
        if isinstance(size.formula, str):
            return str(self._renamed(size.formula))
        text = spelled(fold_formula(size.formula, self._renamed, _in_python))
        if size.found:
            return f"({text})"
        words = [_WORDS.get(word, word) for word in text.split()]
        return self.variable_for(text, " ".join(words) if len(words) <= _MOST_WORDS else "dim")

    def _renamed(self, leaf: int | str) -> Formula:
        if isinstance(leaf, int):
            return leaf
        return self.sizes.get(leaf) or f"{self.found}[{self._found[leaf]}]"

    def lines(self, inputs: Mapping[Tensor, str]) -> list[str]:
        lines = []
        for size, name in self.sizes.items():
            sources = [f"{inputs[x]}.shape[{axis}]" for x, axis in self._ir.sources_of(size)]
            lines.append(f"{name} = {sources[0] if sources else self._ir.sizes[size]}")
        return lines + [f"{name} = {expression}" for expression, name in self._derived.items()]


def _in_python(symbol: str, left: Formula, right: Formula) -> Formula:
    return _FUNCTIONS.get(symbol, symbol), left, right


class SizeCoder:
    """Spells what may hold sizes, for one function. `needed` has the variables that it reads."""

    def __init__(self, preamble: Preamble) -> None:
        self._preamble = preamble
        self.needed: dict[str, None] = {}

    def need(self, name: str) -> str:
        self.needed[name] = None
        return name

    def all(self) -> list[str]:
        """As arguments, in the order of the program's sizes. Those that are found come last."""
        found = [f"*{self.need(self._preamble.found)}"] if self._preamble.finds else []
        return [*map(self.need, self._preamble.sizes.values()), *found]

    def derived(self, expression: str, hint: str) -> str:
        """The variable for an expression of sizes, which must not be able to fail."""
        return self.need(self._preamble.variable_for(expression, hint))

    def text(self, value: object) -> str:
        """Of a dimension, or of tuples and slices of them."""
        match value:
            case Size() if value.found:
                for name in value.names:
                    self.need(self._preamble.sizes.get(name) or self._preamble.found)
                return self._preamble.name_of(value)
            case Size():
                return self.need(self._preamble.name_of(value))
            case int() | None:
                return str(value)
            case slice():
                return f"slice({', '.join(map(self.text, (value.start, value.stop, value.step)))})"
            case tuple():
                return f"({', '.join(map(self.text, value))}{',' * (len(value) == 1)})"
        raise InternalError(f"no text for a {type(value).__name__}")

    def subscript(self, cut: slice) -> str:
        parts = [cut.start, cut.stop] + [cut.step] * (cut.step != 1)
        return ":".join("" if part is None else self.text(part) for part in parts)
