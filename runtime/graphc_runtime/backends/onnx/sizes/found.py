"""The sizes that data decides, as values of the graphs in which they are found."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from graphc_runtime.backends.onnx.draft import Block, Value
from graphc_runtime.backends.onnx.nodes import Nodes
from graphc_runtime.backends.onnx.sizes.values import SizeValues
from graphc_schema.types import Dim
from graphc_schema.types.sizes import Formula, fold_formula, found_in


class FoundValues(SizeValues):
    """The `Integers` from some place on. Each formula that reads a size which is found there is
    computed right behind it, once `settle` has been called."""

    def __init__(self, before: SizeValues, here: Nodes, scalars: Mapping[str, Value]) -> None:
        own = Nodes(Block("sizes"), here.origin, here.profile)
        named = {name: own("Unsqueeze", value, [0]) for name, value in scalars.items()}
        super().__init__(own, before.sizes, named)
        self._before, self._place = before, (here.block, len(here.block.nodes))

    def __call__(self, dims: Dim | Sequence[Dim]) -> Value:
        if found_in(dims).isdisjoint(self.named):
            return self._before(dims)
        value = super().__call__(dims)
        value.is_global = False
        return value

    def of(self, formula: Formula) -> Value:
        is_own = fold_formula(formula, self.named.__contains__, lambda _, x, y: x or y)
        return super().of(formula) if is_own else self._before.of(formula)

    def settle(self) -> None:
        """Those that come later in a block must be settled first."""
        block, at = self._place
        block.nodes[at:at] = self.nodes.block.nodes
