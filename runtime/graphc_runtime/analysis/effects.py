"""What an op can do beside giving its results."""

from collections.abc import Callable

from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import LoopSite
from graphc_schema.ops.definition import Requirement
from graphc_schema.types import Array


def open_requirements(op: Op) -> list[Requirement]:
    """The op's requirements, less those that constants are seen to meet."""
    return [
        requirement
        for requirement in op.requirements
        if not (operand := op.operands[requirement.operand]).is_constant
        or not _holds(requirement, operand.data)
    ]


def _holds(requirement: Requirement, values: Array) -> bool:
    return bool(requirement.holds(values).all())


class Effects:
    """Answers for a site by looking into its graphs, once for each graph."""

    def __init__(self) -> None:
        self._side_effects: dict[Graph, bool] = {}
        self._failures: dict[Graph, bool] = {}

    def has_side_effect(self, op: Op) -> bool:
        return op.has_side_effect or _within(op, self.has_side_effect, self._side_effects)

    def may_fail(self, op: Op) -> bool:
        """A loop counts as failing, because it may not end, and a collective, because the other
        replicas may not come."""
        if isinstance(op.site, LoopSite) or op.is_collective or open_requirements(op):
            return True
        return _within(op, self.may_fail, self._failures)


def _within(op: Op, test: Callable[[Op], bool], known: dict[Graph, bool]) -> bool:
    for graph in op.called_graphs:
        if graph not in known:
            # Recursing through `any` would use C's stack, which deep nesting can overflow.
            known[graph] = bool([inner for inner in graph.ops if test(inner)])
        if known[graph]:
            return True
    return False
