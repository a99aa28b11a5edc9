"""The edits that mend a problem, as data that an editor can apply."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from graphc_schema.diagnostics.span import Span


class Fix(NamedTuple):
    """`text` takes the place of all that a diagnostic marks, or of the word there that it
    `respells`."""

    title: str
    text: str
    respells: bool = False

    def place_in(self, marked: Span) -> Span | None:
        """Beside a misspelt word, a place may hold quotes, a folder, a keyword, or the import
        before a graph's name."""
        if not self.respells:
            return marked
        from difflib import SequenceMatcher

        source, start, _ = marked
        parts = []
        for word in re.finditer(r"""[^\s"'/=*,()\[\]{}]+""", marked.text):
            starts = [0, *(dot.end() for dot in re.finditer(r"\.", word[0]))]
            # Leave at least as many dots as the new text has.
            for at in starts[: max(1, len(starts) - self.text.count("."))]:
                parts.append(Span(source, start + word.start() + at, start + word.end()))

        def likeness(part: Span) -> float:
            return SequenceMatcher(None, part.text[:200], self.text).ratio()

        return max(parts, key=likeness, default=None)


class Advice(str):
    """A help text that brings its fixes along to the diagnostic that it is given to."""

    fixes: tuple[Fix, ...] = ()

    def fixed_by(self, fixes: Iterable[Fix]) -> Advice:
        self.fixes = tuple(fixes)
        return self
