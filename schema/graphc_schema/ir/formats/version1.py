"""Format 1 kept provenance only in the spelling of ids. Nothing else reads an id."""

import re

from graphc_schema.diagnostics.calls import is_in_library
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.provenance import Label, Origin, Role
from graphc_schema.ir.sites import CallSite
from graphc_schema.ir.tensor import Tensor, TensorKind

_SUFFIX = re.compile(r"'[0-9]+|@[0-9]+$")
"""What keeps apart things of one name, and a tensor from its copy on another IPU."""
_GRAPH = re.compile(
    r"(?s)(?P<name>.*?)"
    r"(?:\.(?:body|while|then|else|default|cases|case(?P<case>[0-9]{1,9}))(?!\.repeat))?"
    r"(?:\.(?:tested|skipped|repeat|reversed|backward))*"
)
_CALLED_PART = re.compile(r"(?:\.while|'[0-9]+\.backward)(?:'[0-9]+)*$")
"""No graph can be named `while`, and `grad` goes back through a copy, which has a suffix."""


def recover_provenance(ir: Ir) -> None:
    sites = (site for graph in ir.graphs for site in graph.sites)
    called = {site.callee for site in sites if isinstance(site, CallSite)}
    for graph in ir.graphs:
        # An imported graph may be spelled like a part, as in `lib.body`.
        graph.origin = _origin(graph, graph not in called or bool(_CALLED_PART.search(graph.id)))
        for tensor in graph.tensors.values():
            tensor.label = _label(tensor)


def _origin(graph: Graph, has_roles: bool) -> Origin:
    text = _SUFFIX.sub("", graph.id)
    own_ops = (op for op in graph.ops if not op.call_sites)
    in_library = not graph.is_main and any(is_in_library(op.span) for op in own_ops)
    if not has_roles or not (found := _GRAPH.fullmatch(text)):
        return Origin(text, in_library=in_library)
    _, *keys = text[found.end("name") :].split(".")
    roles = tuple(Role(key.rstrip("0123456789")) for key in keys)
    return Origin(found["name"], roles, int(found["case"] or 0), in_library)


def _label(tensor: Tensor) -> Label | None:
    if tensor.kind in (TensorKind.STREAM, TensorKind.VARIABLE):
        return Label(tensor.id)
    if ":" in tensor.name:
        return None
    *around, path = _SUFFIX.sub("", tensor.name).split("/")
    return Label(path, tuple(int(part) if part.isdecimal() else part for part in around))
