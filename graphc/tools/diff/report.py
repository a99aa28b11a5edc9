"""The result of a comparison."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from graphc.tools.diff.changes import Change, Cost, Side, Victim
from graphc.tools.diff.markdown import as_markdown
from graphc.tools.diff.text import as_lines
from graphc_schema.diagnostics.diagnostic import Diagnostic


@dataclass(frozen=True, repr=False)
class Diff:
    """`is_same` says that the two compute the same, however they are written. `ops` has the old and
    the new count of each op whose count has changed."""

    old: Side
    new: Side
    is_same: bool
    interface: Sequence[Change]
    structure: Sequence[Change]
    ops: Mapping[str, tuple[int, int]]
    weights: Sequence[Change]
    cost: Sequence[Cost]
    warnings: Sequence[Diagnostic]

    @property
    def breaks_callers(self) -> bool:
        return self._breaks("callers")

    @property
    def breaks_states(self) -> bool:
        return self._breaks("states")

    def _breaks(self, victim: Victim) -> bool:
        return any(change.breaks == victim for change in self.interface)

    @property
    def verdict(self) -> str:
        victims = ["callers"] * self.breaks_callers + ["saved states"] * self.breaks_states
        if victims:
            return f"breaks {' and '.join(victims)}"
        return "computes the same" if self.is_same else "has changed, and stays compatible"

    def to_text(self, *, full: bool = False) -> str:
        """Long lists and expressions are abridged, unless the report is to be `full`."""
        return "".join(f"{line}\n" for line in as_lines(self, full))

    def to_markdown(self, *, full: bool = False) -> str:
        return as_markdown(self, full)

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints."""
        return {
            "old": self.old._asdict(),
            "new": self.new._asdict(),
            "is_same": self.is_same,
            "breaks_callers": self.breaks_callers,
            "breaks_states": self.breaks_states,
            "interface": [change.to_dict() for change in self.interface],
            "structure": [change.to_dict() for change in self.structure],
            "ops": {name: {"old": old, "new": new} for name, (old, new) in self.ops.items()},
            "weights": [change.to_dict() for change in self.weights],
            "cost": {x.name: {"old": x.old._asdict(), "new": x.new._asdict()} for x in self.cost},
            "warnings": [warning.to_dict() for warning in self.warnings],
        }

    __str__ = to_text
    _repr_markdown_ = to_markdown

    def __repr__(self) -> str:
        return f"<Diff {self.old.name} -> {self.new.name}: {self.verdict}>"
