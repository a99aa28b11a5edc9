"""The IR as plain JSON values, with its arrays set aside. Decoding goes through the builder."""

import itertools
import operator
from collections.abc import Callable, Container, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

from graphc_schema.diagnostics.errors import IrError
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import FIRST_OP_ID, Ir, Target
from graphc_schema.ir.op import Op, Placement
from graphc_schema.ir.provenance import Label, Origin, Role
from graphc_schema.ir.sites import (
    CALL,
    IF,
    LOOP,
    CallSite,
    IfSite,
    LoopInputs,
    LoopSite,
    Resized,
    Site,
)
from graphc_schema.ir.tensor import Data, StreamMode, Tensor, TensorKind
from graphc_schema.ops import OPS
from graphc_schema.types import Size, TensorInfo
from graphc_schema.types.sizes import Bounds, Formula, Found, Premise, Sizes
from graphc_schema.types.sizes.formulas import OPERATORS

Json: TypeAlias = Any


class Encoder:
    """`rename` gives the name under which a source file is stored."""

    def __init__(self, rename: Callable[[str], str] = str) -> None:
        self.arrays: dict[Data, int] = {}
        self.sources: dict[Source, int] = {}
        self._rename = rename

    def program(self, ir: Ir) -> Json:
        graphs = [self._graph(graph) for graph in ir.graphs]
        return {
            "name": ir.name,
            "target": {key: value for key, value in ir.target._asdict().items() if value},
            "output_labels": ir.output_labels,
            "sizing_params": ir.sizing_params,
            "sizes": {name: bounds._asdict() for name, bounds in ir.sizes.bounds.items()},
            "premises": [self._premise(premise) for premise in ir.sizes.premises],
            **({"found": _encode_found(ir.sizes)} if ir.sizes.found else {}),
            "graphs": graphs,
            "arrays": [_encode_info(data.info) for data in self.arrays],
            "sources": [
                {"name": self._rename(source.name), "line_starts": list(source.line_starts)}
                for source in self.sources
            ],
        }

    def _premise(self, premise: Premise) -> Json:
        return premise._asdict() | {"span": premise.span and self.span(premise.span)}

    def _graph(self, graph: Graph) -> Json:
        number = {tensor: index for index, tensor in enumerate(graph.tensors.values())}
        return {
            "id": graph.id,
            "origin": _encode_fields(graph.origin),
            "tensors": [self._tensor(tensor) for tensor in number],
            "inputs": [number[tensor] for tensor in graph.inputs],
            "captures": [number[tensor] for tensor in graph.inputs if tensor in graph.captures],
            "outputs": [number[tensor] for tensor in graph.outputs],
            "updates": [[number[target], number[new]] for target, new in graph.updates.items()],
            "ops": [self._op(op, number) for op in graph.ops],
        }

    def _tensor(self, tensor: Tensor) -> Json:
        entry = {"id": tensor.id, "kind": tensor.kind.value, **_encode_info(tensor.info)}
        if tensor.label:
            entry["label"] = _encode_fields(tensor.label)
        if tensor.stored:
            entry["array"] = self.arrays.setdefault(tensor.stored, len(self.arrays))
        if tensor.stream_mode != StreamMode.REPLICATE:
            entry["stream"] = tensor.stream_mode
        if tensor.pinned_ipu is not None:
            entry["ipu"] = tensor.pinned_ipu
        if tensor.span:
            entry["span"] = self.span(tensor.span)
        return entry

    def _op(self, op: Op, number: Mapping[Tensor, int]) -> Json:
        entry = {
            "id": op.id,
            "op": op.definition.name,
            "inputs": [None if tensor is None else number[tensor] for tensor in op.inputs],
            "outputs": [number[tensor] for tensor in op.outputs],
        }
        optional = {
            "name": op.name,
            "attrs": {name: _encode_sizes(value) for name, value in op.attrs.items()},
            "graphs": [graph.id for graph in op.called_graphs],
            "place": {
                key: value for key, value in op.placement._asdict().items() if value is not None
            },
            "span": op.span and self.span(op.span),
            "call_sites": [self.span(span) for span in op.call_sites],
        }
        if isinstance(op.site, LoopSite):
            site = op.site
            entry |= {
                "carried": len(site.carried),
                "scanned": len(site.scanned),
                "reverse": site.reverse,
            }
            optional |= {
                "length": _encode_sizes(site.length),
                "resized": _encode_sizes(site.resized),
            }
        return entry | {key: value for key, value in optional.items() if value}

    def span(self, span: Span) -> Json:
        return [self.sources.setdefault(span.source, len(self.sources)), span.start, span.end]


