"""The modules that a model was made of, as far as its exporter recorded them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection

import onnx

from graphc.onnx_import.model.graphs import Nodes
from graphc.onnx_import.model.parameters import folded_sources
from graphc.onnx_import.names import is_generated, parts_of, snake_case
from graphc_schema.spec.expressions.syntax import NamePath

_TORCH_SCOPES = "pkg.torch.onnx.name_scopes"
_QUANTISED = re.compile("_(quantized|scale|zero_point)$")
_LAYER_INPUTS = {1: "weight", 2: "bias"}
_CELL_INPUTS = {1: "weight_ih", 2: "weight_hh", 3: "bias"}
_INPUT_NAMES = {
    **dict.fromkeys(
        ("Conv", "ConvTranspose", "Gemm", "InstanceNormalization", "LayerNormalization"),
        _LAYER_INPUTS,
    ),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), _CELL_INPUTS),
    "Add": {0: "bias", 1: "bias"},
    "Gather": {0: "weight"},
    "MatMul": {0: "weight", 1: "weight"},
    "PRelu": {1: "weight"},
}


def module_of(node: onnx.NodeProto) -> NamePath | None:
    """Empty for the model's own `forward`, and None if nothing tells."""
    for item in node.metadata_props:
        if item.key == _TORCH_SCOPES:
            # The full name of each module around it, and then its own name.
            scopes = re.findall("'([^']*)'", item.value)[:-1]
            return parts_of(scopes[-1]) if scopes else None
    # ONNX Runtime's quantiser names these after the node before them.
    if "/" not in node.name or node.op_type == "DynamicQuantizeLinear":
        return None
    path: NamePath = ()
    for parts in map(parts_of, node.name.split("/")[:-1]):
        # An item repeats the name of its list, as in `/layer1/layer1.0/conv1/Conv`.
        repeats = len(parts) > 1 and path[1 - len(parts) :] == parts[:-1]
        path += parts[-1:] if repeats else parts
    return path


def places_of(graph: onnx.GraphProto, nodes: Nodes, stored: Collection[str]) -> dict[str, NamePath]:
    """Where each initializer belongs: where its name says, or with the module that reads it if an
    exporter made the name up. One that belongs nowhere is left out."""
    sources = folded_sources(graph)
    made_up = {x for x in stored if x in sources or is_generated(_QUANTISED.sub("", x))}
    places = {name: parts_of(name) for name in stored if name not in made_up}
    readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
    for node in nodes:
        for name in node.input:
            readers[name].append(node)

    def place_by_reader(name: str, node: onnx.NodeProto) -> NamePath:
        sums = [x for out in node.output for x in readers.get(out, ()) if x.op_type == "Add"]
        beside = [places[x] for reader in (node, *sums) for x in reader.input if x in places]
        biases = [path[:-1] for path in beside if path[-1:] == ("bias",)]
        module = biases[0] if biases and node.op_type == "MatMul" else module_of(node)
        role = _INPUT_NAMES.get(node.op_type, {}).get(list(node.input).index(name))
        if part := _QUANTISED.search(name):
            role = f"weight{part[0]}"
        return (*module, role or snake_case(node.op_type)) if module else ()

    found, taken = {}, set(places.values())
    for name in (name for name in stored if name in made_up):
        own = [parts_of(x) for x in sources.get(name, ()) if not is_generated(x)]
        read = [place_by_reader(name, node) for node in readers[name][:1]]
        if path := next(filter(None, [*own * (len(own) == 1), *read]), None):
            found[name] = (*path[:-1], f"{path[-1]}_folded") if path in taken else path
    return places | found
