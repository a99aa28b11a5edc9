"""The spec as pydantic models. They check its form; names and types are the compiler's to check."""

from __future__ import annotations

import operator
from functools import partial, reduce
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

from pydantic import Field, StrictBool, StrictStr
from typing_extensions import TypeAliasType

from graphc_schema.diagnostics.wording import nearest
from graphc_schema.spec.forms import (
    Doc,
    Expression,
    Model,
    ParamValue,
    Section,
    SectionWithNames,
    by_type,
    choose,
    tag,
)
from graphc_schema.spec.tensors import TaggedExpression, TensorSource, TensorType, Type, type_form
from graphc_schema.spec.tests import Test

FORMAT_VERSION = 1


def _is_absent(value: object) -> bool:
    """In a file, null is a missing expression, so a dump leaves the key out."""
    return value is None


class Input(Model):
    """The long form of an input."""

    noun = "an input"

    type: Type | None = Field(
        default=None, description="Its dtype and shape. A subgraph may leave it out."
    )
    default: TensorSource | None = Field(
        default=None, description="Its value when it is not given."
    )
    stream: Literal["replicate", "broadcast"] = Field(
        default="replicate", description="Whether each replica gets its own value, or all get one."
    )
    doc: Doc = None


def _input_form(value: Any) -> str | None:
    is_long = isinstance(value, dict) and not value.keys() & {"dtype", "shape"}
    return "input" if is_long or isinstance(value, Input) else type_form(value)


InputForm: TypeAlias = Annotated[
    Annotated[StrictStr, tag("text")]
    | Annotated[TensorType, tag("mapping")]
    | Annotated[Input, tag("input")],
    choose("a type, such as `f32[2, 3]`", _input_form),
]


class Place(Model):
    """Where ops run. It is inherited inward, and never changes results."""

    noun = "`place`"

    ipu: Expression | None = Field(default=None, description="The IPU, counted from 0.")
    pipeline_stage: Expression | None = Field(default=None, description="The pipeline stage.")
    execution_phase: Expression | None = Field(default=None, description="The execution phase.")


class Target(Model):
    """The devices that the program is built for."""

    noun = "`target`"

    ipus: Expression = Field(default=1, description="The IPUs of one replica.")
    replicas: Expression = Field(default=1, description="The data-parallel copies of the program.")
    chip: Literal["mk2", "bow", "c600"] = Field(default="mk2", description="The kind of IPU.")
    remote: list[StrictStr] = Field(
        default=[], description="Variables, or records of them, that an IPU keeps off the chip."
    )


class LongNode(Model):
    type: Type | None = Field(default=None, description="The type that the node must have.")
    place: Place | None = Field(default=None, description="Where the node runs.")
    doc: Doc = None


class ExprNode(LongNode):
    """An expression with a type, a place or a doc."""

    noun = "a node"

    expr: Expression = Field(
        description=(
            "The node's expression. Other kinds of node have `op`, `call`, "
            "`repeat`, `loop`, `if` or `switch`."
        )
    )


class OpNode(LongNode):
    """One op, for programs that write specs."""

    noun = "an `op` node"

    op: StrictStr = Field(description="The op's name.")
    inputs: list[Expression | None] = Field(default=[], description="Its arguments, by position.")
    attrs: Section[Expression | None] = Field(default={}, description="Its arguments, by name.")


class CallingNode(LongNode):
    inputs: list[Expression] = Field(default=[], description="The graph's inputs, by position.")
    bind: Section[Expression] = Field(default={}, description="The graph's inputs, by name.")
    params: Section[Expression] = Field(default={}, description="The graph's params.")
    graphs: Section[StrictStr] = Field(
        default={}, description="The graphs or built-ins to pass to it, by name."
    )


class CallNode(CallingNode):
    """One call of a graph."""

    noun = "a `call` node"

    call: StrictStr = Field(description="The graph to call.")


class RepeatNode(CallingNode):
    """Runs a graph several times. Its outputs feed its first inputs."""

    noun = "a `repeat` node"

    repeat: StrictStr = Field(description="The graph to repeat.")
    times: Expression = Field(description="The number of trips.")


