"""A whole program as a model for PopART."""

from __future__ import annotations

from collections.abc import Mapping

from onnx import GraphProto

from graphc_runtime.backends.ipu.dialect.control import PopartTranslator
from graphc_runtime.backends.ipu.dialect.operators import DOMAIN
from graphc_runtime.backends.ipu.dialect.placement import Sites, place
from graphc_runtime.backends.ipu.dialect.profile import POPART
from graphc_runtime.backends.ipu.dialect.shielding import shield_constant_results
from graphc_runtime.backends.ipu.support import prepare_for_ipu
from graphc_runtime.backends.onnx.draft import Block, Value
from graphc_runtime.backends.onnx.model import Exported, result_labels
from graphc_runtime.backends.onnx.nodes import Nodes
from graphc_runtime.backends.onnx.translation import held_data
from graphc_runtime.backends.onnx.writer import Writer, namer
from graphc_runtime.transforms.dead_code import remove_dead_code
from graphc_schema.diagnostics.errors import InternalError, SpecError
from graphc_schema.diagnostics.runs.exporting import open_sizes_for_ipu
from graphc_schema.ir.module import Ir
from graphc_schema.ir.tensor import Data, StreamMode, Tensor, TensorKind
from graphc_schema.python_limits import collection_paused, deep_recursion
from graphc_schema.types import Size

# PopART separates scopes with a slash, has underscores in a row in the names that it reserves, and
# calls the copy of `x` on IPU 1 `x_c1`.
_UNUSABLE = r"(?:[^\w.]|_)+(?:c(?=\d+$))?"
_STREAM_MODES = {StreamMode.BROADCAST: "0", StreamMode.REPLICATE: "1"}


def export_for_popart(ir: Ir, *, initial_values: bool = True) -> Exported:
    """Raises `SpecError` with all that the IPU cannot run. The model takes the inputs and then the
    variables, and gives the outputs and then the updates, less those that have no elements. It
    aborts where the spec would stop. Without `initial_values`, all that it takes must be fed."""
    if names := [name for name in ir.sizes if isinstance(ir.sizes[name], Size)]:
        [(source, _), *_] = ir.sources_of(names[0])
        example = {name: ir.sizes.typical[name] for name in names}
        raise SpecError(open_sizes_for_ipu(example).at(source.span).diagnostics)
    device, checks = prepare_for_ipu(ir)
    # Of the status, only whether all checks have passed is of use to a model that stands alone.
    device = remove_dead_code(device, without=checks.status_labels[1:])
    return write_model(device, initial_values, aborts=bool(checks.status_labels))


def write_model(ir: Ir, initial_values: bool = False, aborts: bool = False) -> Exported:
    """Of a prepared program. A model that `aborts` does not give the first output, but stops if
    that is false."""
    with deep_recursion(), collection_paused():
        main, sites = Block(ir.name), Sites(ir)
        nodes, given = Nodes(main, None, POPART), [*ir.main.inputs, *ir.variables]
        streams = {
            tensor: main.add_input("", POPART.held(tensor.info.dtype), tensor.info.shape)
            for tensor in given
            if tensor.info.size
        }
        translator = PopartTranslator(POPART, sites)
        arguments = [streams.get(tensor) or nodes.filled(0, tensor.info) for tensor in given]
        results = translator.graph(main, ir.main, arguments)
        if translator.declined:
            raise InternalError(f"the check for the IPU missed: {translator.declined[0].message}")
        kept = [index for index, tensor in enumerate(ir.main.results) if tensor.info.size]
        failed = nodes("Not", results[kept.pop(0)]) if aborts else None
        nodes.finish([results[at] for at in kept], [ir.main.results[at].info.shape for at in kept])
        shield_constant_results(main)
        outputs = dict(zip(kept, main.outputs, strict=True))
        names = _names(ir, streams, outputs, failed)
        writer = Writer(POPART, names, _UNUSABLE)
        initial = _initial_values(ir, streams, names) if initial_values else {}
        writer.write_main(place(main, sites), initial)
    if failed:
        _abort_if(names[failed], writer.model.graph)
    writer.model.opset_import.add(domain=DOMAIN, version=1)
    for tensor, value in streams.items():
        key = f"__replicated_stream_mode/{names[value]}"
        writer.model.metadata_props.add(key=key, value=_STREAM_MODES[tensor.stream_mode])
    return Exported(writer.model, writer.weights)


def _names(
    ir: Ir, streams: Mapping[Tensor, Value], outputs: Mapping[int, Value], failed: Value | None
) -> dict[Value, str]:
    free, labels = namer(unusable=_UNUSABLE), result_labels(ir)
    names = {value: free.fresh(tensor.id) for tensor, value in streams.items()}
    names |= {value: free.fresh(labels[index]) for index, value in outputs.items()}
    return names | ({failed: free.fresh("failed")} if failed else {})


def _abort_if(condition: str, graph: GraphProto) -> None:
    """`Abort` has no result, and PopART keeps it for its side effect. It is placed as its input."""
    [maker] = (node for node in graph.node if condition in node.output)
    graph.node.add(op_type="Abort", domain=DOMAIN, input=[condition], attribute=maker.attribute)


def _initial_values(
    ir: Ir, streams: Mapping[Tensor, Value], names: Mapping[Value, str]
) -> dict[Value, Data]:
    """PopART makes no stream for an input that has an initializer. So only a variable that is
    never updated has one; any other value lies beside its input, where no node reads it."""
    initial = {}
    for tensor, value in streams.items():
        if tensor.stored:
            is_weight = tensor.kind is TensorKind.VARIABLE and tensor not in ir.main.updates
            holder = value if is_weight else Value(value.dtype, f"{names[value]}.initial")
            initial[holder] = held_data(tensor.stored, POPART)
    return initial
