"""Converts the nodes of a graph, and collects a refusal for each that cannot be."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import TypeAlias, cast

import onnx

from graphc.onnx_import.converters import CONVERTERS, DECLINED
from graphc.onnx_import.expr.blocks import Results, Template
from graphc.onnx_import.expr.idioms import recognised
from graphc.onnx_import.expr.syntax import Expr, kept, next_serial
from graphc.onnx_import.expr.terms import Term, constant, parameter
from graphc.onnx_import.findings import Finding
from graphc.onnx_import.model.graphs import (
    Nodes,
    describe_node,
    initializers_of,
    is_standard,
    names_read_by,
    opset_of,
    qualified_type,
    schedule,
    subgraphs_of,
    with_attributes,
)
from graphc.onnx_import.model.parameters import Parameters
from graphc.onnx_import.model.roles import Role, Roles
from graphc.onnx_import.model.schemas import (
    UNOFFICIAL,
    check_against_schema,
    has_body,
    standard_body,
)
from graphc.onnx_import.model.tensors import TensorReader
from graphc.onnx_import.names import labels_for, snake_case
from graphc.onnx_import.nodes import Node
from graphc.onnx_import.refusals import (
    REFUSALS,
    Malformed,
    NotFixed,
    NotStatic,
    Reported,
    Unsettled,
    Unsupported,
)
from graphc.onnx_import.seeds import Seeds
from graphc.onnx_import.stand_ins import refuse_stand_ins
from graphc.onnx_import.survey import Guesses
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.importing import (
    invalid_part,
    needs_number,
    shape_from_data,
    unsupported_part,
)
from graphc_schema.diagnostics.specs.limits import MAX_NESTING, MAX_OPS, too_many_ops
from graphc_schema.diagnostics.wording import counted
from graphc_schema.types import Array

_Callee: TypeAlias = onnx.FunctionProto | onnx.defs.OpSchema
OLDEST_OPSET = 7
_DEEPEST = MAX_NESTING // 4


class Conversion:
    """What the graphs of one attempt at a model share. The initializers that are `frozen` are
    taken as constants."""

    def __init__(self, model: onnx.ModelProto, read: TensorReader, frozen: Collection[str]) -> None:
        self.read, self.frozen = read, frozen
        self.functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self.opsets = {entry.domain: entry.version for entry in model.opset_import}
        self.roles, self.parameters = Roles(self.functions), Parameters(model)
        self.in_functions: dict[Hashable, Term] = {}
        """Their parameters, which all expansions of a function share."""
        self.unfrozen: set[str] = set()
        """The initializers that were taken as parameters, or as the defaults of inputs."""
        self.templates: dict[Hashable, Template] = {}
        self.faults: list[Finding] = []
        self.deciding_inputs: set[str] = set()
        """The inputs and parameters on which a shape was found to depend."""
        self.depends_on_sizes = False
        """Whether other sizes might mend a refusal."""
        self.params: set[str] = set()
        """The named dimensions that were found not to stay open."""
        self.guards = 0
        """How many branches on sizes were kept."""
        self.surveyed: set[str] = set()
        self.guesses = Guesses(model.graph)
        self.nodes_left = MAX_OPS

    @contextmanager
    def refusing(self, part: str, notes: Sequence[str] = (), op: str = "") -> Iterator[None]:
        """Records why a part of the model cannot be imported, and raises `Reported`."""
        try:
            yield
        except Unsettled as demand:
            demand.part = demand.part or part
            raise
        except REFUSALS as error:
            self.faults.append(Finding(self._fault(part, error), part, notes, op))
            raise Reported from None

    def _fault(self, part: str, error: Exception) -> Fault:
        if isinstance(error, Unsupported):
            return unsupported_part(part, error.reason, error.fix)
        if isinstance(error, NotStatic):
            self.deciding_inputs |= error.origins
            return shape_from_data(part, error.what, error.origins)
        if isinstance(error, NotFixed):
            return needs_number(
                part, error.what, [name for name in error.names if name.isidentifier()]
            )
        if isinstance(error, Fault) and error.diagnostic.code.startswith(("G05", "G06")):
            return error.noting(f"for {part}")
        self.depends_on_sizes |= not isinstance(error, Malformed | onnx.checker.ValidationError)
        if isinstance(error, Fault):
            found = error.diagnostic
            return invalid_part(part, found.message).noting(*filter(None, [found.label]))
        return invalid_part(part, str(error).partition("\n")[0])


@dataclass
class Scope:
    """One graph or function. In the body of a standard op, a refusal is the op's own."""

    conversion: Conversion
    opset: int | None
    values: dict[str, Term | None] = field(default_factory=dict)
    """None is an optional input of a function that its caller left out."""
    parent: Scope | None = None
    notes: tuple[str, ...] = ()
    """Where this graph stands, innermost first."""
    is_standard_body: bool = False
    assertions: list[Expr] = field(default_factory=list)
    stored: Mapping[str, onnx.TensorProto | onnx.SparseTensorProto] = field(default_factory=dict)
    roles: Mapping[str, Role] = field(default_factory=dict)
    function: Hashable = None
    """The function that this graph is, or is part of."""
    seeds: Seeds = field(default_factory=Seeds)
    lost: set[str] = field(default_factory=set)
    read_names: set[str] = field(default_factory=set)
    """The names that a node reads, or that this graph hands to another."""
    _current: str = ""

    def read(self, tensor: onnx.TensorProto | onnx.SparseTensorProto) -> Array:
        return self.conversion.read(tensor)

    def initializer(self, name: str) -> Term:
        if getattr(self.stored[name], "data_type", None) == onnx.TensorProto.STRING:
            fix = "if they are class labels, fit the model to integer labels"
            raise Unsupported("it holds strings, which a spec does not have", fix)
        conversion, array = self.conversion, self.read(self.stored[name])
        is_frozen = name in conversion.frozen
        if is_frozen or not conversion.parameters.include(name, array, self.roles[name]):
            return constant(array, hint=name)
        conversion.unfrozen.add(name)
        term = parameter(array, name)
        if self.function is None:
            return term
        key = self.function, name, term.info, array.tobytes()
        return conversion.in_functions.setdefault(key, term)

    def convert(self, nodes: Nodes, results: Sequence[str]) -> list[Term]:
        if len(self.notes) > _DEEPEST:
            raise Unsupported("its graphs and functions are recursive, or nested too deeply")
        scheduled, needed = schedule(nodes, results)
        self.read_names = set(results if self.notes else ()).union(*map(names_read_by, scheduled))
        for node in scheduled:
            self._current = describe_node(node)
            try:
                with self._refusing(node):
                    self._convert_node(node, needed)
            except Reported:
                self.lost.update(node.output)
        terms = [self._look_up(name) for name in results]
        if None in terms:
            raise Malformed("an output of a graph has no value")
        refuse_stand_ins(terms if self.notes else ())
        return cast(list[Term], terms)

    def convert_subgraph(
        self, graph: onnx.GraphProto, arguments: Sequence[Term], trips: Sequence[Term] = ()
    ) -> Results:
        first, names = next_serial(), [value.name for value in graph.input]
        if len(names) != len(arguments):
            takes = counted(len(names), "input")
            raise ValueError(f"its graph takes {takes}, not {len(arguments)}")
        inner = self._inner(graph, dict(zip(names, arguments, strict=True)), self._current)
        inner.seeds = self.seeds.within(trips)
        terms = inner.convert(graph.node, [value.name for value in graph.output])
        return Results(first, terms, inner.assertions)

    def _inner(self, graph: onnx.GraphProto, values: dict[str, Term | None], owner: str) -> Scope:
        return Scope(
            self.conversion,
            self.opset,
            values,
            self,
            (f"in a graph of {owner}", *self.notes),
            self.is_standard_body,
            stored=(stored := initializers_of(graph)),
            roles=self.conversion.roles.in_graph(graph) if stored else {},
            function=self.function,
        )

    def fresh_seed(self, *salt: int) -> Term:
        return self.seeds.fresh(*salt)

    def make_params(self, names: Iterable[str]) -> None:
        self.conversion.params.update(names)

    def count_guard(self) -> None:
        self.conversion.guards += 1

    @contextmanager
    def tentatively(self) -> Iterator[None]:
        """Leaves the block, and no trace, if something in it is refused."""
        conversion = self.conversion
        count, depended = len(conversion.faults), conversion.depends_on_sizes
        with suppress(Reported, *REFUSALS):
            yield
        del conversion.faults[count:]
        conversion.depends_on_sizes = depended

    def _refusing(self, part: onnx.NodeProto | str) -> AbstractContextManager[None]:
        if self.is_standard_body:
            return nullcontext()
        if isinstance(part, str):
            return self.conversion.refusing(part, self.notes)
        return self.conversion.refusing(describe_node(part), self.notes, qualified_type(part))

    def _look_up(self, name: str) -> Term | None:
        if name in self.lost:
            raise Reported
        if name not in self.values and name in self.stored:
            with self._refusing(f"the tensor `{name}`"):
                self.values[name] = self.initializer(name)
        if name in self.values or not name:
            return self.values.get(name)
        if self.parent is None:
            raise Malformed(f"nothing defines `{name}`")
        return self.parent._look_up(name)

    def _convert_node(self, proto: onnx.NodeProto, needed: Collection[str]) -> None:
        self.conversion.nodes_left -= 1
        if self.conversion.nodes_left < 0:
            raise SpecError(too_many_ops().diagnostics)
        try:
            handler = self._handler(proto)
            inputs = [self._look_up(name) for name in proto.input]
        except (Reported, Unsupported):
            if not self.is_standard_body:
                self._survey(proto)
            raise
        refuse_stand_ins(() if proto.op_type == "Identity" else inputs)
        converter = CONVERTERS.get(qualified_type(proto))
        if converter and not isinstance(handler, onnx.FunctionProto):
            node = Node(proto, handler, needed, self)
            try:
                results = converter(node, *inputs)
            except Reported:
                # A refusal in one branch has kept the other from being tried.
                if proto.op_type == "If" and not cast(Term, inputs[0]).is_fixed:
                    self._survey(proto)
                raise
            node.refuse_unread_attributes()
        else:
            results = self._call(proto, cast(_Callee, handler), inputs, needed)
        terms = [results] if isinstance(results, Term) else results
        for number, name in enumerate(proto.output):
            if name in needed:
                if (term := terms[number] if number < len(terms) else None) is None:
                    raise Unsupported(f"its output `{name}` is not supported")
                self.values[name] = term = recognised(term)
                term.expr.hint = term.expr.hint or name

    def _handler(self, node: onnx.NodeProto) -> _Callee | None:
        """None for an op that has a converter, and that the `onnx` package does not know."""
        if function := self.conversion.functions.get((node.domain, node.op_type, node.overload)):
            return function
        if not is_standard(node.domain):
            return self._foreign_schema(node)
        if self.opset is None or not onnx.defs.has(node.op_type, self.opset):
            if node.op_type in UNOFFICIAL:
                return UNOFFICIAL[node.op_type]
            raise Malformed(f"the model's opset, {self.opset}, has no such op")
        schema = onnx.defs.get_schema(node.op_type, self.opset)
        supported = onnx.defs.get_schema(node.op_type, max(self.opset, OLDEST_OPSET))
        if schema.since_version < supported.since_version:
            fix = "update the model with `onnx.version_converter`"
            raise Unsupported(f"it has its meaning from before opset {OLDEST_OPSET}", fix)
        if node.op_type in DECLINED or not (node.op_type in CONVERTERS or has_body(schema)):
            raise Unsupported(DECLINED.get(node.op_type, "graphc has no such op"))
        if not self.is_standard_body:
            check_against_schema(node, self.opset)
        return schema

    def _foreign_schema(self, node: onnx.NodeProto) -> onnx.defs.OpSchema | None:
        if (name := qualified_type(node)) not in CONVERTERS:
            raise Unsupported(DECLINED.get(name, f"graphc has no such op of `{node.domain}`"))
        version = self.conversion.opsets.get(node.domain, 1)
        is_known = onnx.defs.has(node.op_type, version, node.domain)
        return onnx.defs.get_schema(node.op_type, version, node.domain) if is_known else None

    def _survey(self, node: onnx.NodeProto) -> None:
        """Records what else is missing in a node that cannot be converted, and inside it."""
        conversion, guesses = self.conversion, self.conversion.guesses
        inputs = [self._known_or_guessed(name) for name in node.input]
        guesses.resemble(node.output, inputs[:1] * len(node.output))
        function = conversion.functions.get((node.domain, node.op_type, node.overload))
        graphs = list(subgraphs_of(node))
        with suppress(Reported), self._refusing(node):
            handler = self._handler(node)
            has_converter = qualified_type(node) in CONVERTERS and not graphs
            if has_converter and not isinstance(handler, onnx.FunctionProto):
                guesses.try_converter(node, handler, inputs, self)
        for graph in graphs:
            guesses.resemble([value.name for value in graph.input][::-1], inputs[::-1])
            inner = self._inner(graph, {}, describe_node(node))
            inner._survey_all(graph.node, [value.name for value in graph.output])
        if function and function.name not in conversion.surveyed:
            conversion.surveyed.add(function.name)
            guesses.resemble(function.input, inputs)
            notes = (f"in the function of {describe_node(node)}", *self.notes)
            inner = Scope(conversion, opset_of(function.opset_import) or self.opset, notes=notes)
            inner._survey_all(_body_of(function, node), function.output)

    def _survey_all(self, nodes: Nodes, results: Sequence[str]) -> None:
        with suppress(Malformed):
            for node in schedule(nodes, results)[0] if len(self.notes) <= _DEEPEST else ():
                self.lost.update(node.output)
                self._survey(node)

    def _known_or_guessed(self, name: str) -> Term | None:
        try:
            return self._look_up(name)
        except (Reported, Malformed):
            return self.conversion.guesses.term(name)

    def _call(
        self,
        node: onnx.NodeProto,
        callee: _Callee,
        inputs: Sequence[Term | None],
        needed: Collection[str],
    ) -> list[Term | None]:
        wanted = [number for number, name in enumerate(node.output) if name in needed]
        given = {attribute.name: attribute for attribute in node.attribute}
        # A graph that draws nothing does not read its seed, and is printed without.
        arguments = [*inputs, self.seeds.fresh()]
        key = (
            (node.domain, node.op_type, node.overload, self.opset, tuple(map(bool, node.output))),
            tuple(sorted(attribute.SerializeToString() for attribute in given.values())),
            tuple(wanted),
            Template.signature(arguments),
        )
        if key not in self.conversion.templates:
            self.conversion.templates[key] = self._template(node, callee, arguments, wanted)
        template = self.conversion.templates[key]
        results = dict(zip(wanted, template.call(arguments), strict=True))
        if template.asserts:
            self.assertions.append(kept(results[wanted[0]].expr))
        return [results.get(number) for number in range(len(node.output))]

    def _template(
        self,
        node: onnx.NodeProto,
        callee: _Callee,
        arguments: Sequence[Term | None],
        wanted: list[int],
    ) -> Template:
        """The callee as a graph that gives the `wanted` outputs. Its last argument is a seed."""
        inputs = arguments[:-1]
        if isinstance(callee, onnx.defs.OpSchema):
            function, is_standard_op = standard_body(callee, node, inputs, self.opset or 0), True
        else:
            function, is_standard_op = callee, False
        if len(inputs) > len(function.input) or max(wanted) >= len(function.output):
            raise Malformed("it has more inputs or outputs than its function")
        spelled = str.lower if is_standard_op else str
        template = Template([*map(spelled, function.input[: len(inputs)]), "seed"], arguments)
        inner = Scope(
            self.conversion,
            opset_of(function.opset_import) or self.opset,
            dict(itertools.zip_longest(function.input, template.inputs[:-1])),
            notes=(f"in the function of {self._current}", *self.notes),
            is_standard_body=is_standard_op,
            function=(node.domain, node.op_type, node.overload),
            seeds=Seeds([cast(Term, template.inputs[-1])]),
        )
        outputs = [function.output[number] for number in wanted]
        terms = inner.convert(_body_of(function, node), outputs)
        labels = labels_for(map(spelled, outputs))
        template.close(snake_case(node.op_type), labels, terms, inner.assertions)
        return template


def _body_of(function: onnx.FunctionProto, call: onnx.NodeProto) -> Nodes:
    attributes = {item.name: item for item in (*function.attribute_proto, *call.attribute)}
    return with_attributes(function.node, attributes)
