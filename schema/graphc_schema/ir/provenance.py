"""Where a tensor or a graph comes from. Ids only keep things apart: nothing is read out of one."""

from __future__ import annotations

from enum import StrEnum
from itertools import takewhile
from typing import NamedTuple, TypeAlias

Nesting: TypeAlias = tuple[str | int, ...]
"""The nodes and the unrolled trips around a name within its graph, outermost first."""


class Label(NamedTuple):
    """A name of the spec, with the fields that lead to the value: `run/0/state.h` is the `path`
    `state.h` in trip 0 of `run`."""

    path: str
    nesting: Nesting = ()
    is_derived: bool = False
    """Whether the spec did not write it, but it is made of names that it did: `d.x`, `a_or_b`."""

    def __str__(self) -> str:
        return "/".join([*map(str, self.nesting), self.path]) if self.nesting else self.path


class Role(StrEnum):
    """What a graph is to a node, or to the graph that it was made from."""

    CALLEE = "callee"
    BODY = "body"
    WHILE = "while"
    TESTED = "tested"
    """The branch that calls a `while`, for a trip that nothing else has ruled out."""
    THEN = "then"
    ELSE = "else"
    CASE = "case"
    DEFAULT = "default"
    SEARCH = "cases"
    """A branch that only chooses between the halves of a `switch`."""
    REPEAT = "repeat"
    """The body that `repeat` wraps around a call."""
    BACKWARD = "backward"
    REVERSED = "reversed"
    """The body of the loop that goes back over another's trips."""
    ROWS = "rows"
    """What `vmap` makes of a graph: the same, for all rows at once."""
    RECOMPUTED = "recomputed"
    """Computes again what was not kept. Inlining could merge that with the first time."""
    TANGENT = "tangent"
    """A graph that computes its tangents too."""
    SKIPPED = "skipped"
    """The branch for a trip that is not made."""


ARMS = frozenset({Role.THEN, Role.ELSE, Role.CASE, Role.DEFAULT})
"""The branches that a spec writes."""
_TRANSFORMED = {Role.BACKWARD, Role.ROWS, Role.RECOMPUTED, Role.TANGENT}
_OF_A_NODE = ARMS | {Role.BODY, Role.WHILE, Role.TESTED, Role.SEARCH}


class Origin(NamedTuple):
    """`name` is that of a graph or a node of the spec, and `roles` lead from it to this graph: the
    way back through the body of `run` has the roles body and backward."""

    name: str
    roles: tuple[Role, ...] = ()
    case: int = 0
    in_library: bool = False

    @property
    def role(self) -> Role:
        return self.roles[-1] if self.roles else Role.CALLEE

    @property
    def node(self) -> str:
        """The loop or the choice that the graph is a part of, if it is one."""
        return self.name if self.role in _OF_A_NODE else ""

    @property
    def keys(self) -> list[str]:
        """The roles as a path spells them."""
        return [f"case{self.case}" if role is Role.CASE else role.value for role in self.roles]

    @property
    def forward(self) -> Origin:
        """That of the graph which a transform made this one from, or else this one."""
        roles = takewhile(lambda role: role not in _TRANSFORMED, self.roles)
        return self._replace(roles=tuple(roles))

    def derived(self, *roles: Role) -> Origin:
        return self._replace(roles=(*self.roles, *roles))

    def local(self, label: Label) -> Label:
        """The names in an arm repeat its node, which the site of that arm has already."""
        repeats = label.nesting[:1] == (self.name,) and self.role in ARMS
        return label._replace(nesting=label.nesting[1:]) if repeats else label

    def __str__(self) -> str:
        return ".".join([self.name, *self.keys])
