"""A comparison as lines, each of which starts with its mark, as in a patch."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

from graphc.tools.columns import aligned
from graphc.tools.diff.changes import Change, Cost, Distance
from graphc_schema.diagnostics.diagnostic import printable
from graphc_schema.diagnostics.specs.sizing import spell_sizes
from graphc_schema.diagnostics.wording import byte_size, counted, shorten
from graphc_schema.ir.printer import SHOWN_DIGITS

if TYPE_CHECKING:
    from graphc.tools.diff.report import Diff

_MOST_LISTED = 30
_WIDEST = 160
_CONTEXT = 30
_MARKS = {"added": "+", "removed": "-", "changed": "~", "renamed": "~"}
_VICTIMS = {"callers": "breaks callers", "states": "breaks saved states"}
_WORK = {"multiply_adds": "multiply-adds", "elements": "elements of other ops"}
_MEMORY = {"constants": "constants", "variables": "variables", "peak": "results at their peak"}


def as_lines(diff: Diff, full: bool) -> Iterator[str]:
    sides = {"old": diff.old, "new": diff.new}.items()
    yield from aligned(([age, x.digest[:SHOWN_DIGITS], x.name] for age, x in sides), indent=0)
    for title, lines in sections(diff, full).items():
        yield from ("", title, *lines)
    if rows := cost_rows(diff):
        sizes = cost_sizes(diff)
        yield from ("", printable(f"cost at {sizes}") if sizes else "cost")
        yield from aligned(([x, old, "->", new, by] for x, old, new, by in rows), right=[1, 3, 4])
    yield from ("", f"the program {diff.verdict}")


def sections(diff: Diff, full: bool) -> dict[str, list[str]]:
    """The lines of those that have any, but for the cost."""
    renamed = [change for change in diff.structure if change.action == "renamed"]
    edited = [change for change in diff.structure if change.action != "renamed"]
    found = {
        "interface": _listed(diff.interface, _on_one_line, full),
        "structure": _listed(edited, _as_patch, full) + _renamings(renamed, full),
        "weights": _listed(diff.weights, _weight, full),
    }
    if not (diff.is_same or any(found.values())):
        found["structure"] = ["  the change is in nothing that has a name: see `build --emit ir`"]
    if diff.ops:
        counts = (f"{new - old:+,} {name}" for name, (old, new) in diff.ops.items())
        found["structure"].append(f"  ops: {', '.join(counts)}")
    return {title: [*map(printable, lines)] for title, lines in found.items() if lines}


def _listed(
    changes: Sequence[Change], lines_of: Callable[[Change], Iterator[str]], full: bool
) -> list[str]:
    shown = changes if full else [_abridged(change) for change in changes[:_MOST_LISTED]]
    lines = [line for change in shown for line in lines_of(change)]
    left = len(changes) - len(shown)
    return lines + [f"  and {left:,} more, which --full lists"] * bool(left)


def _abridged(change: Change) -> Change:
    """Long texts start a little before they differ."""
    texts = change.old or "", change.new or ""
    differences = (at for at, (x, y) in enumerate(zip_longest(*texts)) if x != y)
    start = next(differences, 0) - _CONTEXT if max(map(len, texts)) > _WIDEST else 0
    old, new = (
        text and shorten(f"...{text[start:]}" if start > 0 else text, _WIDEST)
        for text in (change.old, change.new)
    )
    return change._replace(old=old, new=new, name=shorten(change.name, _WIDEST))


def _title(change: Change) -> str:
    mark = "!" if change.breaks else _MARKS[change.action]
    words = [mark, change.kind, change.name, change.former_name and f"(was {change.former_name})"]
    if change.breaks and change.action != "changed":
        words.insert(1, change.action)
    return " ".join(filter(None, words))


def _on_one_line(change: Change) -> Iterator[str]:
    texts = " -> ".join(dict.fromkeys(filter(None, [change.old, change.new])))
    remarks = ", ".join(filter(None, [change.breaks and _VICTIMS[change.breaks], change.note]))
    yield _title(change) + f": {texts}" * bool(texts) + f"  ({remarks})" * bool(remarks)


def _as_patch(change: Change) -> Iterator[str]:
    place = f"  ({change.file}:{change.line})" if change.file else ""
    if change.old is None or change.new is None:
        yield from (line + place for line in _on_one_line(change))
    else:
        yield from (_title(change) + place, f"-     {change.old}", f"+     {change.new}")


def _renamings(changes: Sequence[Change], full: bool) -> list[str]:
    names = dict.fromkeys(f"{change.name} (was {change.former_name})" for change in changes)
    if full:
        return [f"~ renamed {name}" for name in names]
    return [f"~ {len(names):,} renamed: {shorten(', '.join(names), _WIDEST)}"] * bool(names)


def _weight(change: Change) -> Iterator[str]:
    if change.old and change.new and change.old != change.new:
        declared = "".join(change.old.partition(" = ")[:2])
        change = change._replace(new=change.new.removeprefix(declared))
    yield from _on_one_line(change)
    if change.distance and change.distance.elements > 1:
        yield f"      {_moved(change.distance)}"


def _moved(distance: Distance) -> str:
    changed, elements, largest, relative, spoilt = distance
    words = f"{changed:,} of {counted(elements, 'element')} changed"
    words += f", by at most {largest:.3g}" if largest else ""
    words += f", and by {100 * relative:.3g}% of the norm" if relative else ""
    return words + f"; {spoilt:,} became NaN or infinite" * bool(spoilt)


def _changed_costs(diff: Diff) -> list[Cost]:
    return [x for x in diff.cost if x.old.value != x.new.value]


def cost_rows(diff: Diff) -> list[list[str]]:
    """The title, the old figure, the new one and the growth of each that has changed."""
    rows = []
    for name, old, new in _changed_costs(diff):
        worded = byte_size if name in _MEMORY else "{:,}".format
        growth = _growth(old.value, new.value) if old.value else ""
        rows.append([(_WORK | _MEMORY)[name], worded(old.value), worded(new.value), growth])
    return rows


def _growth(old: int, new: int) -> str:
    return f"x{new // old:,}" if new >= 10 * old else f"{new / old - 1:+.1%}"


def cost_sizes(diff: Diff) -> str:
    old = {name: x for cost in _changed_costs(diff) for name, x in cost.old.at.items()}
    new = {name: x for cost in _changed_costs(diff) for name, x in cost.new.at.items()}
    if formerly := {name: x for name, x in old.items() if new.get(name, x) != x}:
        return f"{spell_sizes(old | new)}, and formerly at {spell_sizes(formerly)}"
    return spell_sizes(old | new)
