"""A graph, and the methods that build one."""

from __future__ import annotations

import bisect
import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

from graphc_schema.diagnostics.errors import IrError
from graphc_schema.diagnostics.specs.control import cannot_repeat, negative_trips
from graphc_schema.diagnostics.specs.naming import unknown_callable
from graphc_schema.ir.binding import ByInput, Tensors, bind_inputs, flatten_tensors
from graphc_schema.ir.op import Op
from graphc_schema.ir.provenance import Label, Origin, Role
from graphc_schema.ir.scope import Scope
from graphc_schema.ir.sites import (
    BODY_OWN_INPUTS,
    CallSite,
    IfSite,
    LoopSite,
    Resized,
    Site,
    start_body,
)
from graphc_schema.ir.table import TensorTable
from graphc_schema.ir.tensor import Data, Tensor, TensorKind
from graphc_schema.ops import OPS
from graphc_schema.ops.creation import SIZE
from graphc_schema.ops.definition import Attrs, OpDef
from graphc_schema.types import Dim, DType, Number, Size, TensorInfo
from graphc_schema.types.sizes import Truth
from graphc_schema.types.sizes.proofs import granted

if TYPE_CHECKING:
    from graphc_schema.ir.module import Ir

UNBOUNDED = DType.I64.bounds[1]
"""The trips of a loop that only its condition ends."""

_LONGEST_MERGED_NAME = 120
_T = TypeVar("_T")
_SiteT = TypeVar("_SiteT", bound=Site)


