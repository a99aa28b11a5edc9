"""The records that a comparison is made of."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from graphc.compilation import Compilation
from graphc_schema.diagnostics.diagnostic import Diagnostic

Victim: TypeAlias = Literal["callers", "states"]


class Version(NamedTuple):
    """One of the two programs, under the name that the report gives it."""

    name: str
    compilation: Compilation
    warnings: Sequence[Diagnostic] = ()


class Side(NamedTuple):
    """The same, as a report keeps it."""

    name: str
    digest: str


class Distance(NamedTuple):
    """How far a tensor's elements have moved. `largest` is the greatest step, and `relative` the
    norm of all the steps over that of the old elements. Both leave out what is not finite."""

    changed: int
    elements: int
    largest: float | None
    relative: float | None
    newly_not_finite: int


class Change(NamedTuple):
    """`old` is None for what was added, and `new` for what was removed. What only has another name
    or place has the same text in both."""

    kind: str
    name: str
    old: str | None
    new: str | None
    breaks: Victim | None = None
    note: str | None = None
    former_name: str | None = None
    file: str | None = None
    line: int | None = None
    distance: Distance | None = None

    @property
    def action(self) -> str:
        if self.old is None or self.new is None:
            return "added" if self.old is None else "removed"
        return "renamed" if self.former_name and self.old == self.new else "changed"

    def to_dict(self) -> dict[str, object]:
        distance = self.distance and self.distance._asdict()
        return {"action": self.action, **self._asdict(), "distance": distance}


class Amount(NamedTuple):
    """A cost: its `value` at the sizes `at`, and its `formula` if it depends on any."""

    value: int
    formula: str | None
    at: Mapping[str, int]


class Cost(NamedTuple):
    name: str
    old: Amount
    new: Amount


def changes_between(kind: str, old: Mapping[str, str], new: Mapping[str, str]) -> list[Change]:
    """Of two sets of named texts."""
    names = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    return [Change(kind, name, old.get(name), new.get(name)) for name in names]
