"""What is particular to variables: initial values that differ by replica, and `target.remote`."""

from collections.abc import Mapping, Sequence

from graphc.compiler.lower.context import Context, Frame
from graphc.compiler.lower.state import IN_SOURCE
from graphc.compiler.lower.tensor_sources import VARIABLE, computed_source, evaluate_source
from graphc.compiler.report import Report
from graphc.compiler.static.initial_values import DependsOnSizes, DiffersByReplica, initial_rows
from graphc.compiler.static.values import Value, tensors_in, with_tensors
from graphc.compiler.tree import SourceData, ValueData
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.naming import unknown_member
from graphc_schema.diagnostics.specs.sizing import depends_on_sizes
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.tensor import Tensor


def evaluate_variable(cx: Context, source: SourceData) -> Value:
    """Constants that are to become variables."""
    try:
        return evaluate_source(cx, source, purpose=VARIABLE)
    except DiffersByReplica:
        assert isinstance(source, ValueData)
    build = cx.build
    draft = cx.moved(Frame(build, Graph(build.ir, "source"), IN_SOURCE, cx.frame.known))
    value = computed_source(draft, source, None)
    tensors = [tensor for _, tensor in tensors_in(value)]
    try:
        rows = initial_rows(tensors, build.statics.captured, build.statics.initial_budget)
    except DependsOnSizes as found:
        raise depends_on_sizes(VARIABLE.what, found.names, VARIABLE.fix) from None
    constants = [cx.frame.constant(data) for data in rows]
    for constant, tensor in zip(constants, tensors, strict=True):
        constant.info = tensor.info
    return with_tensors(value, iter(constants))


def remote_variables(ir: Ir, names: Mapping[str, Span], report: Report) -> Sequence[Tensor]:
    """A name stands for a variable, or for all those of a record."""
    covering = {variable: _prefixes(variable.id) for variable in ir.variables}
    known = sorted(set().union(*covering.values()))
    for name, span in names.items():
        if name not in known:
            report.add(unknown_member(name, "variable", "the spec", known).at(span))
    return [variable for variable, own in covering.items() if not own.isdisjoint(names)]


def _prefixes(name: str) -> set[str]:
    return {name.rsplit(".", cut)[0] for cut in range(name.count(".") + 1)}
