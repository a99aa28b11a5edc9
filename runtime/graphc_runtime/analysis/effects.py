"""What an op can do beside giving its results."""

from collections.abc import Callable, Mapping

from graphc_runtime.analysis.ranges import Range, bounds_of, range_of
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import LoopSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.definition import Requirement


def open_requirements(op: Op, given: Mapping[Tensor, Range] = {}) -> list[Requirement]:
    """The op's requirements, less those that constants and sizes are seen to meet."""
    if op.is_trusted:
        return []
    return [each for each in op.requirements if not _is_met(each, op, given)]


def _is_met(requirement: Requirement, op: Op, given: Mapping[Tensor, Range]) -> bool:
    operand = op.operands[requirement.operand]
    if operand.is_constant and not op.is_sized:
        return bool(requirement.holds(operand.data).all())
    ends = range_of(operand, given) if op.graph.ir.sizes or op.is_sized else None
    return ends is not None and (requirement.holds(ends) | (operand.info.size <= 0)) is True


def is_proved(op: Op, requirement: Requirement, given: Mapping[Tensor, Range] = {}) -> bool:
    """Whether the ops that make an array keep it within the requirement, whatever the data. This
    looks further than `open_requirements`, and takes longer."""
    operand = op.operands[requirement.operand]
    ends = bounds_of(operand, given) if operand.info.shape else None
    return ends is not None and requirement.holds(ends) is True


def unproved_requirements(op: Op) -> list[Requirement]:
    return [each for each in open_requirements(op) if not is_proved(op, each)]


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
    is_unsure = isinstance(op.site, LoopSite) or op.is_collective or op.may_fail_within
    return is_unsure or bool(open_requirements(op))
