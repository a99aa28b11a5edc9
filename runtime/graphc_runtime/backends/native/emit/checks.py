"""An op's requirements as C."""

from __future__ import annotations

from graphc_runtime.analysis.requirements import Symbolic
from graphc_runtime.backends.native.emit.builder import Builder
from graphc_runtime.backends.native.kernels.elements import Names, bare
from graphc_runtime.backends.native.kernels.formulas import FORMULAS, literal
from graphc_runtime.backends.native.kernels.lines import Lines, counting
from graphc_runtime.backends.native.kernels.values import Value, buffers_of
from graphc_schema.ops.definition import OpDef, Requirement
from graphc_schema.types import DType


class _Text(Symbolic):
    def __init__(self, text: str, dtype: DType) -> None:
        self.text, self.dtype = text, dtype

    def compared(self, definition: OpDef, bound: int) -> _Text:
        text = FORMULAS[definition].scalar.format(self.text, literal(bound, self.dtype))
        return _Text(bare(text), self.dtype)

    def always(self, truth: bool) -> _Text:
        return _Text(str(int(truth)), self.dtype)

    def __and__(self, other: _Text) -> _Text:
        return _Text(f"{self.text} && {other.text}", self.dtype)

    def __or__(self, other: _Text) -> _Text:
        return _Text(f"(({self.text}) || ({other.text}))", self.dtype)


def checked(build: Builder, requirement: Requirement, value: Value) -> Value:
    """Stops the run at the first element that breaks the requirement. Gives the value, computed."""
    if not value.size:
        return value
    value, loop = build.dense(value), ""
    element = build.expression(value, Lines())
    if value.size > 1:
        loop, element = f"{counting('i', 0, value.size)} ", f"{Names().base(value.load)}[i]"
    holds = requirement.holds(_Text(element, value.dtype)).text
    line = f"{loop}if (!({holds})) {build.failing(requirement, element)}"
    build.add([line], buffers_of(value), value.size)
    return value
