"""The second phase: types a resolved spec for one set of params, and builds its IR."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from graphc.compiler.checks.certain_failures import report_certain_failures
from graphc.compiler.checks.placement_order import report_placement_order
from graphc.compiler.lower import definitions
from graphc.compiler.lower.calls import tested
from graphc.compiler.lower.calls.arguments import sizing_params
from graphc.compiler.lower.coercion import to_tensors
from graphc.compiler.lower.context import Build, Context, Evaluator
from graphc.compiler.lower.control import branches, loops, repeats
from graphc.compiler.lower.expressions import indexing
from graphc.compiler.lower.expressions import operators as expressions
from graphc.compiler.lower.external_names import apply_external_names
from graphc.compiler.lower.observations import Observations
from graphc.compiler.lower.outline import Outliner
from graphc.compiler.lower.state import apply_updates
from graphc.compiler.lower.variables import remote_variables
from graphc.compiler.report import Report
from graphc.compiler.static.growth import LimitReached
from graphc.compiler.static.replicas import check_same_for_replicas
from graphc.compiler.static.values import Value, tensors_in
from graphc.compiler.tree import (
    Definition,
    Entry,
    GraphTree,
    IfTree,
    InlineTree,
    Kind,
    LoopTree,
    Qualified,
    Repetition,
    SpecFile,
    StandIn,
    SwitchTree,
    TestedCall,
)
from graphc.sources.files import Files
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.specs.limits import PROOF_WORK, nested_too_deeply, proof_too_long
from graphc_schema.diagnostics.specs.sizing import not_ruled_out, size_without_input, witness_in
from graphc_schema.diagnostics.specs.typing_rules import wrong_value
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.python_limits import deep_recursion
from graphc_schema.spec.expressions.syntax import (
    AtUpdate,
    Binary,
    Broken,
    Call,
    Conditional,
    Constant,
    GraphName,
    ListOf,
    Name,
    Select,
    Subscript,
    Unary,
)
from graphc_schema.types import DType, Size
from graphc_schema.types.sizes import Sizes

if TYPE_CHECKING:
    from graphc.transforms.state import Transforms

_MOST_CONFIRMED = 8

EVALUATORS: dict[type, Evaluator] = {
    Constant: lambda cx, constant: constant.value,
    Name: expressions.evaluate_name,
    ListOf: expressions.evaluate_list,
    Select: expressions.evaluate_select,
    Unary: expressions.evaluate_unary,
    Binary: expressions.evaluate_binary,
    Call: expressions.evaluate_call,
    GraphName: expressions.evaluate_graph_name,
    Broken: expressions.evaluate_broken,
    Subscript: indexing.evaluate_subscript,
    AtUpdate: indexing.evaluate_at_update,
    Conditional: branches.evaluate_choice,
    IfTree: branches.evaluate_choice,
    SwitchTree: branches.evaluate_choice,
    InlineTree: branches.evaluate_inline,
    Repetition: repeats.evaluate_repetition,
    LoopTree: loops.evaluate_loop,
    Qualified: definitions.evaluate_qualified,
    StandIn: tested.evaluate_stand_in,
    TestedCall: tested.evaluate_tested_call,
}


def main_context(
    file: SpecFile, params: Mapping[str, Any], files: Files, report: Report
) -> Context:
    """The main graph's scope, with nothing built in it but the params that the caller has set."""
    return _context(file, params, files, report, _open_sizes(file, params, files))


def _open_sizes(file: SpecFile, params: Mapping[str, Any], files: Files) -> Sizes:
    """Their bounds and premises are found first, so that every node knows all of them. Any mistake
    on the way is for the build itself to report."""

    def built(sizes: Sizes, needed: Sequence[Definition]) -> Build:
        cx = _context(file, params, files, Report(), sizes)
        with lowering(cx):
            cx.define_needed(needed)
        return cx.build

    if not (declared := [size for size in file.main.sizes if size.name not in params]):
        return Sizes()
    sizes = Sizes(built(Sizes(), declared).bounds)
    assertions = [d for d in file.main.body.definitions if d.kind is Kind.ASSERTION]
    # One assertion may read a node that only another makes valid.
    while assertions and (premises := built(sizes, assertions).premises):
        sizes = Sizes(sizes.bounds, [*sizes.premises, *premises])
    # Those builds may have found sizes of their own.
    return Sizes(sizes.bounds, sizes.premises)


def _context(
    file: SpecFile, params: Mapping[str, Any], files: Files, report: Report, sizes: Sizes
) -> Context:
    build = Build(file, files, report, EVALUATORS, definitions.define)
    if sizes:
        build.evaluators = {kind: _within_proof_limit(work) for kind, work in EVALUATORS.items()}
    build.ir.sizes = sizes
    cx = Context(build.main, file.main.body, None)
    cx.float_dtype = file.float_dtype or DType.F32
    for name, value in params.items():
        cx.values.put(tuple(name.split(".")), value)
    return cx


