"""Calls, loops and branches by PopART's rules."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

from graphc_runtime.backends.ipu.dialect.indexing import take, write_window
from graphc_runtime.backends.ipu.dialect.operators import DOMAIN, graphcore
from graphc_runtime.backends.ipu.dialect.placement import Sites
from graphc_runtime.backends.onnx.draft import Block, Value
from graphc_runtime.backends.onnx.nodes import Nodes, constant
from graphc_runtime.backends.onnx.profile import Profile
from graphc_runtime.backends.onnx.translation import DEEPEST_SUBGRAPH, Translator
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.sites import CallSite, IfSite, LoopInputs, LoopSite, Site
from graphc_schema.types import DType


class PopartTranslator(Translator):
    def __init__(self, profile: Profile, sites: Sites) -> None:
        super().__init__(profile)
        self._sites = sites
        self._weights: dict[Block, list[Value]] = {}
        self._if_numbers = count()

    def _site(self, nodes: Nodes, site: Site, operands: Sequence[Value]) -> Sequence[Value]:
        # In a pipeline, a callee must lie on its call's IPU, and a call has one stage.
        if isinstance(site, CallSite) and (
            len(self._sites.spread(site.op)) > 1
            or nodes.block.depth + self._sites.height(site.callee) >= DEEPEST_SUBGRAPH
        ):
            return self.graph(nodes.block, site.callee, operands)
        return super()._site(nodes, site, operands)

    def _call(self, nodes: Nodes, graph: Graph, arguments: Sequence[Value]) -> list[Value]:
        callee = self._function(nodes, graph)
        if callee not in self._weights:
            self._weights[callee] = _take_weights(callee, self._profile)
        dtypes = [value.dtype for value in callee.outputs]
        inputs = [*arguments, *self._weights[callee]]
        return nodes.add(f"{DOMAIN}.Call", inputs, dtypes, callee=callee, num_outputs=len(dtypes))

    def _subgraph(self, nodes: Nodes, graph: Graph, arguments: Sequence[Value]) -> list[Value]:
        """PopART takes what a branch reads and gives to lie on the IPU of its `If`. Nodes there
        make that true, and so have it insert the copies."""
        spread = self._sites.spread(nodes.op)
        if not isinstance(nodes.op.site, IfSite) or len({place.ipu for place in spread}) < 2:
            return self.graph(nodes.block, graph, arguments)
        inputs = [value if value.data else graphcore("Nop", nodes, value) for value in arguments]
        return [graphcore("Nop", nodes, value) for value in self.graph(nodes.block, graph, inputs)]

    def _conditional(self, nodes: Nodes, site: IfSite, operands: Sequence[Value]) -> list[Value]:
        """PopART tells `If`s apart by their types and not their branches, and would let one serve
        for another. What `__outline` holds is part of an op's identity."""
        results = super()._conditional(nodes, site, operands)
        node = nodes.block.nodes.pop()
        assert node.type == "If"
        identity = {"__outline": ["branches", str(next(self._if_numbers))]}
        nodes.block.nodes.append(node._replace(attrs={**node.attrs, **identity}))
        return results

    def _loop(self, nodes: Nodes, site: LoopSite, operands: Sequence[Value]) -> list[Value]:
        given, parts = site.group_inputs(operands), site.parts
        initial, length = list(given.carried), site.static_trips or 0
        if length <= 0:
            return [*initial, *(nodes.filled(0, stack.info) for stack in site.stacks)]
        may_exit = site.may_exit_early
        # PopART's own stacks hold garbage after an exit, and only grow forwards.
        has_buffers = may_exit or site.reverse
        held = [self._profile.held(stack.info.dtype) for stack in site.stacks]
        wide = [nodes.kernel_dtype("DynamicUpdate", dtype) for dtype in held]
        stacks = [s.info.with_dtype(dtype) for s, dtype in zip(site.stacks, wide, strict=True)]

        body = nodes.within(nodes.block.nested(site.body.id))
        # The counter has the type that ONNX demands of the bound, but 32 bits on the device.
        index = body.cast(body.block.add_input(parts.iteration.name, DType.I64), DType.I32)
        again = body.block.add_input("again", DType.BOOL)
        carried = tuple(
            body.block.add_input(tensor.name, value.dtype, tensor.info.shape)
            for tensor, value in zip(parts.carried, initial, strict=True)
        )
        row = body("Sub", length - 1, index) if site.reverse else index
        rows = tuple(take(body, scan, row) for scan in given.scanned)
        arguments = LoopInputs(index, again, carried, rows, given.fixed).flat()
        condition, *results = self._subgraph(body, site.body, arguments)
        shapes = [inner.info.shape for inner, _ in site.returns()]
        for at, stack in enumerate(stacks, len(carried)):
            results[at] = body.cast(results[at], stack.dtype)
            if has_buffers:
                buffer = body.block.add_input("stack", stack.dtype, stack.shape)
                item = body("Reshape", results[at], (1, *shapes[at]))
                results[at], shapes[at] = write_window(body, buffer, item, row, 0, 1), stack.shape
                initial.append(nodes.filled(0, stack))
        body.finish([condition if may_exit else again, *results], [(), *shapes])

        start = given.condition if may_exit else constant(True, DType.BOOL)
        dtypes = [value.dtype for value in results]
        finals = nodes.add("Loop", [constant(length), start, *initial], dtypes, body=body.block)
        pairs = list(zip(finals, site.outputs, strict=True))
        for value, tensor in pairs:
            value.shape = tensor.info.shape
        return [nodes.cast(value, tensor.info.dtype) for value, tensor in pairs]


def _take_weights(callee: Block, profile: Profile) -> list[Value]:
    """Gives a callee an input for each initializer that it reads, since it may capture nothing."""
    inputs: dict[Value, Value] = {}

    def passed(value: Value | None) -> Value | None:
        if not value or not value.data or profile.is_local(value.data.info):
            return value
        if value not in inputs:
            inputs[value] = callee.add_input(value.hint, value.dtype, value.data.info.shape)
        return inputs[value]

    # Another callee was given its own weights at its call.
    for block in (callee, *(inner for node in callee.nodes for inner in node.subgraphs())):
        block.nodes = [node._replace(inputs=list(map(passed, node.inputs))) for node in block.nodes]
    return list(inputs)
