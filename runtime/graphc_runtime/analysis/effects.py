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


class Search:
    """Looks for ops that pass a test, also in the graphs of sites, and once in each graph."""

    def __init__(self, test: Callable[[Op], object]) -> None:
        self._test = test
        self._known: dict[Graph, bool] = {}

    def at(self, op: Op) -> bool:
        return bool(self._test(op)) or self.within(op)

    def within(self, op: Op) -> bool:
        for graph in op.called_graphs:
            if graph not in self._known:
                # Recursing through `any` would use C's stack, which deep nesting can overflow.
                self._known[graph] = bool([inner for inner in graph.ops if self.at(inner)])
            if self._known[graph]:
                return True
        return False


class Effects:
    """Both answer for a site by looking into its graphs."""

    def __init__(self) -> None:
        self.has_side_effect = Search(lambda op: op.has_side_effect).at
        self.may_fail = Search(_may_fail).at


def _may_fail(op: Op) -> bool:
    """A loop counts as failing, because it may not end, and a collective, because the other
    replicas may not come."""
    return isinstance(op.site, LoopSite) or op.is_collective or bool(open_requirements(op))
