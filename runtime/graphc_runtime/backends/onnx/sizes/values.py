"""Computes the formulas of sizes: each once, before all else, however many graphs and trips use it.

That includes those of a branch which the run does not take. They may be nonsense, but cannot fail.
"""

from collections.abc import Iterator, Mapping, Sequence

from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.nodes import Nodes, constant
from graphc_schema.diagnostics.runs.exporting import cannot_export
from graphc_schema.types import Dim, DType
from graphc_schema.types.sizes import Formula, Sizes, formula_of, is_sized

_PAST_I64 = 1 << 63
_OPERATORS = {
    "+": "Add",
    "-": "Sub",
    "*": "Mul",
    "//": "Div",
    "%": "Mod",
    "minimum": "Min",
    "maximum": "Max",
}


class SizeValues:
    """The `Integers` of a model. `named` has each size as a vector of one element, which is the
    form that `Shape` gives and `Concat` takes."""

    def __init__(self, nodes: Nodes, sizes: Sizes, named: Mapping[str, Value]) -> None:
        self.nodes, self.named, self.sizes = nodes, named, sizes
        self._formulas: dict[Formula, Value] = {}
        self._given: dict[Dim | tuple[Dim, ...], Value] = {}

    def __call__(self, dims: Dim | Sequence[Dim]) -> Value:
        dims = tuple(dims) if isinstance(dims, Sequence) else dims
        if not is_sized(dims):
            return constant(dims)
        if dims not in self._given:
            if isinstance(dims, tuple):
                value = self._joined(dims)
            else:
                value = self.nodes("Squeeze", self._joined([dims]))
            self._given[dims], value.is_global = value, True
        return self._given[dims]

    def _joined(self, dims: Sequence[Dim]) -> Value:
        parts = [self.of(formula_of(dim)) for dim in dims]
        return self.nodes("Concat", *parts, axis=0) if len(parts) > 1 else parts[0]

    def of(self, formula: Formula) -> Value:
        """As a vector of one element. It relies on the bounds, but on no premise."""
        if isinstance(formula, int):
            if abs(formula) >= _PAST_I64:
                raise cannot_export("a formula of sizes", f"{formula} does not fit `i64`")
            return constant([formula])
        if isinstance(formula, str):
            return self.named[formula]
        if formula not in self._formulas:
            self._formulas[formula] = self._apply(*formula)
        return self._formulas[formula]

    def overflows(self, formula: Formula) -> Iterator[Value]:
        """For each step that may outgrow `i64`, whether it does."""
        if isinstance(formula, tuple):
            symbol, operands = formula[0], formula[1:]
            for operand in operands:
                yield from self.overflows(operand)
            if symbol in "+-*" and max(map(abs, self._interval(formula))) >= _PAST_I64:
                wide = (self.nodes.cast(self.of(operand), DType.F64) for operand in operands)
                size = self.nodes("Abs", self.nodes(_OPERATORS[symbol], *wide))
                yield self.nodes("GreaterOrEqual", size, float(_PAST_I64))

    def _interval(self, formula: Formula) -> tuple[int, int]:
        return self.sizes.theory.interval(self.sizes.theory.polynomial(formula))

    def _apply(self, symbol: str, left: Formula, right: Formula) -> Value:
        x, y = self.of(left), self.of(right)
        if symbol in ("//", "%") and not isinstance(right, int):
            # Sizes that are about to be refused must not trap first.
            y = self.nodes("Max", y, 1)
        if symbol == "//" and self._interval(left)[0] < 0:
            # `Div` rounds towards 0, and `Mod` down.
            x = self.nodes("Sub", x, self.of(("%", left, right)))
        return self.nodes(_OPERATORS[symbol], x, y)
