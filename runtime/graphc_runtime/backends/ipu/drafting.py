"""The nodes of a prepared program: for a model that stands alone, and for a session's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from graphc_runtime.backends.ipu.dialect.control import PopartTranslator
from graphc_runtime.backends.ipu.dialect.pipelining import Kept, NoPipeline, stages_of
from graphc_runtime.backends.ipu.dialect.placement import Sites, ipus_of, settled, values_read
from graphc_runtime.backends.ipu.dialect.profile import POPART
from graphc_runtime.backends.ipu.dialect.shielding import shield_constant_results
from graphc_runtime.backends.ipu.dialect.variables import Placed, with_weights, writing
from graphc_runtime.backends.ipu.dtypes import weight_dtype
from graphc_runtime.backends.ipu.transforms.streaming import Batches
from graphc_runtime.backends.onnx.draft import Block, Node, Value
from graphc_runtime.backends.onnx.nodes import Nodes, constant
from graphc_runtime.transforms.ipu_copies import Homes
from graphc_schema.diagnostics.errors import InternalError
from graphc_schema.diagnostics.wording import counted
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Placement
from graphc_schema.ir.tensor import Tensor
from graphc_schema.types import DType


class Translated(NamedTuple):
    """`given` are the values of the inputs and the variables that have elements."""

    nodes: Nodes
    sites: Sites
    given: Mapping[Tensor, Value]
    results: Sequence[Value]


def translate(ir: Ir) -> Translated:
    main, sites = Block(ir.name), Sites(ir)
    nodes, tensors = Nodes(main, None, POPART), [*ir.main.inputs, *ir.variables]
    given = {
        tensor: main.add_input("", POPART.held(tensor.info.dtype), tensor.info.shape)
        for tensor in tensors
        if tensor.info.size
    }
    translator = PopartTranslator(POPART, sites)
    arguments = [given.get(tensor) or nodes.filled(0, tensor.info) for tensor in tensors]
    results = translator.graph(main, ir.main, arguments)
    if translator.declined:
        raise InternalError(f"the check for the IPU missed: {translator.declined[0].message}")
    return Translated(nodes, sites, given, results)


class Resident(NamedTuple):
    """A main graph whose variables are weights, and whose outputs are those that have elements."""

    main: Block
    streams: Mapping[Tensor, Value]
    weights: Mapping[Tensor, Value]
    stages: int
    why_no_pipeline: str


def draft_resident(ir: Ir, batches: Batches) -> Resident:
    nodes, sites, given, results = translate(ir)
    main, homes = nodes.block, _homes(ir)
    outputs = [
        (v, t.info.shape) for t, v in zip(ir.main.outputs, results, strict=False) if t.info.size
    ]
    # PopART demands an anchor.
    nodes.finish(*zip(*outputs or [(constant(0, DType.I32), ())], strict=True))
    shield_constant_results(main)
    steps, ipus = list(main.nodes), ipus_of(main.nodes, sites)
    new_values = dict(zip(ir.main.updates, results[len(ir.main.outputs) :], strict=True))
    variables: dict[Value, Kept] = {}
    for tensor in (tensor for tensor in ir.variables if tensor in given):
        writer = len(steps) if tensor in new_values else None
        is_carried = tensor.id not in batches.late
        variables[given[tensor]] = Kept(str(tensor.label), homes[tensor], writer, is_carried)
        if tensor in new_values:
            steps.append(writing(new_values[tensor]))
            ipus.append(homes[tensor])
    placements, obstacle = [Placement(ipu) for ipu in ipus], ""
    if batches.has_stages:
        try:
            _check_for_pipeline(ir, steps, sites, {given.get(t) for t in ir.main.inputs})
            placements = _within(batches.trips, stages_of(steps, ipus, variables))
        except NoPipeline as reason:
            obstacle = str(reason)
    streams = {tensor: given[tensor] for tensor in ir.main.inputs if tensor in given}
    weights = {
        tensor: Value(weight_dtype(value.dtype), "", ir.replicated(tensor.info).shape)
        for tensor, value in given.items()
        if value in variables
    }
    placed = list(map(Placed, steps, placements))
    writers = {v: placed[kept.writer] for v, kept in variables.items() if kept.writer is not None}
    placed = with_weights(placed, {given[t]: value for t, value in weights.items()}, writers)
    main = replace(
        main, inputs=[*streams.values(), *weights.values()], nodes=[n for n, _ in placed]
    )
    main = settled(main, [placement for _, placement in placed], sites)
    return Resident(main, streams, weights, _count(placements), obstacle)


def _homes(ir: Ir) -> dict[Tensor, int]:
    """A variable that is only written lies where its value is made."""
    homes, updates = Homes(ir), ir.main.updates
    return {t: homes[t if t.consumers else updates.get(t, t)] for t in ir.variables}


def _check_for_pipeline(
    ir: Ir, nodes: Sequence[Node], sites: Sites, streams: set[Value | None]
) -> None:
    if ir.target.remote:
        raise NoPipeline("the program has remote variables")
    if not any(streams.intersection(values_read(node)) for node in nodes):
        raise NoPipeline("it reads nothing from the host")
    for op in (node.origin for node in nodes if node.blocks):
        if op and len({place.ipu for place in sites.spread(op)}) > 1:
            raise NoPipeline(f"the `{op.definition.name}` at {op.span} spans several IPUs")


def _count(placements: Sequence[Placement]) -> int:
    return len({placement.pipeline_stage for placement in placements})


def _within(trips: int, placements: list[Placement]) -> list[Placement]:
    if (stages := _count(placements)) > trips:
        raise NoPipeline(f"its {counted(trips, 'trip')} cannot fill {stages} stages")
    return placements
