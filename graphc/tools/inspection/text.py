"""A program's facts as text."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from graphc.tools.columns import aligned
from graphc.tools.inspection.facts import Facts
from graphc_schema.diagnostics.wording import byte_size, counted
from graphc_schema.ir.printer import SHOWN_DIGITS
from graphc_schema.types.sizes import Bounds

_KINDS = {"node": "", "row": "scan"}
_TITLES = {
    "peak": "results of ops, at their peak",
    "multiply_adds": "multiply-adds",
    "elements": "elements of other ops",
}
_WIDEST_FORMULA = 66


def as_lines(facts: Facts) -> Iterator[str]:
    target = facts["target"]
    counts = [counted(target[f"{key.lower()}s"], key) for key in ("IPU", "replica")]
    yield ", ".join([f"program {facts['name']}", *(s for s in counts if not s.startswith("1 "))])
    if facts["digest"]:
        yield f"digest {facts['digest']}"
    if target["remote"]:
        yield f"remote on an IPU: {', '.join(target['remote'])}"
    if "sizes" in facts:
        yield from ("", "sizes")
        yield from aligned(_size_rows(facts))
    for title in ("inputs", "outputs", "variables"):
        if facts[title]:
            yield from ("", title)
            yield from aligned([t["name"], t["type"], _bytes(t["bytes"])] for t in facts[title])
    if facts["weights"]:
        yield from ("", "weights")
        yield from aligned(map(_weight_row, facts["weights"]))
    for graph in facts["graphs"]:
        if graph["values"] or graph["sites"]:
            yield from ("", f"graph {graph['id']}")
        yield from aligned(map(_value_row, graph["values"]))
        for site in graph["sites"]:
            yield from _site_lines(site)
    yield from ("", counted(sum(facts["ops"].values()), "op"))
    yield from aligned(([name, f"{count:,}"] for name, count in facts["ops"].items()), right=[1])
    yield from ("", "memory")
    yield from _amount_lines(facts["memory"], _bytes)
    if "cost" in facts:
        yield from ("", "cost of a run, at most")
        yield from _amount_lines(facts["cost"], lambda x: f"{x:,}" if isinstance(x, int) else x)
    if facts["left_to_numpy"]:
        yield from ("", "left to numpy by the native back end")
        yield from aligned([op["op"], _place(op)] for op in facts["left_to_numpy"])


def _size_rows(facts: Facts) -> Iterator[list[str]]:
    for size in facts["sizes"]:
        yield [size["name"], str(Bounds(*(size[key] for key in Bounds._fields))), ""]
    for name, value in facts["pinned"].items():
        yield [name, f"pinned to {value}", ""]
    for premise in facts["premises"]:
        yield ["assert", " ".join(premise["text"].split()), _place(premise)]


def _weight_row(weight: Facts) -> list[str]:
    checksum = f"sha256:{weight['checksum'][:SHOWN_DIGITS]}" if weight["checksum"] else ""
    return [weight["name"], weight["type"], weight["kind"], checksum]


def _bytes(amount: int | str) -> str:
    return byte_size(amount) if isinstance(amount, int) else f"{amount} bytes"


def _amount_lines(amounts: Facts, worded: Callable[[int | str], str]) -> list[str]:
    rows = [
        ["" if number else _TITLES.get(name, name), line]
        for name, amount in amounts.items()
        for number, line in enumerate(_broken(worded(amount)))
    ]
    return aligned(rows, right=[1] if all(type(x) is int for x in amounts.values()) else [])


def _broken(formula: str) -> list[str]:
    """A long one, into a line for each operand of a `maximum`, or else for each term."""
    if len(formula) <= _WIDEST_FORMULA:
        return [formula]
    lines, is_maximum = [""], formula.startswith("maximum(")
    for word in formula.split(" "):
        line = lines[-1].removeprefix("maximum(")
        if line.count("(") == line.count(")") and (
            line.endswith(", ") if is_maximum else word in ("+", "-")
        ):
            lines.append(" " * len("maximum(") * is_maximum)
        lines[-1] += f"{word} "
    return [line.rstrip() for line in lines]


def _place(facts: Facts) -> str:
    return f"{facts['file']}:{facts['line']}" if facts["file"] else ""


def _value_row(value: Facts) -> list[str]:
    kind = _KINDS.get(value["kind"], str(value["kind"]))
    return [value["name"], value["type"] or f"= {value['value']}", kind, _place(value)]


def _site_lines(site: Facts) -> Iterator[str]:
    for graph in site["graphs"]:
        title = " ".join(filter(None, [site["kind"], site["node"]]))
        branch = f", {graph['branch']}" if graph["branch"] else ""
        yield ""
        yield f"  {title}{branch}: graph {graph['id']}  {_place(site)}".rstrip()
        rows = [
            [side, _end(link, "parent"), arrow, _end(link, "graph"), link["type"], link["role"]]
            for side, arrow in (("in", "->"), ("out", "<-"))
            for link in graph[f"{side}puts"]
        ]
        yield from aligned(rows, indent=4)


def _end(link: Facts, side: str) -> str:
    return f"{link[f'{side}_index']} {link[side]}"