class Graph:
    """Ops in an order in which they can run. A graph is closed: it reads only its own tensors.

    `captures` are the inputs that stand for outer names. `updates` maps each by-reference input
    to its new value, which is also an output; in the main graph it maps variables to theirs.
    """

    def __init__(
        self, ir: Ir, id: str, origin: Origin | None = None, *, is_main: bool = False
    ) -> None:
        self.ir = ir
        self.id = id
        self.origin = origin or Origin(id)
        self.is_main = is_main
        self.prefix = self.scope.add_to("")
        self.tensors = TensorTable(self)
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []
        self.ops: list[Op] = []
        self.captures: set[Tensor] = set()
        self.updates: dict[Tensor, Tensor] = {}
        self._suffixes: dict[str, int] = {}

    @property
    def scope(self) -> Scope:
        return Scope() if self.is_main else Scope() / self.id

    @property
    def sites(self) -> list[Site]:
        return [op.site for op in self.ops if op.site]

    @property
    def results(self) -> list[Tensor]:
        """All that a run of the graph leaves behind: the outputs, then variables' new values."""
        return [*self.outputs, *self.updates.values()] if self.is_main else self.outputs

    def split_outputs(self, items: Iterable[_T]) -> tuple[list[_T], dict[Tensor, _T]]:
        """Takes an item for each output of a subgraph. Gives those of its plain results, and that
        of each by-reference input's new value; the two kinds may have been added in any order."""
        results, new_values = list(zip(self.outputs, items, strict=True)), {}
        for target, value in reversed(self.updates.items()):
            # Two updates may share an output, once transforms have merged their values.
            if places := [at for at, (output, _) in enumerate(results) if output is value]:
                new_values[target] = results.pop(places[-1])[1]
        return [item for _, item in results], dict(reversed(new_values.items()))

    def unique_id(self, name: str) -> str:
        """`name` in this graph's scope, with a suffix if that is taken."""
        id = stem = self.prefix + name
        while id in self.tensors:
            self._suffixes[stem] = suffix = self._suffixes.get(stem, 0) + 1
            id = f"{stem}'{suffix}"
        return id

    def name_tensor(self, tensor: Tensor, label: Label) -> None:
        """Its id follows the label. A name that the spec wrote takes the id from a derived one."""
        name = str(label)
        if tensor.id != (id := self.prefix + name):
            rival = self.tensors[id] if id in self.tensors else None
            if rival and rival.producer and rival.label and rival.label.is_derived:
                self.tensors.rename(rival, self.unique_id(name))
            self.tensors.rename(tensor, self.unique_id(name))
        tensor.label = label

    def name_ops(self, ops: Iterable[Op], node: Label) -> None:
        """Says which node those of the ops belong to that have none yet."""
        node = self.origin.local(node)
        for op in ops:
            if not op.node.path:
                op.node = node

    def add_input(self, name: str, info: TensorInfo, *, captured: bool = False) -> Tensor:
        return self._add_input(name, Label(name), info, captured)

    def add_input_like(
        self, other: Tensor, info: TensorInfo | None = None, *, captured: bool = False
    ) -> Tensor:
        """An input that stands for a tensor of another graph, and goes by its name."""
        return self._add_input(other.name, other.label, info or other.info, captured)

    def add_derived_input(self, prefix: str, other: Tensor) -> Tensor:
        """An input that is named after a tensor of its type, as `d.x` is after `x`."""
        label = other.label and Label(f"{prefix}{other.label}", is_derived=True)
        return self._add_input(prefix + other.name, label, other.info, False)

    def _add_input(
        self, name: str, label: Label | None, info: TensorInfo, captured: bool
    ) -> Tensor:
        kind = TensorKind.STREAM if self.is_main else TensorKind.ACTIVATION
        tensor = self.tensors.add(self.unique_id(name), kind, info)
        tensor.label = label
        self.inputs.append(tensor)
        if captured:
            self.captures.add(tensor)
        return tensor

    def add_output(self, tensor: Tensor, label: str | None = None) -> None:
        """`label` names an output of the main graph, and defaults to the tensor's id."""
        self._check_own(tensor)
        self.outputs.append(tensor)
        if self.is_main:
            self.ir.output_labels.append(label or tensor.id)

    def add_update(self, target: Tensor, value: Tensor) -> None:
        """Makes `value` the new value of a variable, or of an input that is then by reference."""
        self._check_own(target)
        self._check_own(value)
        if target in self.updates:
            raise IrError(f"{target} is updated twice")
        self.updates[target] = value
        if not self.is_main:
            self.outputs.append(value)

    def add_scalar(self, value: Number | Size, dtype: DType) -> Tensor:
        if isinstance(value, Size):
            return self.add_op(SIZE, value=value, dtype=dtype).output
        return self.add_literal(Data.of_numbers([value], TensorInfo(dtype)))

    def add_literal(self, data: Data) -> Tensor:
        """A constant with no name."""
        id = self.ir.fresh_tensor_id("constant", self)
        return self.tensors.add(id, TensorKind.CONSTANT, data.info, data)

    def add_op(self, op: OpDef | str, /, inputs: Sequence[Tensor | None] = (), **attrs: Any) -> Op:
        """Checks and adds any op but Call, Loop and If."""
        if isinstance(op, str):
            if op not in OPS:
                raise unknown_callable(op, OPS)
            op = OPS[op]
        if len(inputs) < len(op.operands) and not op.is_variadic:
            inputs = [*inputs, *[None] * (len(op.operands) - len(inputs))]
        if op.implied:
            attrs = self.ir.implied_attrs(op) | attrs
        canonical, infos = op.infer([tensor.info if tensor else None for tensor in inputs], attrs)
        return self.append_op(op, inputs, canonical, infos)

    def append_op(
        self,
        definition: OpDef,
        inputs: Sequence[Tensor | None],
        attrs: Attrs,
        infos: Sequence[TensorInfo],
    ) -> Op:
        """Adds an op whose attributes and types have been checked already."""
        for tensor in inputs:
            if tensor is not None and tensor.graph is not self:
                self._check_own(tensor)
        op = Op(self.ir.next_op_id(), definition, self, inputs, attrs)
        for tensor in inputs:
            if tensor is not None and not (tensor.consumers and tensor.consumers[-1] is op):
                tensor.consumers.append(op)
        self._add_results(op, definition.name, infos)
        self.ops.append(op)
        return op

    def _add_results(self, op: Op, stem: str, infos: Sequence[TensorInfo]) -> None:
        results = []
        for info in infos:
            id = self.ir.fresh_tensor_id(stem, self)
            results.append(result := self.tensors.add(id, TensorKind.ACTIVATION, info))
            result.producer, result.span = op, op.span
        op.outputs += tuple(results)

    def add_site(self, site: _SiteT) -> _SiteT:
        site.op = self.append_op(site.definition, site.inputs, {}, self._check_site(site))
        site.op.site = site
        return site

    def extend_site(self, site: _SiteT, graphs: Sequence[Graph]) -> _SiteT:
        """Puts a new op in a site's place, with graphs that give the same outputs and then more.
        It takes over the id and the tensors, so their readers go on as they are. For a graph that
        is being built, whose ops are in the order of their ids."""
        old, new = site.op, cast(_SiteT, site.rebuilt(graphs, site.inputs))
        further = self._check_site(new)[len(old.outputs) :]
        op = new.op = old.moved(old.placement)
        op.site = new
        self._add_results(op, "saved", further)
        for tensor in old.outputs:
            tensor.producer = op
        for ops in (self.ops, *(tensor.consumers for tensor in set(site.inputs))):
            ops[ops.index(old, bisect.bisect_left(ops, old.id, key=lambda each: each.id))] = op
        return new

    def _check_site(self, site: Site) -> list[TensorInfo]:
        for graph in site.called_graphs:
            if graph.ir is not self.ir or graph.is_main or graph is self:
                raise IrError(f"graph {self.id} cannot call graph {graph.id}")
        for tensor in site.inputs:
            self._check_own(tensor)
        return site.check()

    def call(self, callee: Graph, *inputs: Tensors, inputs_dict: ByInput = None) -> CallSite:
        return self.add_site(CallSite(callee, bind_inputs(callee, inputs, inputs_dict)))

    def loop(
        self,
        body: Graph,
        trips: Tensor | Dim | None = None,
        condition: Tensor | None = None,
        carried: Tensors = (),
        scanned: Tensors = (),
        fixed: Tensors = (),
        *,
        inputs_dict: ByInput = None,
        reverse: bool = False,
        length: Size | None = None,
        resized: tuple[Resized, ...] = (),
    ) -> LoopSite:
        """`inputs_dict` gives the fixed inputs that `fixed` leaves out. `trips` defaults to the
        length of the scans, or to no bound."""
        carries, scans = tuple(flatten_tensors(carried)), tuple(flatten_tensors(scanned))
        bound = bind_inputs(body, [carries, scans, fixed], inputs_dict, skip=BODY_OWN_INPUTS)
        if trips is None:
            trips = scans[0].info.shape[0] if scans and scans[0].info.shape else UNBOUNDED
        if not isinstance(trips, Tensor):
            trips = self.add_scalar(_check_trips(trips), DType.I64)
        condition = condition or self.add_scalar(True, DType.BOOL)
        rest = bound[len(carries) + len(scans) :]
        groups = carries, scans, rest
        return self.add_site(LoopSite(body, trips, condition, *groups, reverse, length, resized))

    def repeat(
        self, callee: Graph, times: Tensor | Dim, *inputs: Tensors, inputs_dict: ByInput = None
    ) -> LoopSite:
        """A Loop over one Call. The callee's results feed its first inputs, and the new value of
        a by-reference input feeds that input."""
        arguments = bind_inputs(callee, inputs, inputs_dict)
        # Checked before the wrapper is made, so that a mistake leaves nothing behind.
        self._check_site(CallSite(callee, arguments))
        if not isinstance(times, Tensor):
            _check_trips(times)
        result_count = len(callee.outputs) - len(callee.updates)
        if result_count > len(arguments):
            raise cannot_repeat(callee.id, result_count, len(arguments))
        outer = dict(zip(callee.inputs, arguments, strict=True))
        fed = [*callee.inputs[:result_count], *callee.updates]
        wrapper = self.ir.derive_graph(callee, Role.REPEAT)
        _, running = start_body(wrapper)
        wrapper.add_output(running)
        passed = {inner: wrapper.add_input_like(inner) for inner in fed}
        fixed = [inner for inner in callee.inputs if inner not in passed]
        for inner in fixed:
            passed[inner] = wrapper.add_input_like(inner, captured=inner in callee.captures)
        site = wrapper.call(callee, [passed[inner] for inner in callee.inputs])
        results, new_values = callee.split_outputs(site.outputs)
        wrapper.outputs += results
        for inner in callee.updates:
            wrapper.add_update(passed[inner], new_values[inner])
        carried = [outer[inner] for inner in fed]
        return self.loop(wrapper, times, carried=carried, fixed=[outer[inner] for inner in fixed])

    def conditional(
        self,
        condition: Tensor,
        then_branch: Graph,
        else_branch: Graph,
        then_inputs: Tensors = (),
        else_inputs: Tensors = (),
        then_inputs_dict: ByInput = None,
        else_inputs_dict: ByInput = None,
    ) -> IfSite:
        for_then = bind_inputs(then_branch, then_inputs, then_inputs_dict)
        for_else = bind_inputs(else_branch, else_inputs, else_inputs_dict)
        site = self.add_site(IfSite(condition, then_branch, else_branch, for_then, for_else))
        for result, one, other in zip(
            site.outputs, then_branch.outputs, else_branch.outputs, strict=True
        ):
            merged = f"{one.name}_or_{other.name}"
            if len(merged) <= _LONGEST_MERGED_NAME:
                self.tensors.rename(result, self.unique_id(merged))
                if one.label and other.label:
                    result.label = Label(f"{one.label}_or_{other.label}", is_derived=True)
        return site

    def _check_own(self, tensor: Tensor) -> None:
        if tensor.graph is not self:
            raise IrError(
                f"{tensor} is a tensor of another graph: {tensor.graph.id}, not {self.id}"
            )

    def __repr__(self) -> str:
        return f"Graph({self.id})"


