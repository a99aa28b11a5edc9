"""Names that differ from each other."""

from collections.abc import Callable, Iterable


class Namer:
    """`stem_of` makes a legal name of any hint."""

    def __init__(self, stem_of: Callable[[str], str], taken: Iterable[str] = ()) -> None:
        self._stem_of = stem_of
        self._taken = set(taken)
        self._suffixes: dict[str, int] = {}

    def fresh(self, hint: str) -> str:
        name = stem = self._stem_of(hint)
        while name in self._taken:
            self._suffixes[stem] = suffix = self._suffixes.get(stem, 0) + 1
            name = f"{stem}_{suffix}"
        self._taken.add(name)
        return name
