"""The walk over an IR's graphs that drafts their ONNX nodes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import cast

from graphc_runtime.backends.onnx.draft import Block, Value
from graphc_runtime.backends.onnx.loops import write_loop
from graphc_runtime.backends.onnx.nodes import Integers, Nodes, Undecided, constant
from graphc_runtime.backends.onnx.profile import Calls, Declined, Profile
from graphc_runtime.backends.onnx.sizes.found import FoundValues
from graphc_runtime.backends.onnx.sizes.values import SizeValues
from graphc_runtime.transforms.fallbacks import replacement
from graphc_schema.composites import EXPANSIONS, expansion
from graphc_schema.composites.fallbacks import FALLBACKS
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.exporting import cannot_export
from graphc_schema.ir.findings import Findings, first_findings
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.places import found_at
from graphc_schema.ir.sites import CallSite, IfSite, LoopSite, Site
from graphc_schema.ir.tensor import Data, Tensor
from graphc_schema.ops.finding import FIND
from graphc_schema.types import Shape, Size
from graphc_schema.types.sizes import Condition

# Protobuf reads no more than 31 levels of subgraphs. In a function the count starts again.
DEEPEST_SUBGRAPH = 24


class Translator:
    """`declined` gathers the ops that could not be written. A consumer with rules of its own for
    calls, loops and branches has a subclass."""

    def __init__(self, profile: Profile, integers: Integers = constant) -> None:
        self._profile, self._integers = profile, integers
        self._functions: dict[Graph, Block] = {}
        self._constants: dict[Data, Value] = {}
        self._findings = Findings()
        self.found: list[FoundValues] = []
        self.declined: list[Diagnostic] = []

    def graph(self, block: Block, graph: Graph, given: Iterable[Value]) -> list[Value]:
        """Adds a graph's ops to a block. `given` are its inputs, and then any variables."""
        variables = graph.ir.variables if graph.is_main else []
        values = dict(zip([*graph.inputs, *variables], given, strict=True))

        def read(tensor: Tensor) -> Value:
            return values[tensor] if tensor in values else self._constant(tensor)

        for op in graph.ops:
            operands = [read(tensor) if tensor else None for tensor in op.inputs]
            results = self._decided(Nodes(block, op, self._profile, self._integers), operands)
            for tensor, value in zip(op.outputs, results, strict=True):
                values[tensor] = value
                if value.made_in and value not in operands and (hint := str(tensor.label or "")):
                    value.hint = hint
                # ONNX's own inference loses a dimension that is computed.
                if value.made_in and op.is_sized:
                    value.shape = tensor.info.shape
        return [read(tensor) for tensor in graph.results]

    def _constant(self, tensor: Tensor) -> Value:
        data = tensor.require_data()
        if data not in self._constants:
            held = held_data(data, self._profile)
            self._constants[data] = Value(
                held.info.dtype, str(tensor.label or ""), held.info.shape, held
            )
        return self._constants[data]

    def _decided(self, nodes: Nodes, operands: Sequence[Value | None]) -> Sequence[Value]:
        count = len(nodes.block.nodes)
        try:
            return self._op(nodes, operands)
        except Undecided as question:
            del nodes.block.nodes[count:]
            return self._both_ways(nodes, question.condition, operands)
        except Fault as fault:
            # A size is past a limit.
            raise SpecError(found_at(fault, nodes.op).diagnostics) from None

    def _both_ways(
        self, nodes: Nodes, condition: Condition, operands: Sequence[Value | None]
    ) -> Sequence[Value]:
        """An `If` whose branches each have the op, and know the answer."""
        op, branches = nodes.op, []
        for fact in condition, ~condition:
            inner = nodes.within(nodes.block.nested(op.definition.name, fact))
            branches.append(inner.finish(self._decided(inner, operands), _shapes(op.outputs)))
        return _if(nodes, nodes("GreaterOrEqual", nodes.integers(condition.margin), 0), *branches)

    def _op(self, nodes: Nodes, operands: Sequence[Value | None]) -> Sequence[Value]:
        op = nodes.op
        infos = [tensor.info for tensor in op.outputs]
        if op.site:
            return self._site(nodes, op.site, list(filter(None, operands)))
        if op.definition is FIND:
            self._find(nodes, {op.attrs["size"]: cast(Value, operands[0])})
            return []
        if infos and not any(info.size for info in infos):
            return [nodes.filled(0, info) for info in infos]
        reason = self._profile.declined.get(op.definition, "the exporter has no rule for it")
        if emitter := self._profile.emitters.get(op.definition):
            count = len(nodes.block.nodes)
            try:
                results = emitter(nodes, *operands, **op.attrs)
            except Declined as refusal:
                del nodes.block.nodes[count:]
                reason = str(refusal)
            else:
                pairs = zip(
                    [results] if isinstance(results, Value) else results, infos, strict=True
                )
                return [nodes.cast(value, info.dtype) for value, info in pairs]
        if op.definition in EXPANSIONS:
            return self.graph(nodes.block, expansion(op), filter(None, operands))
        if op.definition in FALLBACKS:
            return self.graph(nodes.block, replacement(op), filter(None, operands))
        fault = found_at(cannot_export(f"`{op.definition.name}`", reason), op)
        if fault.diagnostic not in self.declined:
            self.declined.append(fault.diagnostic)
        return [nodes.filled(0, info) for info in infos]

    def _find(self, nodes: Nodes, values: Mapping[Size, Value]) -> Nodes:
        """Gives nodes that know the sizes, as those of all later ops do."""
        if values:
            scalars = {str(size): value for size, value in values.items()}
            self.found.append(FoundValues(cast(SizeValues, nodes.integers), nodes, scalars))
            self._integers = self.found[-1]
        return Nodes(nodes.block, nodes.origin, self._profile, self._integers)

    def _site(self, nodes: Nodes, site: Site, operands: Sequence[Value]) -> Sequence[Value]:
        match site:
            case CallSite() if self._is_inlined(site):
                return self.graph(nodes.block, site.callee, operands)
            case CallSite():
                results = self._call(nodes, site.callee, operands)
            case IfSite():
                results = self._conditional(nodes, site, operands)
            case LoopSite():
                results = self._loop(nodes, site, operands)
        # ONNX's own inference forgets the shapes of a loop's carries.
        for value, tensor in zip(results, site.outputs, strict=True):
            value.shape = tensor.info.shape
        return results

    def _is_inlined(self, site: CallSite) -> bool:
        """A function could not read the sizes that are found around it."""
        return self._profile.calls is Calls.INLINED or self._findings.involve(site.op)

    def _loop(self, nodes: Nodes, site: LoopSite, operands: Sequence[Value]) -> list[Value]:
        before = self._integers
        results, found = write_loop(nodes, site, operands, self._subgraph, self._find)
        self._integers = before
        self._find(nodes, found)
        return results

    def _subgraph(self, nodes: Nodes, graph: Graph, arguments: Sequence[Value]) -> list[Value]:
        is_closed = not (graph.ir.sizes.found and first_findings(graph.ir.graphs))
        if nodes.block.depth >= DEEPEST_SUBGRAPH and is_closed:
            return self._call(nodes, graph, arguments)
        return self.graph(nodes.block, graph, arguments)

    def _call(self, nodes: Nodes, graph: Graph, arguments: Sequence[Value]) -> list[Value]:
        body = self._function(nodes, graph)
        return nodes.add(body, arguments, [value.dtype for value in body.outputs])

    def _function(self, nodes: Nodes, graph: Graph) -> Block:
        if graph not in self._functions:
            body = Block(str(graph.origin.forward))
            for tensor in graph.inputs:
                dtype = self._profile.held(tensor.info.dtype)
                body.add_input(str(tensor.label or ""), dtype, tensor.info.shape)
            inner = nodes.within(body)
            results = self._function_body(inner, graph)
            self._functions[graph] = inner.finish(results, _shapes(graph.outputs))
        return self._functions[graph]

    def _function_body(self, nodes: Nodes, graph: Graph) -> list[Value]:
        return self.graph(nodes.block, graph, nodes.block.inputs)

    def _conditional(self, nodes: Nodes, site: IfSite, operands: Sequence[Value]) -> list[Value]:
        condition, *arguments = site.group_inputs(operands)
        branches, before, sizes = [], self._integers, site.op.graph.ir.sizes
        found = [cast(Size, sizes[name]) for name in sorted(self._findings.found_by(site.op))]
        for branch, graph in enumerate(site.called_graphs):
            inner = nodes.within(nodes.block.nested(graph.id, site.guard(branch)))
            results = self._subgraph(inner, graph, arguments[branch])
            results += map(self._integers, found)
            branches.append(inner.finish(results, [*_shapes(graph.outputs), *[()] * len(found)]))
            self._integers = before
        results = _if(nodes, nodes.reshape(condition, site.condition.info.shape, ()), *branches)
        self._find(nodes, dict(zip(found, results[len(site.outputs) :], strict=True)))
        return results[: len(site.outputs)]


def _if(nodes: Nodes, condition: Value, then: Block, otherwise: Block) -> list[Value]:
    dtypes = [value.dtype for value in then.outputs]
    return nodes.add("If", [condition], dtypes, then_branch=then, else_branch=otherwise)


def held_data(data: Data, profile: Profile) -> Data:
    info = data.info.with_dtype(profile.held(data.info.dtype))
    return data if info is data.info else Data(info, lambda: data.array.astype(info.dtype.numpy))


def _shapes(tensors: Iterable[Tensor]) -> list[Shape]:
    return [tensor.info.shape for tensor in tensors]