class Body(Model):
    constants: Section[TensorSource] = Field(
        default={}, description="Tensors that depend on no input."
    )
    graphs: Section[Graph | None] = Field(
        default={},
        description="Graphs to call. They see the names around them. Null is one that the caller "
        "passes by name.",
    )
    nodes: Section[Node] = Field(default={}, description="Named values, in any order.")
    assert_: list[Expression] = Field(
        default=[], alias="assert", description="Conditions that must hold."
    )
    doc: Doc = None


class Loop(Body):
    """A loop. It ends when any of `times`, `scan`, `while` and `until` says so."""

    noun = "a loop"

    times: Expression | None = Field(
        default=None, exclude_if=_is_absent, description="The most trips to make."
    )
    scan: Section[Expression] = Field(
        default={}, description="Tensors that are read one row a trip."
    )
    reverse: StrictBool = Field(
        default=False, description="Reads scans and fills stacks from the last row."
    )
    index: StrictStr | None = Field(default=None, description="A name for the trip number, from 0.")
    carry: Section[Expression] = Field(
        default={}, description="Values that pass from trip to trip, as they start."
    )
    while_: Expression | None = Field(
        default=None, exclude_if=_is_absent, alias="while", description="Tested before each trip."
    )
    until: Expression | None = Field(
        default=None, exclude_if=_is_absent, description="Tested after each trip."
    )
    next: Section[Expression] = Field(default={}, description="The carries' next values.")
    stack: Section[Expression] = Field(default={}, description="Values to keep from each trip.")
    unroll: StrictBool = Field(
        default=False, description="Repeats the body at build time, with a static index."
    )
    recompute: StrictBool = Field(
        default=False, description="A gradient keeps a few trips, and makes the others again."
    )


class LoopNode(LongNode):
    """Gives a record of the loop's carries, stacks and index."""

    noun = "a `loop` node"

    loop: Loop = Field(description="The loop.")


class IfNode(LongNode):
    """Runs one of two branches."""

    noun = "an `if` node"

    if_: Expression = Field(alias="if", description="A bool with one element.")
    then: Branch = Field(description="The branch for true.")
    else_: Branch | None = Field(
        default=None, exclude_if=_is_absent, alias="else", description="The branch for false."
    )


class SwitchNode(LongNode):
    """Runs one of several branches."""

    noun = "a `switch` node"

    switch: Expression = Field(description="An integer that picks a case.")
    cases: list[Branch] = Field(description="The branches for 0, 1 and so on.")
    default: Branch = Field(description="The branch for any other integer.")


class InlineGraph(Body):
    """A branch with nodes of its own."""

    noun = "a branch"

    outputs: SectionWithNames[Expression] = Field(default={}, description="Its results, by label.")


class Graph(InlineGraph):
    """A graph that nodes can call."""

    noun = "a graph"

    params: Section[ParamValue | None] = Field(
        default={}, description="Build-time values and their defaults; null is no default."
    )
    inputs: SectionWithNames[InputForm | None] = Field(
        default={}, description="Its inputs and their types."
    )
    updates: Section[Expression] = Field(
        default={},
        description=(
            "New values of variables or, in a subgraph, of inputs, which are then by reference."
        ),
    )
    place: Place | None = Field(default=None, description="Where the graph runs.")
    gradient: Section[Expression] = Field(
        default={},
        description="The gradients of inputs or nodes, from `d.y`, which reaches the output `y`.",
    )
    recompute: StrictBool = Field(
        default=False, description="A gradient keeps nothing of a call, and computes it again."
    )


class ExternalNames(Model):
    """The names by which a caller knows the program's tensors, where they differ from its own."""

    noun = "`external_names`"
    inputs: dict[str, StrictStr] = Field(default={}, description="What each input is fed as.")
    outputs: dict[str, StrictStr] = Field(default={}, description="What each output is given as.")
    variables: dict[str, StrictStr] = Field(
        default={}, description="What sessions and state files call each variable."
    )


