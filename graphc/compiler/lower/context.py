"""The state of lowering: the whole build, the graph being filled, and the scope being read."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, cast

from graphc.compiler.lower.agreement import Refusal, agree, merged_dims
from graphc.compiler.lower.call_stack import OpenCall, as_reached
from graphc.compiler.lower.outline import Named, Outliner
from graphc.compiler.lower.precision import Untyped
from graphc.compiler.ordering import dependencies_first
from graphc.compiler.report import Poisoned, Report
from graphc.compiler.static.growth import Growth
from graphc.compiler.static.identities import Identities
from graphc.compiler.static.replicas import check_same_for_replicas
from graphc.compiler.static.statics import Statics
from graphc.compiler.static.values import POISON, Computed, Record, Value, tensors_in, with_tensors
from graphc.compiler.tree import Definition, Kind, Namespace, NodeTree, SpecFile
from graphc.sources.files import Files
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.wording import shorten
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import UNPLACED, Op, Placement
from graphc_schema.ir.provenance import Label, Nesting, Origin, Role
from graphc_schema.ir.sites import IfSite
from graphc_schema.ir.tensor import Data, Tensor
from graphc_schema.ops.checks import ASSERT
from graphc_schema.ops.creation import SIZE
from graphc_schema.ops.definition import Attrs, Inferred, OpDef
from graphc_schema.ops.shaping import RESHAPE
from graphc_schema.types import Dim, DType, Number, Shape, Size, TensorInfo
from graphc_schema.types.sizes import Bounds, Condition, Premise, Truth, implies, replaced
from graphc_schema.types.sizes.proofs import is_left_to_the_run, proving

if TYPE_CHECKING:
    from graphc.compiler.lower.calls.callees import Builtin, Callee
    from graphc.transforms.state import Transforms

Evaluator: TypeAlias = Callable[["Context", Any], "Value"]


class Build:
    def __init__(
        self,
        file: SpecFile,
        files: Files,
        report: Report,
        evaluators: Mapping[type, Evaluator],
        builder: Callable[[Context, Definition], None],
    ) -> None:
        self.file = file
        self.files = files
        self.report = report
        self.evaluators = evaluators
        self.define = builder
        self.ir = Ir(file.name)
        self.ir.target = self.ir.target._replace(chip=file.chip)
        self.target_is_known = not file.target_is_broken
        self.bounds: dict[str, Bounds] = {}
        """Those of the sizes that are not pinned."""
        self.premises: list[Premise] = []
        """The main graph's assertions on sizes that the IR's premises do not yet imply."""
        self.asserted: Truth = True
        self.statics = Statics()
        self.identities = Identities(self.statics.source)
        self.found_sizes: dict[Hashable, Dim] = {}
        """By the identities of their values, and their ceilings."""
        self.size_values: dict[Size, Tensor] = {}
        self.trip_numbers: dict[Tensor, Dim | None] = {}
        """The index of each loop, with the greatest that it can be."""
        self.findings = 0
        """How often a size has been found."""
        self.untyped = Untyped(self.statics)
        self.transforms: Transforms | None = None
        """Made by the first derivative or `vmap`."""
        self.main = Frame(self, self.ir.main)
        self.libraries: dict[tuple[SpecFile, DType], Context] = {}
        self.variable_of: dict[Tensor, Tensor] = {}
        """For each value that a variable or a by-reference input has had, which one that is."""
        self.drafts: dict[Tensor, Graph] = {}
        """The ops that compute each constant that is given by an expression."""
        self.shared: set[Graph] = set()
        """The graphs that serve more than one use."""
        self.calls: list[OpenCall] = []
        self.static_choices = 0
        self.growth = Growth()
        self.outline: Outliner | None = None
        self._inferred: dict[Hashable, tuple[Inferred, list[Condition]]] = {}

    def infer(
        self, definition: OpDef, infos: Sequence[TensorInfo | None], attrs: Attrs, known: Truth
    ) -> tuple[Attrs, Sequence[TensorInfo], list[Condition]]:
        """As `definition.infer`, proved for all sizes of which `known` holds, and then the demands
        that are left to the run. A large program applies few ops to few types, many times."""
        # Unlike equality, `repr` tells 1 from 1.0 and true.
        key = definition, repr(attrs), known, *infos
        if (found := self._inferred.get(key)) is None:
            with proving(known) as demands:
                found = self._inferred[key] = definition.infer(infos, attrs), demands
        (canonical, results), demands = found
        return dict(canonical), results, demands

    def transforms_for(self, span: Span) -> Transforms:
        """For the call at this place, which is to blame if the program grows too large."""
        # Most specs need not import the rules of every op.
        from graphc.transforms.state import Transforms

        shared = self.transforms = self.transforms or Transforms()
        shared.count_op = partial(self.growth.add_op, span)
        if self.outline:
            shared.note_copy = self.outline.add_copy
        return shared

    def fail(self, fault: Fault) -> None:
        self.report.add(as_reached(fault, self.calls))


class Update(NamedTuple):
    """A variable's value before and after the updates of one graph, and the last node to make
    one."""

    before: Tensor
    after: Tensor
    node: str
    span: Span


class Frame:
    """An IR graph under construction. `frozen` says where this is, if updates are not allowed.
    `known` is what the guards around it say of the sizes."""

    def __init__(
        self, build: Build, graph: Graph, frozen: str | None = None, known: Truth = True
    ) -> None:
        self.build = build
        self.graph = graph
        self.frozen = frozen
        self.known = known
        self.graphs_around: tuple[Graph, ...] = (graph,)
        """Those whose tensors it can capture, and its own."""
        self.numbers: dict[tuple[Computed, DType], Tensor] = {}
        self.captured: dict[Tensor, Tensor] = {}
        self.updates: dict[Tensor, Update] = {}
        self.update_log: list[tuple[Tensor, Tensor]] = []
        self._scalars: dict[tuple[DType, str], Tensor] = {}

    def subgraph(self, origin: Origin, frozen: str | None = None, guard: Truth = True) -> Frame:
        # Every tensor's id repeats this one.
        id = ".".join(shorten(part, 100) for part in str(origin).rsplit(".", 1))
        graph = self.build.ir.create_graph(self.build.ir.fresh_graph_id(id), origin)
        inner = Frame(self.build, graph, frozen, self.known & guard)
        inner.graphs_around += self.graphs_around
        return inner

    def use(self, tensor: Tensor) -> Tensor:
        """The tensor as this graph sees it: an outer one becomes an input."""
        if tensor.graph is self.graph:
            return tensor
        if tensor not in self.captured:
            inner = self.captured[tensor] = self.graph.add_input_like(tensor, captured=True)
            inner.span = tensor.span
            self.build.statics.links[inner] = tensor
        return self.captured[tensor]

    def captures_of(self, inner: Frame) -> list[Tensor]:
        return [self.use(tensor) for tensor in inner.captured]

    def literal(self, numbers: Sequence[Number], info: TensorInfo) -> Tensor:
        if info.shape:
            return self.constant(Data.of_numbers(numbers, info))
        key = info.dtype, repr(numbers[0])
        if key not in self._scalars:
            self._scalars[key] = self.graph.add_scalar(numbers[0], info.dtype)
        return self._scalars[key]

    def constant(self, data: Data) -> Tensor:
        return self.graph.add_literal(data)


class Effect(NamedTuple):
    """What a node left in variables. A node that chose a branch at build time `may_skip` one."""

    left: Mapping[Tensor, Tensor]
    may_skip: bool


class Instance(NamedTuple):
    """The IR graph takes the arguments' tensors and then its captures. It gives the tensors of
    `results`, one for each output, and then the new values of `references` and of the variables
    that it captures."""

    frame: Frame
    results: list[Value]
    references: list[int]
    has_static_choice: bool


Variants: TypeAlias = dict[tuple[int, ...], dict[Hashable, Instance | None]]
"""The instances for one signature: by the arguments whose values shaped them, then by those values.
None stands for one whose mistakes have been reported."""


class Context:
    """One instance of a namespace. `nesting` sets its tensors' names apart where it shares a
    graph."""

    __slots__ = (
        "build",
        "done",
        "effects",
        "float_dtype",
        "frame",
        "given",
        "graphs",
        "imports",
        "instances",
        "namespace",
        "nesting",
        "node",
        "parent",
        "placement",
        "settled",
        "under_false_assertion",
        "unpacks",
        "values",
    )

    def __init__(
        self,
        frame: Frame,
        namespace: Namespace,
        parent: Context | None,
        placement: Placement = UNPLACED,
        nesting: Nesting = (),
    ) -> None:
        self.build = frame.build
        self.frame = frame
        self.namespace = namespace
        self.parent = parent
        self.placement = placement
        self.nesting = nesting
        self.float_dtype: DType = parent.float_dtype if parent else DType.F32
        """That of the floats which have no type to follow."""
        self.node: str = parent.node if parent else ""
        self.unpacks: bool = parent is not None and parent.unpacks and namespace is _NO_NAMES
        """Whether the node that is being built has several names."""
        self.values = Record()
        self.under_false_assertion: set[Definition] = set()
        """What a false static assertion was about, or that assertion if it read only outer
        names."""
        self.effects: dict[Definition, Effect] = {}
        self.instances: dict[Hashable, Variants] = {}
        self.done: set[Definition] = set()
        """What has been built, where a scope is built only as far as it is needed."""
        self.given: Mapping[Definition, Span] = {}
        """Where the caller wrote the argument for each input."""
        self.graphs: Mapping[str, Callee | Builtin] = {}
        """What the caller passed for each graph argument."""
        self.imports: dict[str, Context] = {}
        """The scope of each of a file's aliases."""
        self.settled: Mapping[Definition, Value] = {}
        """In the scope of an alias, the params that its import set or its variables read."""

    def enter(self, namespace: Namespace, frame: Frame | None = None) -> Context:
        """The context of a scope inside this one: in a new graph, or else in the same."""
        nesting = () if frame else (*self.nesting, self.node)
        return Context(frame or self.frame, namespace, self, self.placement, nesting)

    def moved(self, frame: Frame | None = None, placement: Placement | None = None) -> Context:
        """The same names, for ops that go elsewhere."""
        nesting = () if frame else self.nesting
        return Context(frame or self.frame, _NO_NAMES, self, placement or self.placement, nesting)

    def part(
        self, role: Role, frozen: str | None = None, case: int = 0, guard: Truth = True
    ) -> Frame:
        """A new graph for the node that is being built."""
        origin = Origin(self.node, (role,), case, self.frame.graph.origin.in_library)
        return self.frame.subgraph(origin, frozen, guard)

    def owner_of(self, name: str) -> Context | None:
        return next(
            (context for context in self.outwards() if name in context.namespace.values), None
        )

    def outwards(self) -> Iterator[Context]:
        context: Context | None = self
        while context:
            yield context
            context = context.parent

    def evaluate(self, node: NodeTree) -> Value:
        try:
            return self.build.evaluators[type(node)](self, node)
        except Fault as fault:
            raise fault.at(node.span) from None

    def evaluate_all(self, nodes: Iterable[NodeTree]) -> list[Value]:
        """Reports the mistakes of each, and not only those of the first that has one."""
        # This is `attempt_all` spelled out, since every operand of every call comes through here.
        values, is_whole = [], True
        for node in nodes:
            try:
                values.append(self.evaluate(node))
            except Fault as fault:
                self.build.fail(fault)
                is_whole = False
            except Poisoned:
                is_whole = False
        if not is_whole:
            raise Poisoned
        return values

    def attempt_all(self, *works: Callable[[], Value]) -> list[Value]:
        """As `evaluate_all`, for any work whose faults have their places."""
        values = [self.attempt(work) for work in works]
        if any(value is POISON for value in values):
            raise Poisoned
        return values

    def attempt(self, work: Callable[[], Value], span: Span | None = None) -> Value:
        try:
            return work()
        except Fault as fault:
            self.build.fail(fault.at(span))
        except Poisoned:
            pass
        return POISON

    def define_all(self) -> None:
        pending = iter(self.namespace.definitions)
        for definition in pending:
            self.build.define(self, definition)
            if self.under_false_assertion:
                self._define_after_false_assertion(list(pending))

    def define_needed(self, needed: Iterable[Definition]) -> None:
        """Builds only these, and what they depend on."""
        for definition in dependencies_first(needed, self.done):
            self.done.add(definition)
            self.build.define(self, definition)

    def _define_after_false_assertion(self, rest: Sequence[Definition]) -> None:
        """The other assertions are tested. Then what they all read is poisoned, with whatever was
        built from it, since an error there would be their echo."""
        unbuilt = set(rest)
        for definition in rest:
            if definition.kind is Kind.ASSERTION and unbuilt.isdisjoint(definition.dependencies):
                self.build.define(self, definition)
        spoiled = self.under_false_assertion
        if any(definition.kind is Kind.ASSERTION for definition in spoiled):
            raise Poisoned
        for definition in self.namespace.definitions:
            if definition in spoiled or not spoiled.isdisjoint(definition.dependencies):
                spoiled.add(definition)
                self.poison(definition)
            elif definition in unbuilt and definition.kind is not Kind.ASSERTION:
                self.build.define(self, definition)

    def poison(self, definition: Definition) -> None:
        if definition.kind not in (Kind.GRAPH, Kind.RECORD):
            for path in definition.paths:
                self.values.put(path, POISON)

    def emit(
        self, definition: OpDef, inputs: Sequence[Tensor | None], span: Span, **attrs: Any
    ) -> Op:
        if definition.implied:
            if not self.build.target_is_known:
                raise Poisoned
            attrs |= self.build.ir.implied_attrs(definition)
            for tensor in filter(None, inputs):
                check_same_for_replicas(tensor.info, f"the operand of `{definition.name}`")
        frame, given = self.frame, [tensor.info if tensor else None for tensor in inputs]
        try:
            canonical, infos, demands = self.build.infer(definition, given, attrs, frame.known)
            if self.float_dtype is DType.F64 and _falls_back_on_f32(canonical, attrs, given, infos):
                wide = attrs | {"dtype": DType.F64}
                canonical, infos, _ = self.build.infer(definition, given, wide, frame.known)
        except Fault as fault:
            if not self.build.ir.sizes:
                raise
            # A guard may make dimensions equal that the rule took for different.
            refusal = Refusal(definition, given, attrs)
            if definition is RESHAPE or not (merged := merged_dims(refusal.dims, frame.known)):
                raise refusal.explained(fault, frame.known) from None
            inputs = [x and self.reshaped(x, replaced(x.info.shape, merged), span) for x in inputs]
            return self.emit(definition, inputs, span, **replaced(attrs, merged))
        for demand in dict.fromkeys(demands):
            self.ensures(demand, f"{demand}, as `{definition.name}` needs", span)
        own = [frame.use(tensor) if tensor else None for tensor in inputs]
        op = self.placed(frame.graph.append_op(definition, own, canonical, infos), span)
        self.build.untyped.add_op(self, op, inputs, attrs)
        return op

    def ensures(self, claim: Truth, text: str, span: Span) -> bool:
        """Whether it is proved. If data decides it, the run is made to check it."""
        if implies(self.frame.known, claim):
            return True
        if not is_left_to_the_run(self.frame.known, claim):
            return False
        margin = cast(Condition, claim).margin
        holds = self.emit(SIZE, [], span, value=margin + 1, dtype=DType.BOOL).output
        self.emit(ASSERT, [holds], span, text=text)
        return True

    def place_at(self, span: Span) -> Op:
        """For the ops of a transform to stand in for. No graph lists it."""
        op = Op(-1, RESHAPE, self.frame.graph, (), {})
        op.place(span, self.placement)
        return op

    def reshaped(self, tensor: Tensor, shape: Shape, span: Span) -> Tensor:
        """In a shape that the guards make equal to its own. Any other leaves it as it is."""
        if tensor.info.shape == shape or not agree(tensor.info.shape, shape, self.frame.known):
            return tensor
        return self.emit(RESHAPE, [tensor], span, shape=shape).output

    def choose(
        self, condition: Tensor, guard: Truth, span: Span, *arms: Callable[[Context], Tensor]
    ) -> Tensor:
        """An If between two tensors, each made where `guard`, or its opposite, is known."""
        frames = []
        for role, own, make in zip((Role.THEN, Role.ELSE), sides_of(guard), arms, strict=True):
            inner = self.moved(self.part(role, guard=own))
            inner.frame.graph.add_output(inner.frame.use(make(inner)))
            frames.append(inner.frame)
        return self.add_if(condition, frames[0], frames[1], span).outputs[0]

    def add_if(self, condition: Tensor, then: Frame, otherwise: Frame, span: Span) -> IfSite:
        frame = self.frame
        site = frame.graph.conditional(
            frame.use(condition),
            then.graph,
            otherwise.graph,
            frame.captures_of(then),
            frame.captures_of(otherwise),
        )
        self.placed(site.op, span)
        self.build.untyped.add_choice(self, site)
        return site

    def placed(self, op: Op, span: Span) -> Op:
        self.build.growth.add_op(span)
        op.place(span, self.placement)
        return op

    def note(self, name: str, kind: Kind, value: Value, span: Span) -> None:
        """Enters a value in the build's outline, if it keeps one."""
        if outline := self.build.outline:
            graph = self.frame.graph
            if outline.captures_all:
                tensors = (t if t.is_constant else self.frame.use(t) for _, t in tensors_in(value))
                value = with_tensors(value, tensors)
            outline.add(graph, Named(Label(name, self.nesting), kind, value, len(graph.ops), span))

    def name_results(self, value: Value, name: str, first_op: int, span: Span) -> None:
        self.name_tensors(value, name, first_op)
        if self.build.outline:
            self.note(name, Kind.NODE, value, span)

    def name_tensors(self, value: Value, name: str, first_op: int) -> None:
        """Names the tensors of a value that ops of this graph have made since the given one."""
        graph = self.frame.graph
        if first_op < len(graph.ops):
            if self.build.outline:
                graph.name_ops(graph.ops[first_op:], Label(name, self.nesting))
            first_id = graph.ops[first_op].id
            for path, tensor in tensors_in(value, name):
                if tensor.producer and tensor.graph is graph and tensor.producer.id >= first_id:
                    graph.name_tensor(tensor, Label(path, self.nesting))


_NO_NAMES = Namespace(None)


def _falls_back_on_f32(
    canonical: Attrs,
    written: Attrs,
    operands: Sequence[TensorInfo | None],
    results: Sequence[TensorInfo],
) -> bool:
    """Whether an op gives `f32` only because it was told no `dtype`."""
    if "dtype" not in canonical or written.get("dtype"):
        return False
    return results[0].dtype is DType.F32 and not any(x and x.dtype.is_float for x in operands)


def sides_of(condition: object) -> tuple[Truth, Truth]:
    """What the two branches of a choice know. Only a `Condition` tells them anything."""
    return (condition, ~condition) if isinstance(condition, Condition) else (True, True)


class pointing_at:  # noqa: N801
    """Gives a place to the faults that have none. A class, since a generator is far slower."""

    def __init__(self, span: Span) -> None:
        self._span = span

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Fault):
            raise error.at(self._span) from None
