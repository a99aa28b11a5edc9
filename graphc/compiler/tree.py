"""A spec after its names have been resolved: parsed, placed, and in an order that can be built."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from graphc_schema.diagnostics.span import Span
from graphc_schema.ir.tensor import Data
from graphc_schema.spec.expressions.syntax import Call, Expr, NamePath
from graphc_schema.spec.models import Spec
from graphc_schema.spec.origin import Origin
from graphc_schema.types import DType, Number, TensorInfo

OUTPUTS = "outputs"
"""The keyword by which a call asks for other values than a graph's outputs."""


class Entry(NamedTuple):
    """A dotted name and the expression that it is given."""

    path: NamePath
    span: Span
    value: Expr

    @property
    def name(self) -> str:
        return ".".join(self.path)


class TypeExpr(NamedTuple):
    span: Span
    dtype: Expr
    dims: Sequence[Expr]


class Outputs(NamedTuple):
    entries: Sequence[Entry]
    ordered: bool


class ValueData(NamedTuple):
    span: Span
    value: Expr | Data
    type: TypeExpr | None = None


Template: TypeAlias = Sequence[str | Expr]
"""Text, and names whose values fill the gaps in it."""


class TablePart(NamedTuple):
    """What is taken of a table. No `columns` means all."""

    span: Span
    columns: Sequence[Template] | None
    is_vector: bool
    missing: int | float | None


class FileData(NamedTuple):
    span: Span
    file: Template
    key: Template | None
    key_span: Span
    part: TablePart | None
    type: TypeExpr | None
    folder: Path
    heading: str = ""
    """In a test: the name by which a vector or a scalar finds its column, if none is picked."""


SourceData: TypeAlias = ValueData | FileData


class InputDeclaration(NamedTuple):
    span: Span
    type: TypeExpr | None
    default: SourceData | None = None
    stream: str = "replicate"


class Assertion(NamedTuple):
    span: Span
    condition: Expr
    text: str


class Settings(NamedTuple):
    """The expressions under `place`, `target` or a size, by key."""

    span: Span
    values: Mapping[str, Expr]


class Qualified(NamedTuple):
    """A long-form node with a `type` or a `place`."""

    span: Span
    node: NodeTree
    type: TypeExpr | None
    place: Settings | None


class Repetition(NamedTuple):
    span: Span
    call: Call
    times: Expr


class LoopTree(NamedTuple):
    """`header` holds the index and the carries, which is all that `while` sees of the loop."""

    span: Span
    times: Expr | None
    scans: Sequence[Entry]
    carries: Sequence[Entry]
    index_name: str | None
    header: Namespace
    while_: Expr | None
    body: Namespace
    until: Expr | None
    next: Sequence[Entry]
    stacks: Sequence[Entry]
    stack_span: Span
    reverse: bool
    unroll: bool
    recompute: bool


class IfTree(NamedTuple):
    span: Span
    condition: Expr
    then: NodeTree
    otherwise: NodeTree | None


class SwitchTree(NamedTuple):
    span: Span
    selector: Expr
    cases: Sequence[NodeTree]
    default: NodeTree


class InlineTree(NamedTuple):
    span: Span
    body: Namespace
    outputs: Outputs


NodeTree: TypeAlias = Expr | Qualified | Repetition | LoopTree | IfTree | SwitchTree | InlineTree


class Kind(StrEnum):
    PARAM = "a param"
    SIZE = "a size"
    INPUT = "an input"
    CONSTANT = "a constant"
    VARIABLE = "a variable"
    NODE = "a node"
    RECORD = "a record"
    INDEX = "the loop's index"
    CARRY = "a carry"
    ROW = "a scan"
    GRADIENT = "a gradient"
    GRAPH = "a graph"
    IMPORT = "an import"
    ASSERTION = "an assertion"
    PLACE = "a place"
    TARGET = "the target"
    RESULTS = "the results"


