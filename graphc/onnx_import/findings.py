"""Why the parts of a model cannot be imported, and the one report of them all."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.importing import Kind, all_that_is_missing

# What tells two parts apart that are refused for the same reason: a value's name, or a shape.
_PARTICULARS = re.compile(r"(?:(?<=output )|(?<=value )|(?<=defines ))`[^`]*`|\[[^]]*\]")


class Finding(NamedTuple):
    fault: Fault
    part: str
    """Such as "the input `x`", as the fault's message has it."""
    places: Sequence[str]
    """The graphs and functions around the part, innermost first."""
    op: str
    """Empty for a part that is not a node."""

    @property
    def reason(self) -> str:
        return self.fault.diagnostic.message.partition(self.part)[2].partition(": ")[2]

    @property
    def noun(self) -> str:
        return f"{self.op} node" if self.op else self.part.split()[1]


def report_of(findings: Iterable[Finding]) -> list[Fault]:
    """One fault for the model's parts, after any that are about its files."""
    of_files: list[Fault] = []
    kinds: dict[tuple[str, str], dict[tuple[str, ...], Finding]] = {}
    for found in findings:
        if found.fault.diagnostic.code.startswith("G10"):
            alike = kinds.setdefault((found.noun, _PARTICULARS.sub("", found.reason)), {})
            alike.setdefault((found.part, *found.places), found)
        else:
            of_files.append(found.fault.noting(*found.places))
    examples = [(next(iter(alike.values())), len(alike)) for alike in kinds.values()]
    if sum(count for _, count in examples) <= 1:
        return [*of_files, *(found.fault.noting(*found.places) for found, _ in examples)]
    listed = [
        Kind(x.fault.diagnostic, count, x.noun, x.reason, ", ".join([x.part, *x.places]))
        for x, count in examples
    ]
    return [*of_files, all_that_is_missing(listed)]
