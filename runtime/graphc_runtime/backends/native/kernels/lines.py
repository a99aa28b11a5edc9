"""Indented lines of C."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

INDENT = "    "
_DECLARATION = re.compile(
    r" *(?:const )?(?:v?[fiu]\d+|char) (?:\*const |\*)?(\w+)(?: = [^;]*|\[\d+\])?;( /\*.*)?"
)


class Lines:
    """`fresh` makes the name of a temporary. By default they count from `t0` in each function."""

    def __init__(self, fresh: Callable[[], str] | None = None) -> None:
        self.texts: list[str] = []
        self._depth = 0
        self._fresh = fresh or map("t{}".format, itertools.count()).__next__

    def add(self, *texts: str) -> None:
        self.texts += [INDENT * self._depth + text for text in texts]

    def temporary(self, kind: str, text: str, *, constant: bool = True) -> str:
        if constant and text.isidentifier():
            return text
        name = self._fresh()
        self.add(f"{'const ' * constant}{kind} {name} = {text};")
        return name

    @contextmanager
    def block(self, header: str = "") -> Iterator[None]:
        self.add(f"{header} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.add("}")


def counting(variable: str, first: object, last: object, step: int | str = 1) -> str:
    advance = f"{variable}++" if str(step) == "1" else f"{variable} += {step}"
    return f"for (i64 {variable} = {first}; {variable} < {last}; {advance})"


def indented(texts: Iterable[str]) -> list[str]:
    return [INDENT + text for text in texts]


def without_unused(lines: Sequence[str]) -> list[str]:
    """A value is named before it is known whether anything reads it."""
    words = [re.findall(r"\w+", line.partition("/*")[0]) for line in lines]
    mentions, kept = Counter(itertools.chain(*words)), []
    for line, own in zip(lines[::-1], words[::-1], strict=True):
        if (declared := _DECLARATION.fullmatch(line)) and mentions[declared[1]] == 1:
            mentions.subtract(own)
        else:
            kept.append(line)
    return kept[::-1]


def function_of(header: str, body: Iterable[str]) -> str:
    return "\n".join([f"{header} {{", *indented(body), "}"])
