"""Cuts the long blocks of a function into functions of their own, since the time to compile one
grows faster than its length. Values that several parts of a block need lie in its *frame*."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from graphc_runtime import thresholds
from graphc_runtime.backends.native.kernels.lines import INDENT, function_of, indented

LONGEST_BLOCK = 400
LONGEST_PART = 200
_SHARE_BEFORE_A_LOOP = 4
RUN_ONCE = "RUN_ONCE"
"""Marks a function that has no loop and is in none."""

_TYPE_AND_NAME = r"(?!return |else )((?:const )?\w+ (?:\*(?:const )?)*)(\w+)"
_DECLARATION = re.compile(rf"{_TYPE_AND_NAME}(\[\d+\])?(?: = .*)?;")
_PARAMETER = re.compile(rf"(?:\(|, ){_TYPE_AND_NAME}(?=[,;)]| =)")
_WORD = re.compile(r"\w+")


def starts_loop(line: str) -> bool:
    return "for (" in line


def depth_change(line: str) -> int:
    return line.endswith("{") - line.lstrip().startswith("}")


class _Variable(NamedTuple):
    kind: str
    length: str = ""
    """In brackets, if it is an array."""

    @property
    def is_constant(self) -> bool:
        return self.kind.endswith("const ") or ("const" in self.kind and "*" not in self.kind)

    @property
    def assignable(self) -> str:
        if not self.is_constant:
            return self.kind
        return self.kind.removesuffix("const ") if "*" in self.kind else self.kind[len("const ") :]

    def copied(self, target: str, source: str) -> str:
        if self.length:
            return f"memcpy({target}, {source}, sizeof {target});"
        return f"{target} = {source};"

    def loaded(self, name: str) -> list[str]:
        """Into a local, which a loop can keep in registers."""
        copy = self.copied(name, f"frame->{name}")
        return [f"{self.kind}{name}{self.length};", copy] if self.length else [self.kind + copy]


def _declared_by(lines: Iterable[str]) -> dict[str, _Variable]:
    found = filter(None, map(_DECLARATION.fullmatch, lines))
    return {match[2]: _Variable(match[1], match[3] or "") for match in found}


def _parameters_of(header: str) -> dict[str, _Variable]:
    return {name: _Variable(kind) for kind, name in _PARAMETER.findall(header) if name != "run"}


def _statements(lines: Iterable[str]) -> Iterator[list[str]]:
    """Each with the comments before it."""
    statement, depth = [], 0
    for line in lines:
        statement.append(line)
        depth += depth_change(line)
        if not depth and not line.startswith("/*"):
            yield statement
            statement = []
    yield statement


def _in_parts(statements: Sequence[list[str]]) -> list[list[str]]:
    """A loop keeps the statements that set it up, so that the C compiler sees its constants."""
    groups: list[list[str]] = []
    ahead = 0
    for statement in reversed(statements):
        has_loop = any(map(starts_loop, statement))
        if ahead > 0 and not has_loop:
            groups[-1][:0] = statement
        else:
            groups.append([*statement])
        ahead = LONGEST_PART // _SHARE_BEFORE_A_LOOP if has_loop else ahead - len(statement)
    parts: list[list[str]] = [[]]
    for group in reversed(groups):
        if parts[-1] and len(parts[-1]) + len(group) > LONGEST_PART:
            parts.append([])
        parts[-1] += group
    return parts


class Cutter:
    def __init__(
        self,
        define: Callable[[str, str], str],
        fresh: Callable[[str], str],
        sizes_read_by: Callable[[Sequence[str]], list[str]],
    ) -> None:
        self._define, self._fresh, self._sizes_read_by = define, fresh, sizes_read_by

    def body_of(
        self, header: str, prologue: Sequence[str], lines: list[str], *, is_entry: bool
    ) -> list[str]:
        around = _parameters_of(header) | _declared_by(prologue)
        return self._block(lines, around, is_in_loop=False, runs_once=is_entry)

    def _block(
        self, lines: list[str], around: Mapping[str, _Variable], is_in_loop: bool, runs_once: bool
    ) -> list[str]:
        # Straight-line code keeps its registers.
        longest = thresholds.MOST_STRAIGHT_COST if is_in_loop else LONGEST_BLOCK
        if len(lines) <= longest:
            return lines
        statements, known = [], dict(around)
        for statement in _statements(lines):
            is_long = len(statement) > LONGEST_BLOCK
            statements.append(
                self._compound(statement, known, is_in_loop, runs_once) if is_long else statement
            )
            known |= _declared_by(statement[-1:])
        if sum(map(len, statements)) <= longest:
            return [line for statement in statements for line in statement]
        return self._calls(_in_parts(statements), around, runs_once and not is_in_loop)

    def _compound(
        self, lines: list[str], around: Mapping[str, _Variable], is_in_loop: bool, runs_once: bool
    ) -> list[str]:
        """A loop or a branch, with its blocks cut."""
        result, inner, depth = list[str](), list[str](), 0
        for line in lines:
            if depth > line.lstrip().startswith("}"):
                inner.append(line.removeprefix(INDENT))
            else:
                if inner:
                    repeats = starts_loop(header := result[-1])
                    known = {**around, **(_parameters_of(header) if repeats else {})}
                    result += indented(self._block(inner, known, is_in_loop or repeats, runs_once))
                result.append(line)
                inner = []
            depth += depth_change(line)
        return result

    def _calls(
        self, parts: Sequence[list[str]], around: Mapping[str, _Variable], runs_once: bool
    ) -> list[str]:
        declared = [*map(_declared_by, parts)]
        mentioned = [dict.fromkeys(_WORD.findall("\n".join(part))) for part in parts]
        last = {word: number for number, words in enumerate(mentioned) for word in words}
        own = {
            name: variable
            for number, variables in enumerate(declared)
            for name, variable in variables.items()
            if last[name] > number
        }
        outer = {name: around[name] for name in last if name in around and name not in own}
        changed = {name: x for name, x in outer.items() if not x.is_constant}
        last |= dict.fromkeys(changed, len(parts))
        fields = outer | own
        members = "".join(f"{x.assignable}{name}{x.length}; " for name, x in fields.items())
        record = self._define("frame", f"typedef struct {{ {members or 'char none; '}}} @;")
        frame = self._fresh("frame")
        lines = [f"{record} {frame};", *(x.copied(f"{frame}.{n}", n) for n, x in outer.items())]
        for number, part in enumerate(parts):
            loads, stores = [], []
            for name in filter(fields.__contains__, mentioned[number]):
                variable, is_new = fields[name], name in declared[number]
                loads += [] if is_new else variable.loaded(name)
                if last[name] > number and (is_new or not variable.is_constant):
                    stores.append(variable.copied(f"frame->{name}", name))
            body = [*loads, *part, *stores, "return 0;"]
            mark = f"{RUN_ONCE} " * (runs_once and not any(map(starts_loop, part)))
            header = f"KERNEL {mark}int @(Run *run, {record} *frame)"
            name = self._define("part", function_of(header, [*self._sizes_read_by(body), *body]))
            lines.append(f"if ({name}(run, &{frame})) return 1;")
        return [*lines, *(x.copied(name, f"{frame}.{name}") for name, x in changed.items())]