def _encode_fields(record: Label | Origin) -> Json:
    defaults = record._field_defaults
    return {key: value for key, value in record._asdict().items() if value != defaults.get(key)}


def _decode_label(entry: Json) -> Label:
    nesting = tuple(part if type(part) is int else _text(part) for part in entry.get("nesting", ()))
    return Label(_text(entry["path"]), nesting, bool(entry.get("is_derived")))


def _decode_origin(entry: Json) -> Origin:
    roles, case = tuple(map(Role, entry.get("roles", ()))), operator.index(entry.get("case", 0))
    return Origin(_text(entry["name"]), roles, case, bool(entry.get("in_library")))


def _encode_info(info: TensorInfo) -> dict[str, Json]:
    return {"dtype": info.dtype, "shape": _encode_sizes(info.shape)}


def _encode_sizes(value: object) -> Json:
    if isinstance(value, tuple):
        return [_encode_sizes(item) for item in value]
    return {"size": value.formula} if isinstance(value, Size) else value


def _encode_found(sizes: Sizes) -> Json:
    return [[name, _encode_sizes(own.ceiling), own.has_slack] for name, own in sizes.found.items()]


def _decode_sizes(value: Json, sizes: Sizes) -> Any:
    if isinstance(value, list):
        return [_decode_sizes(item, sizes) for item in value]
    return (
        sizes.of(_decode_formula(value["size"], sizes.theory.bounds))
        if isinstance(value, dict)
        else value
    )


def _decode_formula(entry: Json, names: Container[str]) -> Formula:
    if type(entry) is int or (isinstance(entry, str) and entry in names):
        return entry
    if not isinstance(entry, list | tuple) or entry[0] not in OPERATORS:
        raise IrError("a formula holds what is no size of the program")
    symbol, left, right = entry
    if symbol in ("//", "%") and type(right) is int and right < 1:
        raise IrError(f"a formula divides by {right}")
    return symbol, _decode_formula(left, names), _decode_formula(right, names)


def decode_info(entry: Json, sizes: Sizes | None = None) -> TensorInfo:
    shape = (dim if isinstance(dim, dict) else operator.index(dim) for dim in entry["shape"])
    return TensorInfo(entry["dtype"], _decode_sizes(list(shape), sizes or Sizes()))


