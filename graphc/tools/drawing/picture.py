"""What a drawing shows, whatever its format. All text here is raw: each format escapes it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, TypeAlias

from graphc_schema.diagnostics.span import Span
from graphc_schema.ir.graph import Graph
from graphc_schema.types import TensorInfo

Callees: TypeAlias = tuple[Graph, ...]
"""The graphs that one box calls."""


class BoxKind(StrEnum):
    INPUT = "input"
    CONSTANT = "constant"
    VARIABLE = "variable"
    OUTPUT = "output"
    NODE = "node"
    FOLDED = "folded call"
    COPY = "copy between IPUs"
    PORT = "port"
    """Where a value enters or leaves a group."""
    CARRY = "carry"


class GroupKind(StrEnum):
    PROGRAM = "program"
    CALL = "call"
    LOOP = "loop"
    IF = "if"
    BRANCH = "branch"


class EdgeKind(StrEnum):
    VALUE = "value"
    CAPTURE = "capture"
    CARRY = "carry"
    UPDATE = "update"
    CONTROL = "control"

    @property
    def leads_back(self) -> bool:
        return self in (EdgeKind.CARRY, EdgeKind.UPDATE)


@dataclass(eq=False)
class Box:
    id: str
    kind: BoxKind
    title: str
    text: str
    values: dict[str, TensorInfo]
    span: Span | None
    ipu: int | None = None
    folded: Callees = ()

    @property
    def type(self) -> str:
        infos = list(self.values.values())
        return f"{len(infos)} tensors" if len(infos) > 1 else "".join(map(str, infos))


@dataclass(eq=False)
class Group:
    id: str
    kind: GroupKind
    title: str
    values: dict[str, TensorInfo] = field(default_factory=dict)
    span: Span | None = None
    members: list[Box | Group] = field(default_factory=list)

    def contents(self) -> Iterator[Box | Group]:
        for member in self.members:
            yield member
            if isinstance(member, Group):
                yield from member.contents()

    def boxes(self) -> Iterator[Box]:
        return (member for member in self.contents() if isinstance(member, Box))


class Edge(NamedTuple):
    source: Box
    target: Box | Group
    kind: EdgeKind
    label: str = ""


class Picture(NamedTuple):
    """`sizes` has a line for each size and each assertion on them. `insides` are the pictures of
    what folded boxes hold, for a format that can open them."""

    root: Group
    edges: list[Edge]
    sizes: Sequence[str] = ()
    insides: Mapping[Callees, Picture] = {}

    @property
    def edge_kinds(self) -> list[EdgeKind]:
        used = {edge.kind for edge in self.edges}
        return [kind for kind in EdgeKind if kind in used]

    @property
    def ipus(self) -> list[int]:
        return sorted({box.ipu for box in self.root.boxes() if box.ipu is not None})
