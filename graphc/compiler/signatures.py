"""How a graph's signature is shown."""

from __future__ import annotations

from graphc.compiler.tree import Definition, GraphTree, Kind, ValueData
from graphc_schema.diagnostics.wording import shorten
from graphc_schema.ops.definition import spell
from graphc_schema.types import DTYPE_NAMES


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
    return f"{name}({', '.join([*inputs.values(), *['*'] * bool(params), *params])})"


def _default(input_: Definition) -> str:
    if not (default := input_.content and input_.content.default):
        return ""
    written = default.span.text_on_one_line if isinstance(default, ValueData) else ""
    return f"={shorten(written, 24) or '...'}"


def _param(param: Definition) -> str:
    default = param.content
    if default is None:
        return param.name
    is_dtype = isinstance(default, str) and default in DTYPE_NAMES
    return f"{param.name}={default if is_dtype else spell(default)}"