class Definition:
    """One thing to build in a scope. A node that unpacks has several paths, and an assertion none.
    A record stands for the dotted names below it, which are its `members`."""

    __slots__ = (
        "acts",
        "content",
        "dependencies",
        "doc",
        "is_broken",
        "is_used",
        "kind",
        "loop_reads",
        "members",
        "paths",
        "resumes",
        "span",
    )

    def __init__(
        self, kind: Kind, paths: Sequence[NamePath], span: Span, content: Any = None
    ) -> None:
        self.kind = kind
        self.paths = paths
        self.span = span
        self.content = content
        self.doc: str | None = None
        self.members: dict[str, Definition] | None = None
        self.dependencies: dict[Definition, Span] = {}
        """What it needs, each with the first place that mentions it."""
        self.resumes: tuple[Definition, ...] = ()
        """The nodes that this one names in `after(...)`."""
        self.loop_reads: frozenset[str] = frozenset()
        """In a loop, the carries and the index that it reads."""
        self.acts = False
        """Whether it asserts or updates something by itself, and so is worth running unused."""
        self.is_used = False
        self.is_broken = False

    @property
    def name(self) -> str:
        return ", ".join(".".join(path) for path in self.paths) or self.kind.name.lower()

    @property
    def default(self) -> Any:
        """A param's. A size has none, and is else like a param: a caller sets it, or a shape."""
        return self.content if self.kind is Kind.PARAM else None


class Namespace:
    """The names of one graph, loop body or branch."""

    def __init__(self, parent: Namespace | None) -> None:
        self.parent = parent
        self.values: dict[str, Definition] = {}
        self.graphs: dict[str, GraphTree] = {}
        self.imports: dict[str, SpecFile | None] = {}
        self.aliases: dict[str, Alias] = {}
        self.definitions: list[Definition] = []
        """Once resolved, each comes after those that it depends on."""

    def outwards(self) -> Iterator[Namespace]:
        namespace: Namespace | None = self
        while namespace:
            yield namespace
            namespace = namespace.parent

    def owner_of(self, name: str) -> Namespace | None:
        return next((outer for outer in self.outwards() if name in outer.values), None)

    def find_alias(self, name: str) -> Alias | None:
        """The import of that name, unless a value hides it."""
        for outer in self.outwards():
            alias = outer.aliases.get(name)
            if name in outer.values or alias:
                return alias if alias and outer.values.get(name) is alias.record else None
        return None

    def has_callable(self, name: str) -> bool:
        return name in self.graphs or name in self.imports

    def find_graph(self, path: NamePath) -> GraphTree | None:
        """A graph of this scope itself, an import's main graph, or one of the import's graphs."""
        name, member = path[0], ".".join(path[1:])
        if name in self.graphs:
            return None if member else self.graphs[name]
        if (file := self.imports.get(name)) is None:
            return None
        return file.main.body.graphs.get(member) if member else file.main

    def find(self, path: NamePath) -> Definition | None:
        definition = self.values.get(path[0])
        for name in path[1:]:
            definition = definition.members.get(name) if definition and definition.members else None
        return definition


class GradientRule(NamedTuple):
    """`scope` has `d`, and the outputs' labels that hide nothing. Each entry comes with its key, as
    an expression of the graph's own scope."""

    span: Span
    scope: Namespace
    entries: Sequence[tuple[Expr, Entry]]


@dataclass(eq=False)
class GraphTree:
    definition: Definition
    body: Namespace
    params: list[Definition] = field(default_factory=list)
    inputs: list[Definition] = field(default_factory=list)
    graph_arguments: list[Definition] = field(default_factory=list)
    variables: list[Definition] = field(default_factory=list)
    """A main graph's, with the records of its imports' variables."""
    constants: list[Definition] = field(default_factory=list)
    """A main graph's, for which a call may give other values."""
    inputs_ordered: bool = True
    outputs: Outputs = field(default_factory=lambda: Outputs((), ordered=True))
    updates: Sequence[Entry] = ()
    gradient: GradientRule | None = None
    recompute: bool = False
    doc: str | None = None
    is_incomplete: bool = False
    """Whether its signature lost something to a mistake, so that calls cannot be checked."""
    is_argument: bool = False
    """Whether it only stands for a graph that the caller passes."""

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def sizes(self) -> list[Definition]:
        return [param for param in self.params if param.kind is Kind.SIZE]

    def keywords(self, role: str | None = None) -> list[str]:
        """What a call may name: params, inputs, variables, constants, the records that dotted ones
        make, and graph arguments. A `role` leaves out the others."""
        inputs = [*self.inputs, *self.variables, *self.constants]
        roles = {"param": self.params, "input": inputs, "graph": self.graph_arguments}
        paths = (d.paths[0] for key in roles if role in (key, None) for d in roles[key])
        names = (".".join(path[: end + 1]) for path in paths for end in range(len(path)))
        return list(dict.fromkeys(names))

    def updates_input(self, definition: Definition) -> bool:
        path = definition.paths[0]
        return any(path[: len(entry.path)] == entry.path[: len(path)] for entry in self.updates)

    def is_selected_by(self, keyword: str) -> bool:
        """A graph's own use of the name comes first."""
        return keyword == OUTPUTS and OUTPUTS not in self.keywords()


