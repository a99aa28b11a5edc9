"""What the transforms of one program share."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from graphc.transforms.flow import Flow, Mask, mask_of
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.provenance import Role
from graphc_schema.ir.rewriter import Copy
from graphc_schema.ir.tensor import Tensor

_T = TypeVar("_T")

WayBack: TypeAlias = Callable[[tuple[int, ...], tuple[int, ...]], Graph]
"""Takes the positions of the outputs that have gradients, and of the inputs that want them. The
graph that it gives takes all inputs, all outputs and those gradients."""


class Transforms:
    def __init__(self) -> None:
        self.count_op: Callable[[], None] = lambda: None
        """Is called for each op that is transformed, and may raise to set a limit."""
        self.note_copy: Callable[[Copy], None] = lambda copy: None
        """Is called for each graph that takes another's place."""
        self.flow = Flow(gradients=True)
        self.reads = Flow(gradients=False)
        self.results: set[Tensor] = set()
        """The derivatives that specs have asked for."""
        self.stated: dict[Graph, WayBack] = {}
        """The graphs that have a gradient rule."""
        self.recomputed: set[Graph] = set()
        """The callees and bodies of which the way back keeps nothing."""
        self._derived: dict[Hashable, Any] = {}

    def once(self, key: Hashable, derive: Callable[[], _T]) -> _T:
        """So that what is made of a shared graph is shared too."""
        if key not in self._derived:
            self._derived[key] = derive()
        found: _T = self._derived[key]
        return found

    def state_rule(self, graph: Graph, way_back: WayBack, flow: Sequence[Mask]) -> None:
        """`flow` has, for each output, the inputs that its gradient reaches."""
        self.stated[graph] = way_back
        self.flow.state(graph, list(flow))
        self.reads.state(graph, [mask_of(graph.inputs)] * len(graph.outputs))

    def way_back(self, graph: Graph, seeded: tuple[int, ...], wanted: tuple[int, ...]) -> Graph:
        key = graph, Role.BACKWARD, seeded, wanted
        return self.once(key, lambda: self.stated[graph](seeded, wanted))

    def derive(self, graph: Graph, role: Role) -> Copy:
        """Begins a graph that does the work of another, and more."""
        target = graph.ir.derive_graph(graph, role)
        if graph in self.recomputed:
            self.recomputed.add(target)
        return Copy(graph, target)


class Tape(NamedTuple):
    """The graph that a derivative is added to, and how that reads the values of the program."""

    graph: Graph
    use: Callable[[Tensor], Tensor] = lambda tensor: tensor
    """Gives any tensor as one of the graph's own."""
    origin: Callable[[Tensor], Tensor] = lambda tensor: tensor
    """Gives the tensor that another is only a name for."""

    def decider(self, tensor: Tensor) -> Tensor:
        """As `use`, for what steers a site. A constant or a size stays one."""
        is_copied = tensor.is_constant_or_size and tensor.graph is not self.graph
        return Copy(tensor.graph, self.graph)[tensor] if is_copied else self.use(tensor)