class Decoder:
    """Raises `IrError`, or whatever Python does, for values that no encoder wrote. It does not
    verify the program. `texts` are those of the sources, if they were kept."""

    def __init__(self, document: Json, arrays: Sequence[Data], texts: Sequence[str] = ()) -> None:
        self._document = document
        self._arrays = arrays
        self._sources = [
            Source(
                _text(entry["name"]),
                texts[number] if texts else "",
                [0, *map(operator.index, entry["line_starts"][1:])],
            )
            for number, entry in enumerate(document["sources"])
        ]
        self._ir = Ir(_text(document["name"]))
        self._graphs: dict[str, Graph] = {}

    def program(self) -> Ir:
        ir, document = self._ir, self._document
        target = document["target"]
        ipus, replicas = operator.index(target["ipus"]), operator.index(target["replicas"])
        remote = tuple(map(_text, target.get("remote", ())))
        ir.target = Target(ipus, replicas, _text(target["chip"]), remote)
        ir.output_labels = [_text(label) for label in document["output_labels"]]
        ir.sizing_params = {
            name: tuple(param and _text(param) for param in params)
            for name, params in document["sizing_params"].items()
        }
        ir.sizes = self._sizes(document.get("sizes", {}), document.get("premises", ()))
        for name, ceiling, has_slack in document.get("found", ()):
            ir.sizes.add_found(
                _text(name), Found(_decode_sizes(ceiling, ir.sizes), bool(has_slack))
            )
        entries = document["graphs"]
        self._graphs = {entry["id"]: ir.create_graph(_text(entry["id"])) for entry in entries[1:]}
        for entry, graph in zip(entries, ir.graphs, strict=True):
            self._graph(entry, graph)
        last_id = max((op.id for graph in ir.graphs for op in graph.ops), default=FIRST_OP_ID - 1)
        ir.next_op_id = itertools.count(last_id + 1).__next__
        return ir

    def _sizes(self, declared: Json, asserted: Json) -> Sizes:
        bounds = {name: Bounds(**entry) for name, entry in declared.items()}
        for name, own in bounds.items():
            if not (name.isidentifier() and own.is_valid):
                raise IrError(f"the size {name} has a wrong name or wrong bounds")
        premises = [
            Premise(
                tuple(_decode_formula(margin, bounds) for margin in entry["margins"]),
                _text(entry["text"]),
                entry["span"] and self.span(entry["span"]),
            )
            for entry in asserted
        ]
        return Sizes(bounds, premises)

    def _graph(self, entry: Json, graph: Graph) -> None:
        graph.origin = _decode_origin(entry["origin"]) if "origin" in entry else graph.origin
        tensors = [self._tensor(item, graph) for item in entry["tensors"]]
        graph.inputs = [tensors[index] for index in entry["inputs"]]
        graph.captures = {tensors[index] for index in entry["captures"]}
        graph.outputs = [tensors[index] for index in entry["outputs"]]
        graph.updates = {tensors[target]: tensors[value] for target, value in entry["updates"]}
        for item in entry["ops"]:
            self._op(item, graph, tensors)

    def _tensor(self, entry: Json, graph: Graph) -> Tensor:
        data = self._arrays[entry["array"]] if "array" in entry else None
        info = decode_info(entry, self._ir.sizes)
        tensor = graph.tensors.add(_text(entry["id"]), TensorKind(entry["kind"]), info, data)
        tensor.label = _decode_label(entry["label"]) if "label" in entry else None
        tensor.stream_mode = StreamMode(entry.get("stream", StreamMode.REPLICATE))
        tensor.ipu = operator.index(entry["ipu"]) if "ipu" in entry else None
        tensor.span = self.span(entry["span"]) if "span" in entry else None
        return tensor

    def _op(self, entry: Json, graph: Graph, tensors: Sequence[Tensor]) -> None:
        inputs = [None if index is None else tensors[index] for index in entry["inputs"]]
        if "graphs" in entry:
            site = self._site(entry, tuple(filter(None, inputs)))
            op = site.op = graph.append_op(site.definition, inputs, {}, ())
            op.site = site
        elif entry["op"] not in OPS:
            raise IrError(f"it uses an op `{entry['op']}` that this release does not have")
        else:
            definition = OPS[entry["op"]]
            given = entry.get("attrs", {}).items()
            attrs, _ = definition.infer(
                [tensor.info if tensor else None for tensor in inputs],
                {name: _decode_sizes(value, self._ir.sizes) for name, value in given},
            )
            op = graph.append_op(definition, inputs, attrs, ())
        op.outputs = tuple(tensors[index] for index in entry["outputs"])
        for tensor in op.outputs:
            tensor.producer = op
        op.id, op.name = operator.index(entry["id"]), _text(entry.get("name", ""))
        op.placement = Placement(
            **{key: operator.index(value) for key, value in entry.get("place", {}).items()}
        )
        op.span = self.span(entry["span"]) if "span" in entry else None
        op.call_sites = tuple(map(self.span, entry.get("call_sites", ())))

    def _site(self, entry: Json, inputs: tuple[Tensor, ...]) -> Site:
        graphs = [self._graphs[id] for id in entry["graphs"]]
        if entry["op"] == CALL.name:
            return CallSite(graphs[0], inputs)
        if entry["op"] == IF.name:
            condition, *rest = inputs
            split = len(self._entries[graphs[0].id]["inputs"])
            return IfSite(condition, graphs[0], graphs[1], tuple(rest[:split]), tuple(rest[split:]))
        if entry["op"] != LOOP.name:
            raise IrError(f"{entry['op']} calls no graphs")
        groups = LoopInputs.of(inputs, entry["carried"], entry["scanned"])
        length, resized = _decode_sizes(
            [entry.get("length"), entry.get("resized", [])], self._ir.sizes
        )
        resized = tuple(itertools.starmap(Resized, resized))
        return LoopSite(graphs[0], *groups, bool(entry["reverse"]), length, resized)

    @cached_property
    def _entries(self) -> dict[str, Json]:
        return {entry["id"]: entry for entry in self._document["graphs"]}

    def span(self, entry: Json) -> Span:
        source, start, end = entry
        return Span(
            self._sources[source], max(0, operator.index(start)), max(0, operator.index(end))
        )


def _text(value: Json) -> str:
    if not isinstance(value, str):
        raise IrError(f"expected text, found {type(value).__name__}")
    return value
