"""An op's requirements as C."""

from __future__ import annotations

from graphc_runtime.analysis.requirements import Symbolic
from graphc_runtime.backends.native.emit.builder import Builder
from graphc_runtime.backends.native.emit.hosts import Place
from graphc_runtime.backends.native.kernels.amounts import amount
from graphc_runtime.backends.native.kernels.elements import Names, bare
from graphc_runtime.backends.native.kernels.formulas import FORMULAS, literal
from graphc_runtime.backends.native.kernels.lines import Lines, counting
from graphc_runtime.backends.native.kernels.values import Value, buffers_of
from graphc_runtime.backends.native.straight.steps import Check
from graphc_schema.ops.definition import OpDef, Requirement
from graphc_schema.types import Dim, DType


class _Text(Symbolic):
    def __init__(self, text: str, dtype: DType, names: Names) -> None:
        self.text, self.dtype, self._names = text, dtype, names

    def _like(self, text: str) -> _Text:
        return _Text(text, self.dtype, self._names)

    def compared(self, definition: OpDef, bound: Dim) -> _Text:
        if isinstance(bound, int):
            operands = self.text, literal(bound, self.dtype)
        else:
            signed = f"(i64)minimum_u64({self.text}, INT64_MAX)"
            operands = signed if self.dtype is DType.U64 else self.text, self._names.count(bound)
        return self._like(bare(FORMULAS[definition].scalar.format(*operands)))

    def always(self, truth: bool) -> _Text:
        return self._like(str(int(truth)))

    def __and__(self, other: _Text) -> _Text:
        return self._like(f"{self.text} && {other.text}")

    def __or__(self, other: _Text) -> _Text:
        return self._like(f"(({self.text}) || ({other.text}))")


def checked(build: Builder, requirement: Requirement, value: Value) -> Value:
    """Stops the run at the first element that breaks the requirement. Gives the value, computed."""
    if not value.size:
        return value
    value, loop, names = build.dense(value), "", build.names
    element = build.expression(value, Lines())
    if value.size != 1:
        loop = f"{counting('i', 0, names.count(value.size))} "
        element = f"{names.base(value.load)}[i]"
    place = Place(build.ops[::-1], requirement)

    def test(element: str) -> str:
        holds = requirement.holds(_Text(element, value.dtype, names)).text
        return f"if (!({holds})) {build.unit.host.failing(place, element)}"

    build.add([loop + test(element)], buffers_of(value), amount(value.size))
    build.describe(lambda: [Check(value, test)])
    return value