class TestedGraph(NamedTuple):
    """`call` has only the graphs that the test passes. `scope` is what the test's data sees: the
    graph's params, within the main graph. `needs` depends on what the call captures."""

    call: Call
    graph: GraphTree
    scope: Namespace
    needs: Definition


class TestTree(NamedTuple):
    """`number` is its index in `tests`."""

    name: str
    number: int
    span: Span
    subject: TestedGraph | None
    params: Mapping[str, object]
    matrix: Mapping[str, Sequence[object]]
    inputs: Sequence[NamedData]
    runs: int
    expect: Sequence[NamedData]
    variables: Sequence[NamedData]
    fails: Sequence[str]
    fails_span: Span
    rtol: float
    atol: float


class NamedData(NamedTuple):
    """A file that stands for a whole section has no name. An expected value that is still to be
    filled in has no data."""

    name: str
    span: Span
    data: SourceData | None
    needs: Definition
    """Depends on all that the data mentions."""


Given: TypeAlias = Mapping[str, TensorInfo | Number | str]
"""What the test of a graph gives, by dotted name: the type of a tensor, or a weak value."""


class StandIn(NamedTuple):
    """What is fed for an input of a tested graph, or in the place of a name that it captures."""

    span: Span
    name: str
    given: Given
    is_variable: bool = False


class TestedCall(NamedTuple):
    """The node that calls a tested graph. Its value is a record of the outputs."""

    span: Span
    call: Call
    params: Mapping[str, Any]
    given: Given


class ExternalName(NamedTuple):
    """`noun` is `input`, `output` or `variable`."""

    noun: str
    own: str
    external: str
    span: Span


@dataclass(eq=False)
class SpecFile:
    name: str
    folder: Path
    main: GraphTree
    written: tuple[Spec, Origin]
    float_dtype: DType | None = None
    """None where the file follows its importer."""
    chip: str = "mk2"
    remote: dict[str, Span] = field(default_factory=dict)
    target_is_broken: bool = False
    external_names: list[ExternalName] = field(default_factory=list)
    tests: list[TestTree] = field(default_factory=list)
    stored: list[FileData] = field(default_factory=list)
    """All that it reads from files, but for what its tests expect."""

    @cached_property
    def state(self) -> list[Definition]:
        """Its own variables, and its imports that own some."""
        owners = [
            alias.definition for alias in self.main.body.aliases.values() if alias.owns_variables
        ]
        return [d for d in self.main.variables if not isinstance(d.content, Alias)] + owners

    @cached_property
    def readable(self) -> dict[str, list[Definition]]:
        """The constants and the inputs with defaults, by the field of an alias that reads them."""
        main, found = self.main, dict[str, list[Definition]]()
        taken = {d.content.name if d.kind is Kind.IMPORT else d.paths[0][0] for d in self.state}
        for definition in [*main.constants, *(d for d in main.inputs if d.content.default)]:
            if (name := definition.paths[0][0]) not in taken:
                found.setdefault(name, []).append(definition)
        return found

    @property
    def public_graphs(self) -> dict[str, GraphTree]:
        """Those that other files are meant to call, in the order of the text."""
        graphs = sorted(self.main.body.graphs.values(), key=lambda g: g.definition.span.start)
        return {g.name: g for g in graphs if not (g.name.startswith("_") or g.is_argument)}

    def external(self, noun: str) -> dict[str, str]:
        """The name that callers use for each input, output or variable that has another."""
        return {name.own: name.external for name in self.external_names if name.noun == noun}


@dataclass(eq=False)
class Alias:
    """An import that is given params, or whose file has variables or constants. `record` is its
    name as a value."""

    name: str
    file: SpecFile
    definition: Definition
    params: dict[Definition, Expr] = field(default_factory=dict)
    record: Definition | None = None
    is_called_with_state: bool = False
    read: dict[str, list[Definition]] = field(default_factory=dict)
    """What the importer reads of the file's `readable`."""

    @property
    def has_scope(self) -> bool:
        """The other imports of a file all share one."""
        return bool(self.params or self.file.state or self.read)

    @property
    def owns_variables(self) -> bool:
        """A file that is imported only for graphs that read none adds no variables."""
        return self.is_called_with_state or bool(self.record and self.record.is_used)
