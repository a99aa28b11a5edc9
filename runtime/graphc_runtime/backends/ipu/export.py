"""A whole program as a model for PopART."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from onnx import GraphProto

from graphc_runtime.backends.ipu.dialect.operators import DOMAIN
from graphc_runtime.backends.ipu.dialect.placement import place
from graphc_runtime.backends.ipu.dialect.profile import POPART
from graphc_runtime.backends.ipu.dialect.shielding import shield_constant_results
from graphc_runtime.backends.ipu.drafting import draft_resident, translate
from graphc_runtime.backends.ipu.support import Prepared, prepare_for_ipu
from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.model import Exported, result_labels
from graphc_runtime.backends.onnx.translation import held_data
from graphc_runtime.backends.onnx.writer import Writer, namer
from graphc_runtime.transforms.dead_code import remove_dead_code
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.runs.exporting import open_sizes_for_ipu
from graphc_schema.ir.module import Ir
from graphc_schema.ir.tensor import Data, StreamMode, Tensor, TensorKind
from graphc_schema.python_limits import collection_paused, deep_recursion
from graphc_schema.types import Size, TensorInfo

# PopART separates scopes with a slash, has underscores in a row in the names that it reserves, and
# calls the copy of `x` on IPU 1 `x_c1`.
_UNUSABLE = r"(?:[^\w.]|_)+(?:c(?=\d+$))?"
_STREAM_MODES = {StreamMode.BROADCAST: "0", StreamMode.REPLICATE: "1"}
_NO_REPLICAS_SHARE = "3"


def export_for_popart(ir: Ir, *, initial_values: bool = True) -> Exported:
    """Raises `SpecError` with all that the IPU cannot run. The model takes the inputs and then the
    variables, and gives the outputs and then the updates, less those that have no elements. It
    aborts where the spec would stop. Without `initial_values`, all that it takes must be fed."""
    if names := [name for name in ir.sizes if isinstance(ir.sizes[name], Size)]:
        [(source, _), *_] = ir.sources_of(names[0])
        example = {name: ir.sizes.typical[name] for name in names}
        raise SpecError(open_sizes_for_ipu(example).at(source.span).diagnostics)
    device, checks, _ = prepare_for_ipu(ir)
    # Of the status, only whether all checks have passed is of use to a model that stands alone.
    device = remove_dead_code(device, without=checks.status_labels[1:])
    return _write_alone(device, initial_values, aborts=bool(checks.status_labels))


def _write_alone(ir: Ir, initial_values: bool, aborts: bool) -> Exported:
    """A model that `aborts` does not give the first output, but stops if that is false."""
    with deep_recursion(), collection_paused():
        nodes, sites, streams, results = translate(ir)
        main, labels = nodes.block, result_labels(ir)
        kept = [index for index, tensor in enumerate(ir.main.results) if tensor.info.size]
        failed = {nodes("Not", results[kept.pop(0)]): "failed"} if aborts else {}
        nodes.finish([results[at] for at in kept], [ir.main.results[at].info.shape for at in kept])
        shield_constant_results(main)
        outputs = {value: labels[at] for at, value in zip(kept, main.outputs, strict=True)}
        names = _names(streams, outputs | failed)
        writer = Writer(POPART, names, _UNUSABLE)
        initial = _initial_values(ir, streams, names) if initial_values else {}
        writer.write_main(place(main, sites), initial)
    for value in failed:
        _abort_if(names[value], writer.model.graph)
    return _finished(writer, streams, names)


class SessionModel(NamedTuple):
    """`names` are those of its inputs and variables, by their ids. `anchors` says for each output
    whether every batch sends it."""

    exported: Exported
    names: Mapping[str, str]
    anchors: Mapping[str, bool]
    is_pipelined: bool


def write_for_session(prepared: Prepared) -> SessionModel:
    """The variables are weights, of which each replica has its own. The session writes its values
    over them, so one engine serves for any."""
    ir, checks, batches = prepared
    with deep_recursion(), collection_paused():
        main, streams, weights, stages, _ = draft_resident(ir, batches)
        labels = [label for label, info in ir.outputs.items() if info.size] or ["done"]
        outputs, given = dict(zip(main.outputs, labels, strict=True)), {**streams, **weights}
        names = _names(given, outputs)
        writer = Writer(POPART, names, _UNUSABLE)
        initial = {v: _filled(v, t.id == batches.all_passed) for t, v in weights.items()}
        writer.write_main(main, initial)
    for value in weights.values() if ir.target.replicas > 1 else ():
        key = f"__comm_group_type/{names[value]}"
        writer.model.metadata_props.add(key=key, value=_NO_REPLICAS_SHARE)
    streamed = {*checks.status_labels, *batches.stacked}
    return SessionModel(
        _finished(writer, streams, names),
        {tensor.id: names[value] for tensor, value in given.items()},
        {names[value]: label in streamed for value, label in outputs.items()},
        is_pipelined=stages > 1,
    )


def _filled(weight: Value, number: int) -> Data:
    info = TensorInfo(weight.dtype, weight.shape or ())
    return Data(info, lambda: np.broadcast_to(info.dtype.numpy.type(number), info.fixed_shape))


def _finished(
    writer: Writer, streams: Mapping[Tensor, Value], names: Mapping[Value, str]
) -> Exported:
    writer.model.opset_import.add(domain=DOMAIN, version=1)
    for tensor, value in streams.items():
        key = f"__replicated_stream_mode/{names[value]}"
        writer.model.metadata_props.add(key=key, value=_STREAM_MODES[tensor.stream_mode])
    return Exported(writer.model, writer.weights)


def _names(given: Mapping[Tensor, Value], others: Mapping[Value, str]) -> dict[Value, str]:
    free = namer(unusable=_UNUSABLE)
    wanted = {value: tensor.id for tensor, value in given.items()} | dict(others)
    return {value: free.fresh(name) for value, name in wanted.items()}


def _abort_if(condition: str, graph: GraphProto) -> None:
    """`Abort` has no result, and PopART keeps it for its side effect. It is placed as its input."""
    [maker] = (node for node in graph.node if condition in node.output)
    graph.node.add(op_type="Abort", domain=DOMAIN, input=[condition], attribute=maker.attribute)


def _initial_values(
    ir: Ir, streams: Mapping[Tensor, Value], names: Mapping[Value, str]
) -> dict[Value, Data]:
    """PopART makes no stream for an input that has an initializer. So only a variable that is
    never updated, and is the same in all replicas, has one. Any other value lies beside its input,
    where no node reads it."""
    initial = {}
    for tensor, value in streams.items():
        if tensor.stored:
            is_weight = tensor.kind is TensorKind.VARIABLE and tensor not in ir.main.updates
            is_weight = is_weight and not tensor.starts_by_replica
            holder = value if is_weight else Value(value.dtype, f"{names[value]}.initial")
            initial[holder] = held_data(tensor.stored, POPART)
    return initial
