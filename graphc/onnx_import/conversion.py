"""Turns a whole model into a spec: its sizes, inputs and outputs around the converted graph."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import onnx

from graphc.onnx_import.expr.demands import asserting, holds
from graphc.onnx_import.expr.printer import Library, Plan, Printer, Section, filled
from graphc.onnx_import.expr.syntax import Block, Expr, Name, Stored, Weight, text
from graphc.onnx_import.expr.terms import Term, constant, untrained
from graphc.onnx_import.layers.flow import Flow
from graphc.onnx_import.layers.merging import merge_layers
from graphc.onnx_import.model.graphs import initializers_of, opset_of
from graphc.onnx_import.model.modules import module_of, places_of
from graphc.onnx_import.model.parameters import merged_initializers
from graphc.onnx_import.model.request import Request
from graphc.onnx_import.names import Namer, labels_for
from graphc.onnx_import.narrowing import Assumptions
from graphc.onnx_import.nodes import dtype_for
from graphc.onnx_import.refusals import Reported, Unsupported
from graphc.onnx_import.stand_ins import StandIn, explained
from graphc.onnx_import.walker import Conversion, Scope
from graphc_runtime.backends.onnx.interface import INTERFACE_KEY, Interface, read_interface
from graphc_schema.spec.models import FORMAT_VERSION
from graphc_schema.types import Array, Dim, TensorInfo

Outputs: TypeAlias = dict[str, Term]


class Imported(NamedTuple):
    """A spec that does not yet say what its params are, or where its stored tensors come from.
    Their dotted names are those of constants, or else of inputs, whose defaults they are."""

    sections: Section
    weights: dict[str, Array]
    """All that its weight file holds, the buffers included."""
    guards: int
    """How many of its branches are on sizes."""

    def with_params(self, defaults: Mapping[str, int]) -> Imported:
        own = self.sections["params"]
        params = {**defaults, **own} if isinstance(own, dict) else defaults
        return self._replace(sections=filled(self.sections | {"params": params}))

    def computes_as(self, other: Imported) -> bool:
        """Whether the two differ at most in what they assume of their sizes."""
        unlike = dict.fromkeys(("params", "sizes", "assert"))
        return self.sections | unlike == other.sections | unlike

    def with_arrays(self) -> Section:
        return self._with_sources(self.weights.__getitem__, self._constants())

    def with_file(self, file: str) -> Section:
        """For a file that has each tensor under its dotted name."""
        constants = self._constants()
        # A record is read whole, unless some of its fields are inputs.
        whole = len(constants) == len(self.weights)
        keys = dict.fromkeys(name.partition(".")[0] if whole else name for name in constants)
        return self._with_sources(lambda key: {"file": file, "key": key}, keys)

    def _constants(self) -> list[str]:
        inputs = {name for entry in self.sections.get("inputs", ()) for name in entry}
        return [name for name in self.weights if name not in inputs]

    def _with_sources(self, source: Callable[[str], object], constants: Iterable[str]) -> Section:
        def with_default(name: str, declared: object) -> object:
            return {"type": declared, "default": source(name)} if name in self.weights else declared

        entries = self.sections.get("inputs", ())
        inputs = [{name: with_default(name, entry[name]) for name in entry} for entry in entries]
        sources = {name: source(name) for name in constants}
        return filled(self.sections | {"inputs": inputs, "constants": sources})


class Attempt:
    """One conversion of a model, under some assumptions."""

    def __init__(self, request: Request, assumed: Assumptions, frozen: Collection[str]) -> None:
        model = self._model = request.model
        self._request, self._assumed = request, assumed
        self.conversion = Conversion(model, request.read, frozen)
        self._namer = Namer([*request.input_names.values(), *request.size_names.values()])
        merged = merged_initializers(model)
        self._nodes = [node for node in model.graph.node if merged.keys().isdisjoint(node.output)]
        stored = initializers_of(model.graph) | merged
        self._scope = Scope(self.conversion, opset_of(model.opset_import), stored=stored)
        self._names: dict[Expr, str] = {}
        self._declared: dict[str, tuple[Term, Term | None]] = {}
        """Each input and variable, with its default or initial value."""

    def run(self) -> Imported | None:
        """None if a part was refused."""
        graph, refusing = self._model.graph, self.conversion.refusing
        with suppress(Reported), refusing("the model"), asserting(self._assumed.unproved):
            self._interface = _own_interface(self._model)
            _check_opset(self._scope.opset)
            names = list(dict.fromkeys(value.name for value in graph.output))
            self._scope.roles = self.conversion.roles.in_body(self._nodes, names)
            for value in self._request.inputs:
                try:
                    with refusing(f"the input `{value.name}`"):
                        self._declare(value)
                except Reported:
                    self._scope.lost.add(value.name)
            outputs = dict(zip(names, self._scope.convert(self._nodes, names), strict=True))
            for value in graph.output:
                with suppress(Reported), refusing(f"the output `{value.name}`"):
                    _check_declared_dtype(value, outputs[value.name])
            if not self.conversion.faults:
                return self._spec(outputs)
        return None

    def _declare(self, value: onnx.ValueInfoProto) -> None:
        name, scope = value.name, self._scope
        if not value.type.HasField("tensor_type"):
            kind = str(value.type.WhichOneof("value")).removesuffix("_type")
            raise Unsupported(f"it is of the kind `{kind}`, and a spec takes only tensors")
        dtype = dtype_for(value.type.tensor_type.elem_type)
        if name in self._request.frozen_inputs:
            scope.values[name] = constant(self._request.frozen_array(value, dtype), hint=name)
        if name in self.conversion.frozen or name in scope.values:
            return
        stored = scope.initializer(name) if name in scope.stored else None
        if stored:
            self.conversion.unfrozen.add(name)
            stored = untrained(stored) if name in self._interface.variables else stored
        if stored and name not in self._request.open_shapes:
            dims = stored.dims
        elif value.type.tensor_type.HasField("shape"):
            dims = tuple(
                self._assumed.dim(self._request.size_names[dim]) if isinstance(dim, str) else dim
                for dim in self._request.shapes[name]
            )
        else:
            raise Unsupported("the model does not give its rank")
        if not all(holds(dim >= 0) for dim in dims):
            raise ValueError("it has a negative dimension")
        term = Term(Name(hint=name), TensorInfo(dtype, dims), origins=frozenset({name}))
        self._names[term.expr] = self._request.input_names[name]
        scope.values[name], self._declared[name] = term, (term, stored)

    def _spelled(self, dim: Dim | str) -> str:
        names = self._request.size_names
        return self._assumed.spelling(names[dim]) if isinstance(dim, str) else str(dim)

    def _merge_layers(
        self, library: Library, block: Block, updates: list[Expr], fed: Mapping[Expr, Stored]
    ) -> None:
        results = [*block.outputs.values(), *block.assertions, *updates]
        flow = Flow(Plan(library, block, updates), results, fed)
        flow.place(
            (term.expr, module_of(node))
            for node in self._nodes
            for name in node.output
            if (term := self._scope.values.get(name)) and not term.weak
        )
        merge_layers(flow, library)

    def _spec(self, outputs: Outputs) -> Imported:
        interface, assumed = self._interface, self._assumed.with_params(self.conversion.params)
        records = self._namer.fresh("weights"), self._namer.fresh("buffers")
        places = places_of(self._model.graph, self._nodes, self._scope.stored)
        library = Library(*records, assumed.bounds, places)
        # A parameter that is also an input stays one, and is still a field of the weights.
        fed = {
            term.expr: stored.expr
            for term, stored in self._declared.values()
            if stored and isinstance(stored.expr, Weight)
        }
        updates = {
            self._names[self._declared[name][0].expr]: outputs.pop(following).expr
            for name, following in interface.variables.items()
            if following and name in self._declared
        }
        externals = [interface.outputs.get(name, name) for name in outputs]
        labels = labels_for(externals, "output")
        exprs = {label: term.plain for label, term in zip(labels, outputs.values(), strict=True)}
        assertions = [*map(text, assumed.assertions()), *self._scope.assertions]
        block = Block(0, exprs, assertions)
        self._merge_layers(library, block, list(updates.values()), fed)
        fields = {name: ".".join(library.path(weight)) for name, weight in fed.items()}
        printer = Printer(library, self._namer, self._names | fields)
        body = printer.graph(block, list(updates.values()))
        inputs, variables = [], {}
        renamed: Section = {
            "inputs": {},
            "variables": {},
            "outputs": dict(zip(labels, externals, strict=True)),
        }
        for name, (term, stored) in self._declared.items():
            own = printer.name(term.expr)
            dims = map(self._spelled, self._request.open_shapes.get(name, term.dims))
            declared = f"{term.dtype}[{', '.join(dims)}]"
            if stored and name in interface.variables:
                variables[own], renamed["variables"][own] = printer.text(stored.plain), name
            else:
                default = stored and term.expr not in fields and printer.text(stored.plain)
                form = {"type": declared, "default": default} if default else declared
                inputs.append({own: form})
                renamed["inputs"][own] = name
        differing = {
            key: {own: external for own, external in names.items() if own != external}
            for key, names in renamed.items()
        }
        sections = {
            "graphc": FORMAT_VERSION,
            "name": self._request.name,
            "doc": explained(self._model.doc_string or self._model.graph.doc_string, outputs),
            "params": True,
            "sizes": assumed.size_section(),
            "inputs": inputs,
            "constants": True,
            "variables": variables,
            "graphs": library.graphs,
            **body,
            "updates": {name: printer.text(expr) for name, expr in updates.items()},
            "external_names": filled(differing),
        }
        sections = self._scope.seeds.declared_in(sections, printer)
        return Imported(filled(sections), library.tensors, self.conversion.guards)


def _own_interface(model: onnx.ModelProto) -> Interface:
    """The variables and labels of a model that graphc exported, if nothing has renamed them
    since."""
    try:
        interface = read_interface(model)
    except ValueError as error:
        raise ValueError(f"its metadata `{INTERFACE_KEY}` is malformed: {error}") from None
    stored = {value.name for value in model.graph.input} & initializers_of(model.graph).keys()
    outputs = {value.name for value in model.graph.output}
    following = [name for name in interface.variables.values() if name]
    if not (interface.variables.keys() <= stored and outputs.issuperset(following)):
        raise Unsupported(
            f"its metadata `{INTERFACE_KEY}` names variables that it no longer has",
            "remove that entry, to import them as plain inputs and outputs",
        )
    return interface


def _check_opset(opset: int | None) -> None:
    if (opset or 0) > (newest := onnx.defs.onnx_opset_version()):
        reason = f"it uses opset {opset}, and the installed onnx package knows up to {newest}"
        raise Unsupported(reason, "upgrade onnx")


def _check_declared_dtype(value: onnx.ValueInfoProto, term: Term) -> None:
    declared = value.type.tensor_type.elem_type
    if declared and not isinstance(term, StandIn) and dtype_for(declared) is not term.dtype:
        raise ValueError(f"it is declared as {dtype_for(declared)}, and is {term.dtype}")
