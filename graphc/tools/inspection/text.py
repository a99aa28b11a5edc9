"""A program's facts as text."""

from __future__ import annotations

from collections.abc import Iterator

from graphc.tools.columns import aligned
from graphc.tools.inspection.facts import Facts
from graphc_schema.diagnostics.wording import byte_size, counted

_KINDS = {"node": "", "row": "scan"}
_MEMORY = {"peak": "results of ops, at their peak"}


def as_lines(facts: Facts) -> Iterator[str]:
    target = facts["target"]
    sizes = [counted(target[f"{key.lower()}s"], key) for key in ("IPU", "replica")]
    yield ", ".join([f"program {facts['name']}", *(s for s in sizes if not s.startswith("1 "))])
    for title in ("inputs", "outputs", "variables"):
        if facts[title]:
            yield from ("", title)
            yield from aligned([t["name"], t["type"], byte_size(t["bytes"])] for t in facts[title])
    for graph in facts["graphs"]:
        if graph["values"] or graph["sites"]:
            yield from ("", f"graph {graph['id']}")
        yield from aligned(map(_value_row, graph["values"]))
        for site in graph["sites"]:
            yield from _site_lines(site)
    yield from ("", counted(sum(facts["ops"].values()), "op"))
    yield from aligned(([name, f"{count:,}"] for name, count in facts["ops"].items()), right=[1])
    yield from ("", "memory")
    rows = ([_MEMORY.get(name, name), byte_size(size)] for name, size in facts["memory"].items())
    yield from aligned(rows, right=[1])
    if facts["left_to_numpy"]:
        yield from ("", "left to numpy by the native back end")
        yield from aligned([op["op"], _place(op)] for op in facts["left_to_numpy"])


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