class SizeBounds(Model):
    """What a size may be. A bound is a number, or an expression of params."""

    noun = "a size"

    min: Expression = Field(default=1, description="The least value, which may be 0.")
    max: Expression | None = Field(default=None, description="The greatest value.")
    multiple_of: Expression = Field(default=1, description="What divides every value.")
    doc: Doc = None


SizeForm: TypeAlias = Annotated[
    Annotated[SizeBounds, tag("mapping")] | Annotated[None, tag("nothing")],
    choose(
        "a size's bounds, such as `{max: 512}`; a fixed number belongs under `params`",
        by_type(mapping=dict | SizeBounds, nothing=type(None)),
    ),
]


class Import(Model):
    """The long form of an import."""

    noun = "an import"

    file: StrictStr = Field(description="Another spec, relative to this one.")
    params: Section[Expression] = Field(default={}, description="Its params, for this alias.")
    doc: Doc = None


ImportForm: TypeAlias = Annotated[
    Annotated[StrictStr, tag("text")] | Annotated[Import, tag("mapping")],
    choose(
        "a file's name, or `{file: ..., params: ...}`", by_type(text=str, mapping=dict | Import)
    ),
]


class Spec(Graph):
    """A tensor program: the main graph, and what belongs to the file."""

    noun = "the spec"

    graphc: Literal[1] = Field(description="The version of the format, 1.")
    name: StrictStr | None = Field(
        default=None, description="The program's name; by default, the file's stem."
    )
    float_: Literal["f32", "f64", "float32", "float64"] | None = Field(
        default=None,
        alias="float",
        description="The dtype of floats with no type to follow: else the importer's or f32.",
    )
    imports: Section[ImportForm] = Field(
        default={}, description="Other specs, relative to this one."
    )
    sizes: SectionWithNames[SizeForm] = Field(
        default={}, description="Dimensions that are open until each run reads them from an input."
    )
    variables: Section[TensorSource] = Field(
        default={}, description="Tensors that keep their values from run to run."
    )
    target: Target | None = Field(default=None, description="The devices to build for.")
    external_names: ExternalNames | None = Field(
        default=None, description="Names for feeds and results that need not be identifiers."
    )
    tests: list[Test] = Field(default=[], description="What `graphc test` runs.")


NODE_KINDS: dict[str, type[LongNode]] = {
    "expr": ExprNode,
    "op": OpNode,
    "call": CallNode,
    "repeat": RepeatNode,
    "loop": LoopNode,
    "if": IfNode,
    "switch": SwitchNode,
}
_TELLTALE_KEYS = {"if_": "if", "then": "if", "cases": "switch", "attrs": "op"}


def _node_form(value: Any, otherwise: str = "expr") -> str:
    if isinstance(value, dict):
        for kind in NODE_KINDS:
            if kind in value:
                return kind
        if otherwise == "graph" and value.keys() & InlineGraph.file_keys().keys() - {"doc"}:
            return otherwise
        # The kind's key is misspelt or missing. A good guess makes for a good message.
        guesses = [_TELLTALE_KEYS[key] for key in value if key in _TELLTALE_KEYS]
        guesses += [kind for key in value for kind in nearest(str(key), NODE_KINDS)]
        return guesses[0] if guesses else otherwise
    if isinstance(value, Model):
        kinds = (kind for kind, model in NODE_KINDS.items() if isinstance(value, model))
        return next(kinds, otherwise)
    return "expression"


if TYPE_CHECKING:
    Node: TypeAlias = (
        Expression | ExprNode | OpNode | CallNode | RepeatNode | LoopNode | IfNode | SwitchNode
    )
    Branch: TypeAlias = Node | InlineGraph
else:
    _NODES = reduce(
        operator.or_,
        (Annotated[model, tag(kind)] for kind, model in NODE_KINDS.items()),
        TaggedExpression,
    )
    Node = TypeAliasType("Node", Annotated[_NODES, choose("a node", _node_form)])
    Branch = TypeAliasType(
        "Branch",
        Annotated[
            _NODES | Annotated[InlineGraph, tag("graph")],
            choose("a branch", partial(_node_form, otherwise="graph")),
        ],
    )
