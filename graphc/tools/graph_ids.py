"""What a graph's id says of its place in the spec, which is all that a `.gcir` file keeps of that.

The compiler calls a graph that it makes for a node `NODE.KEY`. A node's fields and an imported
graph may be spelled like a key, as in `a.while` and `lib.body`. So only the last part is a key, and
only at the kind of site that has it: no graph can be called `while`.
"""

import re
from typing import NamedTuple

from graphc_schema.ir.graph import Graph
from graphc_schema.ir.sites import CallSite, IfSite, LoopSite, Site

SEARCH = "cases"
"""The key of a branch that only chooses between the halves of a `switch`."""
WHILE = ("while", "tested")
"""The keys of a loop's `while`, and of the branch that guards its call."""

_KEYS: dict[type[Site], re.Pattern[str]] = {
    CallSite: re.compile("while"),
    LoopSite: re.compile("body"),
    IfSite: re.compile("then|else|default|case[0-9]+|cases|tested"),
}
_SUFFIX = re.compile(r"'[0-9]+")


class Part(NamedTuple):
    """Both are empty for a graph that is no such part, like one that has a name of its own."""

    node: str = ""
    key: str = ""


def graph_name(graph: Graph) -> str:
    """Without what keeps apart the graphs that have one name in the spec."""
    return _SUFFIX.sub("", graph.id)


def part_of(site: Site, branch: int = 0) -> Part:
    node, _, key = graph_name(site.called_graphs[branch]).rpartition(".")
    return Part(node, key) if node and _KEYS[type(site)].fullmatch(key) else Part()
