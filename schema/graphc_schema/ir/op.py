"""An op of a graph."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from graphc_schema.diagnostics.span import Span
from graphc_schema.ir.provenance import Label
from graphc_schema.ops.axes import AxisMap
from graphc_schema.ops.definition import Attrs, OpDef, Requirement, Trait
from graphc_schema.types import Dim, TensorInfo
from graphc_schema.types.sizes import is_sized, pinned, typical

if TYPE_CHECKING:
    from graphc_schema.ir.graph import Graph
    from graphc_schema.ir.sites import Site
    from graphc_schema.ir.tensor import Tensor


class OpId(NamedTuple):
    domain: str
    type: str
    version: int
    num_inputs: int
    num_outputs: int

    def __str__(self) -> str:
        return f"{self.domain}.{self.type}:{self.version}"


class Placement(NamedTuple):
    """Where and when an op runs. None is unset, which is not 0."""

    ipu: int | None = None
    pipeline_stage: int | None = None
    execution_phase: int | None = None
    batch_serialised_phase: int | None = None

    def inside(self, outer: Placement) -> Placement:
        """This placement, with what it leaves unset taken from the one around it."""
        pairs = zip(self, outer, strict=True)
        return Placement(*(inherited if own is None else own for own, inherited in pairs))


UNPLACED = Placement()
_NO_NODE = Label("")


class Op:
    """`site` is set for Call, Loop and If. `call_sites` are the calls that inlining removed from
    around the op, innermost first. Only a build for the tools says which `node` it belongs to.
    An op that `is_trusted` is known to meet its requirements."""

    __slots__ = (
        "attrs",
        "call_sites",
        "definition",
        "graph",
        "id",
        "inputs",
        "is_trusted",
        "node",
        "outputs",
        "placement",
        "site",
        "span",
    )

    def __init__(
        self,
        id: int,
        definition: OpDef,
        graph: Graph,
        inputs: Sequence[Tensor | None],
        attrs: Attrs,
    ) -> None:
        self.id = id
        self.definition = definition
        self.graph = graph
        self.inputs = tuple(inputs)
        self.attrs = attrs
        self.outputs: tuple[Tensor, ...] = ()
        self.is_trusted = False
        self.node = _NO_NODE
        self.site: Site | None = None
        self.span: Span | None = None
        self.placement = UNPLACED
        self.call_sites: tuple[Span, ...] = ()

    @property
    def name(self) -> str:
        return str(self.node)

    @name.setter
    def name(self, name: str) -> None:
        self.node = Label(name)

    @property
    def operands(self) -> list[Tensor]:
        """The inputs that are present."""
        return [tensor for tensor in self.inputs if tensor is not None]

    @property
    def input_infos(self) -> list[TensorInfo | None]:
        return [tensor.info if tensor else None for tensor in self.inputs]

    @property
    def output(self) -> Tensor:
        [only] = self.outputs
        return only

    @property
    def called_graphs(self) -> tuple[Graph, ...]:
        return self.site.called_graphs if self.site else ()

    @property
    def opid(self) -> OpId:
        own_type = self.definition.name.title().replace("_", "")
        path, _, version = (self.definition.identifier or f"ai.graphc.{own_type}:1").partition(":")
        domain, _, type = path.rpartition(".")
        return OpId(domain, type, int(version), len(self.inputs), len(self.outputs))

    @property
    def is_elementwise(self) -> bool:
        return Trait.ELEMENTWISE in self.definition.traits

    @property
    def is_view(self) -> bool:
        return Trait.VIEW in self.definition.traits

    @property
    def has_side_effect(self) -> bool:
        return Trait.SIDE_EFFECT in self.definition.traits

    @property
    def may_fail_within(self) -> bool:
        return Trait.FAILS_WITHIN in self.definition.traits

    @property
    def needs_seed(self) -> bool:
        return Trait.NEEDS_SEED in self.definition.traits

    @property
    def is_per_replica(self) -> bool:
        return Trait.PER_REPLICA in self.definition.traits

    @property
    def is_collective(self) -> bool:
        return Trait.COLLECTIVE in self.definition.traits

    @property
    def is_ipu_copy(self) -> bool:
        return Trait.IPU_COPY in self.definition.traits

    @property
    def is_sized(self) -> bool:
        """Whether its types or its attributes hold a size."""
        is_fixed = all(tensor.info.is_fixed for tensor in (*self.outputs, *self.operands))
        return not is_fixed or (bool(self.attrs) and is_sized(self.attrs))

    @property
    def axes(self) -> AxisMap:
        return self.definition.axes(*(tensor.info.shape for tensor in self.operands), **self.attrs)

    @property
    def output_batch_axis(self) -> int | None:
        """The first axis, unless the op reduces it or only reorders the axes."""
        if not self.definition.operands or Trait.UNBATCHED in self.definition.traits:
            return None
        axes = self.axes
        labels = axes.operands[0] if len(axes.operands) == 1 else ()
        if not labels or labels[0] in axes.whole:
            return 0
        if labels[0] not in axes.result:
            return None
        return axes.result.index(labels[0]) if {*labels} == {*axes.result} else 0

    @property
    def requirements(self) -> Sequence[Requirement]:
        """What the inputs' values must satisfy for this op not to fail."""
        requires = self.definition.requires
        return requires(*self.input_infos, **self.attrs) if requires else ()

    def requirements_at(self, sizes: Mapping[str, int]) -> Sequence[Requirement]:
        """The same, with the numbers of one run. Only these can test an array or word a failure."""
        requires, infos = self.definition.requires, self.input_infos
        fixed = [info and info.pinned(sizes) for info in infos]
        return requires(*fixed, **pinned(self.attrs, sizes)) if requires else ()

    @property
    def work_terms(self) -> list[Dim]:
        """What `work` sums, for a back end that adds them up at the sizes of each run."""
        touched = [tensor.info.size for tensor in (*self.operands, *self.outputs)]
        estimate = self.definition.work
        return [*touched, estimate(*self.input_infos, **self.attrs)] if estimate else touched

    @property
    def work(self) -> int:
        """About how many elementwise steps the op takes, at typical sizes."""
        touched = sum(tensor.info.typical_size for tensor in (*self.operands, *self.outputs))
        estimate = self.definition.work
        return touched + (typical(estimate(*self.input_infos, **self.attrs)) if estimate else 0)

    def place(self, span: Span | None, placement: Placement) -> None:
        """For an op that has just been added."""
        self.span, self.placement = span, placement
        for tensor in self.outputs:
            tensor.span = span

    def stand_in_for(self, other: Op) -> None:
        """Takes the places of an op that this one copies or helps to replace."""
        self.place(other.span, other.placement)
        self.call_sites = other.call_sites

    def moved(self, placement: Placement) -> Op:
        """A likeness with another placement, for new ops to stand in for. No graph lists it."""
        likeness = copy.copy(self)
        likeness.placement = placement
        return likeness

    @property
    def debug_name(self) -> str:
        parts = [f"{self.name} ({self.opid})" if self.name else str(self.opid)]
        if self.site:
            graphs = (f"{g.id}({ids(g.inputs)}; {ids(g.outputs)})" for g in self.called_graphs)
            parts.append(f"subgraphs=[{', '.join(graphs)}]")
        parts += [f"inputs=[{ids(self.operands)}]", f"outputs=[{ids(self.outputs)}]"]
        return f"Op({', '.join(parts)})"

    def __str__(self) -> str:
        return f"{self.id} ({self.opid})"

    def __repr__(self) -> str:
        return self.debug_name


def ids(tensors: Iterable[Tensor]) -> str:
    return ", ".join(tensor.id for tensor in tensors)
