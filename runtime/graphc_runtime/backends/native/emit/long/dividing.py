"""Divides a large program among files, which compile side by side."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from graphc_runtime.backends.native.emit.library import reached_from
from graphc_runtime.backends.native.emit.long.cutting import RUN_ONCE

LINES_OF_A_FILE = 600
"""Starting a compiler takes as long as some 150."""
_MOST_FILES_OF_A_KIND = 8
_RUN_ONCE_GAIN = 4
_HEADER = re.compile(r"(KERNEL |static (?!inline)|)([^{;=#(/]* (\w+)\([^{;]*\)) \{")


class Share(NamedTuple):
    code: list[str]
    is_hot: bool = True


def divided(code: Sequence[str], definitions: Mapping[str, str]) -> list[Share]:
    """Each function goes to one file. Inline ones, types and tables go wherever they are
    used. `definitions` has the texts of those under their names."""
    names = {text: name for name, text in definitions.items()}
    declarations: dict[str, str] = {}
    functions: dict[bool, list[str]] = {True: [], False: []}
    for text in code:
        header = _HEADER.match(text) if not text.startswith(("INLINE", "static inline")) else None
        if header:
            linkage = "IN_ONE_FILE " * bool(header[1])
            declarations[header[3]] = f"{linkage}{header[2]};"
            functions[RUN_ONCE not in header[2]].append(linkage + text[len(header[1]) :])
        else:
            declarations[names[text]] = text
    groups = [
        (group, is_hot)
        for is_hot, texts in functions.items()
        for group in _balanced(texts, LINES_OF_A_FILE * (1 if is_hot else _RUN_ONCE_GAIN))
    ]
    if len(groups) < 2:
        return [Share([*code])]
    return [Share([*reached_from(group, declarations), *group], is_hot) for group, is_hot in groups]


def _balanced(texts: Sequence[str], lines_of_each: int) -> list[list[str]]:
    lengths = {text: 1 + text.count("\n") for text in texts}
    count = min(1 + sum(lengths.values()) // lines_of_each, _MOST_FILES_OF_A_KIND, len(texts))
    groups, totals = [list[str]() for _ in range(count)], [0] * count
    for text in sorted(texts, key=lengths.__getitem__, reverse=True):
        shortest = totals.index(min(totals))
        groups[shortest].append(text)
        totals[shortest] += lengths[text]
    return groups
