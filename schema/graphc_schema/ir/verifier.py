"""Checks the invariants that passes and back ends rely on."""

from collections.abc import Sequence

from graphc_schema.diagnostics.errors import IrError
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ir.findings import Findings
from graphc_schema.ir.graph import Graph, callees_first, guards_by_graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Tensor, TensorKind, may_be_default
from graphc_schema.types import Size, TensorInfo
from graphc_schema.types.sizes import sizes_in
from graphc_schema.types.sizes.proofs import granted, proving


def verify(ir: Ir) -> None:
    """Raises `IrError` at the first broken invariant."""
    if not set(callees_first(*ir.graphs)) <= set(ir.graphs):
        raise IrError("a site calls a graph that is not in the program")
    if not len(set(ir.output_labels)) == len(ir.output_labels) == len(ir.main.outputs):
        raise IrError("each output of the main graph needs a label of its own")
    if ir.target.replicas < 1:
        raise IrError("a program needs at least one replica")
    op_ids = [op.id for graph in ir.graphs for op in graph.ops]
    if len(set(op_ids)) < len(op_ids):
        raise IrError("two ops have one id")
    for name in ir.sizes:
        if isinstance(ir.sizes[name], Size) and not ir.sources_of(name):
            raise IrError(f"the size {name} is no dimension of an input")
    for name in set(ir.target.remote).difference(variable.id for variable in ir.variables):
        raise IrError(f"{name} is to be remote, and is no variable")
    if early := sorted(Findings().given_to(ir.main)):
        raise IrError(f"the size {early[0]} is read where it has not been found")
    guards = guards_by_graph(ir.main) if ir.sizes else {}
    for graph in ir.graphs:
        try:
            _check_definitions(graph)
            _check_updates(graph)
            for known in guards.get(graph, ()):
                # Transforms rearrange what was proved into formulas that may be too hard.
                with proving(known, needs_witness=True):
                    _check_sizes(graph)
        except IrError as error:
            raise IrError(f"in graph {graph.id}: {error}") from None


def _check_sizes(graph: Graph) -> None:
    for tensor in graph.tensors.values():
        if not all(granted(dim >= 0) for dim in tensor.info.shape):
            raise IrError(f"{tensor} is {tensor.info}, which is negative for some sizes")
    for op in graph.ops:
        if op.is_sized:
            _check_types(op)


def _check_definitions(graph: Graph) -> None:
    defined: set[Tensor] = set()

    def define(tensor: Tensor, producer: Op | None) -> None:
        if tensor in defined:
            raise IrError(f"{tensor} is defined twice")
        if tensor.id not in graph.tensors or graph.tensors[tensor.id] is not tensor:
            raise IrError(f"{tensor} is not in the tensor table")
        if tensor.producer is not producer:
            raise IrError(f"{tensor} names the wrong producer")
        if producer and (tensor.kind is not TensorKind.ACTIVATION or tensor.has_data):
            raise IrError(f"{tensor} is produced by an op, so it is an activation without data")
        defined.add(tensor)

    def use(tensor: Tensor) -> None:
        if tensor.graph is not graph:
            raise IrError(f"{tensor} is a tensor of another graph")
        if tensor not in defined:
            raise IrError(f"{tensor} is used before it is defined")

    input_kind = TensorKind.STREAM if graph.is_main else TensorKind.ACTIVATION
    for tensor in graph.inputs:
        define(tensor, None)
        if tensor.kind is not input_kind:
            raise IrError(f"the input {tensor} must be of the kind {input_kind.value}")
    for tensor in graph.tensors.values():
        _check_data(tensor)
        if tensor.kind in (TensorKind.CONSTANT, TensorKind.VARIABLE):
            define(tensor, None)
    for op in graph.ops:
        for tensor in op.operands:
            use(tensor)
        _check_types(op)
        for tensor in op.outputs:
            define(tensor, op)
    for tensor in graph.results:
        use(tensor)
    edges = {(tensor, op) for op in graph.ops for tensor in op.operands}
    listed = {(tensor, op) for tensor in graph.tensors.values() for op in tensor.consumers}
    for tensor, op in sorted(edges ^ listed, key=lambda edge: (edge[1].id, edge[0].id)):
        raise IrError(f"{tensor} and {op} disagree on whether one consumes the other")


def _check_data(tensor: Tensor) -> None:
    if tensor.kind in (TensorKind.VARIABLE, TensorKind.STREAM) and not tensor.graph.is_main:
        raise IrError(f"{tensor} is a {tensor.kind.value} outside the main graph")
    if not tensor.info.is_fixed:
        _check_own_sizes(tensor.info.shape, tensor.ir)
    if tensor.kind in (TensorKind.CONSTANT, TensorKind.VARIABLE) or tensor.has_data:
        found = tensor.require_data().info
        is_default = tensor.kind is TensorKind.STREAM
        own = tensor.ir.replicated(tensor.info) if tensor.starts_by_replica else tensor.info
        if not (may_be_default(found, own) if is_default else found == own):
            raise IrError(f"{tensor} is {tensor.info}, but its data is {found}")


def _check_own_sizes(value: object, ir: Ir) -> None:
    for size in sizes_in(value):
        if size.sizes is not ir.sizes:
            raise IrError(f"{size} is made of the sizes of another program")


def _check_types(op: Op) -> None:
    infos: Sequence[TensorInfo]
    try:
        if op.site:
            if op.inputs != op.site.inputs:
                raise IrError(f"the inputs of {op} are not those of its site")
            infos = op.site.check()
        else:
            _check_own_sizes(op.attrs, op.graph.ir)
            attrs, infos = op.definition.infer(op.input_infos, op.attrs)
            if attrs != op.attrs:
                raise IrError(f"the attributes of {op} are not in canonical form")
            if not op.graph.ir.implied_attrs(op.definition).items() <= attrs.items():
                raise IrError(f"the attributes of {op} disagree with the program's target")
    except Fault as fault:
        raise IrError(f"{op}: {fault.diagnostic.message}") from None
    if list(infos) != [tensor.info for tensor in op.outputs]:
        raise IrError(f"the outputs of {op} must be {', '.join(map(str, infos)) or 'none'}")


def _check_updates(graph: Graph) -> None:
    targets = set(graph.ir.variables if graph.is_main else graph.inputs)
    outputs = set(graph.results)
    for target, value in graph.updates.items():
        if target not in targets:
            raise IrError(f"{target} is updated, but is no variable or by-reference input")
        if value not in outputs:
            raise IrError(f"the new value of {target} is no output")
        if value.info != target.info:
            raise IrError(f"{target} is {target.info}, but its new value is {value.info}")