def _within_proof_limit(evaluate: Evaluator) -> Evaluator:
    def limited(cx: Context, node: Any) -> Value:
        if cx.build.ir.sizes.theory.work > PROOF_WORK:
            raise LimitReached(proof_too_long().at(node.span))
        return evaluate(cx, node)

    return limited


@contextmanager
def lowering(cx: Context) -> Iterator[None]:
    """Reports whatever ends a build early."""
    try:
        with deep_recursion(), cx.build.report.catching():
            yield
    except LimitReached as limit:
        cx.build.report.add(limit.fault)
    except RecursionError:
        cx.build.report.add(
            nested_too_deeply("graphs and expressions").at(cx.build.file.main.definition.span)
        )


def lower(
    file: SpecFile,
    params: Mapping[str, Any],
    files: Files,
    report: Report,
    record: Outliner | Observations | None = None,
    transforms: Transforms | None = None,
) -> Ir:
    """The IR is whole only if no error has been reported. A tool may ask for a `record` of the
    value of each name, or of each expression, and give the build its `transforms`."""
    cx = main_context(file, params, files, report)
    cx.build.transforms = transforms
    if isinstance(record, Observations):
        evaluators = cx.build.evaluators.items()
        cx.build.evaluators = {kind: record.watching(work) for kind, work in evaluators}
    else:
        cx.build.outline = record
    ir, main = cx.build.ir, file.main
    with lowering(cx):
        cx.define_all()
        for entry in main.outputs.entries:
            cx.attempt(partial(_add_output, cx, entry), entry.value.span)
        apply_updates(cx, main.updates, "variable")
        for variable in ir.variables:
            if update := cx.frame.updates.get(variable):
                ir.main.add_update(variable, update.after)
        if not report.has_errors:
            _order_inputs(ir, main)
            _check_sources(ir, main, report)
            remote = remote_variables(ir, file.remote, report)
            apply_external_names(ir, file.external_names, report)
            ir.target = ir.target._replace(remote=tuple(sorted(x.id for x in remote)))
            ir.remove_uncalled_graphs()
            report_certain_failures(cx.build)
            shared = cx.build.transforms
            report_placement_order(ir, shared.results if shared else set(), report)
            for graph in ir.graphs:
                _drop_unused_constants(graph)
    if ir.sizes:
        _confirm_witnesses(file, params, files, report)
    return ir


def _confirm_witnesses(
    file: SpecFile, params: Mapping[str, Any], files: Files, report: Report
) -> None:
    """A pinned build may skip what the proof saw no guard for."""
    builds: dict[str, bool] = {}

    def confirmed(found: Diagnostic) -> Diagnostic:
        if (note := witness_in(found)) is None:
            return found
        if note not in builds and len(builds) < _MOST_CONFIRMED:
            lower(file, {**params, **note.sizes}, files, pinned := Report())
            builds[note] = not pinned.has_errors
        return not_ruled_out(found) if builds.get(note) else found

    report.revise(confirmed)


def count_replicas(file: SpecFile, params: Mapping[str, Any], files: Files) -> int:
    """Builds only the `target`. A mistake in it counts as one replica, and a build reports it."""
    cx = main_context(file, params, files, Report())
    with lowering(cx):
        cx.define_needed(d for d in file.main.body.definitions if d.kind is Kind.TARGET)
    return cx.build.ir.target.replicas


def _add_output(cx: Context, entry: Entry) -> None:
    cx.node, first_op = entry.name, len(cx.frame.graph.ops)
    value = to_tensors(cx, cx.evaluate(entry.value), entry.value.span)
    if not (tensors := tensors_in(value, entry.name)):
        raise wrong_value("a tensor as the output", "no result")
    cx.name_results(value, entry.name, first_op, entry.span)
    for label, tensor in tensors:
        if cx.build.ir.target.replicas > 1:
            check_same_for_replicas(tensor.info, "an output of replicas")
        cx.frame.graph.add_output(tensor, label)


def _order_inputs(ir: Ir, main: GraphTree) -> None:
    declared = [ir.main.tensors[definition.name] for definition in main.inputs]
    # The test of a graph adds inputs of its own.
    ir.main.inputs = list(dict.fromkeys([*declared, *ir.main.inputs]))
    for definition in main.inputs:
        params = [None if name in ir.sizes else name for name in sizing_params(main, definition)]
        if any(params):
            ir.sizing_params[definition.name] = tuple(params)


def _check_sources(ir: Ir, main: GraphTree, report: Report) -> None:
    for size in main.sizes:
        is_open = size.name in ir.sizes and isinstance(ir.sizes[size.name], Size)
        if is_open and not ir.sources_of(size.name):
            report.add(size_without_input(size.name).at(size.span))


def _drop_unused_constants(graph: Graph) -> None:
    """Most of all the weights that nothing reads, which then are never loaded or saved."""
    results = set(graph.results)
    graph.tensors.discard(
        {
            t
            for t in graph.tensors.values()
            if t.is_constant and not t.consumers and t not in results
        }
    )
