"""The manual page of each code. A family's pages are the sections of one file in `pages/`."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

_HEADING = re.compile(r"^## (G[0-9]{4}): (.+)$", re.MULTILINE)


class Page(NamedTuple):
    code: str
    title: str
    text: str
    """Markdown: what the problem means, an example that has it, and that example corrected."""

    def __str__(self) -> str:
        return f"# {self.code}: {self.title}\n\n{self.text}"


@cache
def manual_pages() -> dict[str, Page]:
    pages = {}
    for path in sorted(Path(__file__).parent.glob("*/pages/*.md")):
        _, *parts = _HEADING.split(path.read_text(encoding="utf-8"))
        for code, title, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            pages[code] = Page(code, title, text.strip())
    return dict(sorted(pages.items()))
