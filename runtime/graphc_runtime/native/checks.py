"""An op's requirements as C."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass

from graphc_runtime.native.builder import Builder
from graphc_runtime.native.formulas import literal
from graphc_runtime.native.kernels import InPlace
from graphc_runtime.native.lines import Lines, counting
from graphc_runtime.native.values import Value
from graphc_schema.ops.definition import Requirement
from graphc_schema.types import DType


def _comparison(symbol: str, compare: Callable[[int, int], bool]) -> Callable[[_Text, int], _Text]:
    def method(self: _Text, bound: int) -> _Text:
        low, high = self.dtype.bounds
        if not low <= bound <= high:
            return _Text(str(int(compare(low, bound))), self.dtype)
        return _Text(f"{self.text} {symbol} {literal(bound, self.dtype)}", self.dtype)

    return method


@dataclass(frozen=True, eq=False)
class _Text:
    """Stands in for a number in a requirement's test, which so spells itself out."""

    text: str
    dtype: DType

    def __and__(self, other: _Text) -> _Text:
        return _Text(f"{self.text} && {other.text}", self.dtype)

    def __or__(self, other: _Text) -> _Text:
        return _Text(f"(({self.text}) || ({other.text}))", self.dtype)

    __lt__ = _comparison("<", operator.lt)
    __le__ = _comparison("<=", operator.le)
    __gt__ = _comparison(">", operator.gt)
    __ge__ = _comparison(">=", operator.ge)
    __ne__ = _comparison("!=", operator.ne)  # type: ignore[assignment]


def checked(build: Builder, requirement: Requirement, value: Value) -> Value:
    """Stops the run at the first element that breaks the requirement. Gives the value, computed."""
    if not value.size:
        return value
    load = build.dense(value)
    value, loop = Value(load, value.shape), ""
    element = build.expression(value, Lines())
    if value.size > 1:
        loop, element = f"{counting('i', 0, value.size)} ", f"{InPlace().base(load)}[i]"
    holds = requirement.holds(_Text(element, value.dtype)).text
    build.add(
        [f"{loop}if (!({holds})) {build.failing(requirement, element)}"],
        value.buffers(),
        value.size,
    )
    return value
