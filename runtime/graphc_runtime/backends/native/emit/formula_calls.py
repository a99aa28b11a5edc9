"""Calls in place of costly scalar formulas. Thousands of them in one function, each with its
branches and vectors, would take minutes to compile."""

from __future__ import annotations

from graphc_runtime import thresholds
from graphc_runtime.backends.native.emit.unit import Unit
from graphc_runtime.backends.native.kernels.buffers import computed_type
from graphc_runtime.backends.native.kernels.elements import Names, filled
from graphc_runtime.backends.native.kernels.formulas import formula_for
from graphc_runtime.backends.native.kernels.values import Apply

_LEAST_COST_OF_A_CALL = 9


class FormulaCalls(Names):
    """Names that write out only the first few costly formulas."""

    def __init__(self, unit: Unit) -> None:
        super().__init__(unit.names.count)
        self._unit = unit
        self._costly = 0

    def template(self, node: Apply) -> str:
        formula = formula_for(node)
        self._costly += formula.cost >= _LEAST_COST_OF_A_CALL
        if formula.cost < _LEAST_COST_OF_A_CALL or self._costly <= thresholds.MOST_INLINED_FORMULAS:
            return formula.scalar
        kinds = {f"x{at}": computed_type(x.dtype) for at, x in enumerate(node.operands)}
        parameters = ", ".join(f"{kind} {name}" for name, kind in kinds.items())
        body = f"return {filled(formula.scalar, node, kinds)};"
        text = f"KERNEL {computed_type(node.dtype)} @({parameters}) {{ {body} }}"
        name = self._unit.define(node.definition.name, text)
        return f"{name}({', '.join(f'{{{at}}}' for at in range(len(kinds)))})"