def _check_trips(trips: Dim) -> Dim:
    if isinstance(trips, Size):
        if not granted(trips >= 0):
            raise negative_trips(trips)
        return trips
    if not 0 <= operator.index(trips) <= UNBOUNDED:
        raise negative_trips(trips)
    return int(trips)


def callees_first(*roots: Graph) -> list[Graph]:
    """The roots and every graph that they reach, each after all those that it calls."""
    finished: dict[Graph, bool] = {}
    order = []
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        graph, leaving = stack.pop()
        if leaving:
            finished[graph] = True
            order.append(graph)
        elif graph not in finished:
            finished[graph] = False
            stack.append((graph, True))
            callees = [callee for site in graph.sites for callee in site.called_graphs]
            stack += [(callee, False) for callee in reversed(callees)]
        elif not finished[graph]:
            raise IrError(f"graph {graph.id} calls itself")
    return order


def guards_by_graph(main: Graph) -> dict[Graph, list[Truth]]:
    """For each graph that is reached, what the branches on each way to it say of the sizes."""
    found: dict[Graph, dict[Truth, None]] = {main: {True: None}}
    for graph in reversed(callees_first(main)):
        for site in graph.sites:
            for branch, callee in enumerate(site.called_graphs):
                ways = (known & site.guard(branch) for known in found[graph])
                found.setdefault(callee, {}).update(dict.fromkeys(ways))
    return {graph: list(ways) for graph, ways in found.items()}
