"""What a call can name: a graph of the spec or of an import, an op, or a built-in function."""

from __future__ import annotations

from typing import NamedTuple

from graphc.compiler.tree import OUTPUTS, Definition, GraphTree, Kind, Namespace, ValueData
from graphc_schema.diagnostics.span import Span, whole_file
from graphc_schema.diagnostics.wording import shorten
from graphc_schema.ops import SPEC_OPS
from graphc_schema.ops.definition import Arity, Operand, spell
from graphc_schema.spec.expressions.syntax import NamePath
from graphc_schema.spec.vocabulary import FUNCTIONS
from graphc_schema.types import DTYPE_NAMES


class Callee(NamedTuple):
    signature: str
    doc: str | None
    keywords: list[str]
    graph: GraphTree | None = None
    definition: Span | None = None


def find_callee(namespace: Namespace, path: NamePath, kind: str | None = None) -> Callee | None:
    """`kind` is `op` or `graph` where a long-form node says which it must be."""
    name, member = path[0], ".".join(path[1:])
    for outer in () if kind == "op" else namespace.outwards():
        if outer.has_callable(name):
            graph = outer.find_graph(path)
            return _graph(".".join(path), graph) if graph else None
    if member or kind == "graph":
        return None
    if function := FUNCTIONS.get(name):
        return Callee(function.signature, function.doc, list(function.keywords or ()))
    if op := SPEC_OPS.get(name):
        named = [p for p in op.parameters if not (isinstance(p, Operand) and p.arity is Arity.REST)]
        return Callee(op.signature, op.doc, [parameter.name for parameter in named])
    return None


def _graph(name: str, graph: GraphTree) -> Callee:
    if graph.is_argument:
        doc = "A graph that the caller passes."
        return Callee(f"{name}(...)", doc, [], graph, graph.definition.span)
    keywords = [keyword for keyword in graph.keywords() if "." not in keyword]
    if graph.body.parent is None and graph.is_selected_by(OUTPUTS):
        keywords.append(OUTPUTS)
    results = ", ".join(entry.name for entry in graph.outputs.entries)
    signature = graph_signature(name, graph) + (f" -> {results}" if results else "")
    span = graph.definition.span
    place = span if graph.body.parent else whole_file(span.file)
    return Callee(signature, graph.doc, keywords, graph, place)


def declared_type(definition: Definition) -> str | None:
    """An input's type as it is written, which is all there is in a graph that nothing calls."""
    declared = definition.kind is Kind.INPUT and definition.content and definition.content.type
    return (declared.span.text_on_one_line or None) if declared else None


def graph_signature(name: str, graph: GraphTree) -> str:
    inputs: dict[str, str] = {}
    for definition in graph.inputs:
        first, *fields = definition.paths[0]
        declared = None if fields else declared_type(definition)
        inputs[first] = (f"{first}: {declared}" if declared else first) + _default(definition)
    params = [_param(param) for param in sorted(graph.params, key=lambda param: param.span.start)]
    params[:0] = [f"{argument.name}: graph" for argument in graph.graph_arguments]
    return f"{name}({', '.join([*inputs.values(), *['*'] * bool(params), *params])})"


def _default(input_: Definition) -> str:
    if not (default := input_.content and input_.content.default):
        return ""
    written = default.span.text_on_one_line if isinstance(default, ValueData) else ""
    return f"={shorten(written, 24) or '...'}"


def _param(param: Definition) -> str:
    default = param.default
    if default is None:
        return param.name
    is_dtype = isinstance(default, str) and default in DTYPE_NAMES
    return f"{param.name}={default if is_dtype else spell(default)}"
