"""The C of a run of traced statements. It reads and computes all first, and stores last."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

from graphc_runtime.backends.native.kernels.buffers import Buffer, computed_type, stored_type
from graphc_runtime.backends.native.kernels.elements import Names, bare, filled
from graphc_runtime.backends.native.kernels.formulas import formula_for, literal
from graphc_runtime.backends.native.kernels.values import (
    Apply,
    Literal,
    Load,
    Node,
    Value,
    buffers_of,
)
from graphc_runtime.backends.native.straight.packs import (
    COST_OF_A_SHUFFLE,
    Lanes,
    Mixed,
    Packs,
    is_adjacent,
    operands_of_lanes,
)
from graphc_runtime.backends.native.straight.tracing import Trace
from graphc_schema.types import DType

_NUMBERED = re.compile(r"\$(\d+)")
_INSTRUCTIONS_AT_ONCE = 2
_COST_OF_A_CHECK = 4


class Origin(NamedTuple):
    """Of a statement."""

    hint: str
    comments: Sequence[str]


class StraightCode:
    """`turns` has the number of the statement that first needs each node or vector. The lines
    stand in that order."""

    def __init__(
        self,
        names: Names,
        trace: Trace,
        packs: Packs,
        origins: Sequence[Origin],
        turns: dict[Any, int],
    ) -> None:
        self._names, self._trace, self._packs, self._machine = names, trace, packs, packs.machine
        self._origins, self._turns = origins, turns
        self._lines: dict[int, list[str]] = defaultdict(list)
        self._texts: dict[Node | tuple[Lanes, DType], str] = {}
        self._under_way: set[Lanes] = set()
        self._hints: list[str] = []
        self._delays: list[int] = []
        """The cycles until each value is there, however many instructions run at once."""
        self.uses: set[Buffer] = set()
        self.cost = 0

    @property
    def cycles(self) -> float:
        return self.cost / _INSTRUCTIONS_AT_ONCE + max(self._delays, default=0)

    def write(
        self,
        checks: Iterable[tuple[int, Node, Callable[[str], str]]],
        needed: Iterable[Buffer],
        undeclared: Collection[Buffer],
    ) -> None:
        for turn, node, line in checks:
            self._lines[turn].append(line(self._scalar(node)))
            self.cost += _COST_OF_A_CHECK
        stores = [line for memory in needed for line in self._stores(memory, memory in undeclared)]
        self._lines[len(self._origins)] += stores

    def lines(self, fresh: Callable[[str], str]) -> Iterator[str]:
        names = defaultdict[str, str](str)

        def name(found: re.Match[str]) -> str:
            names[found[1]] = names[found[1]] or fresh(self._hints[int(found[1])])
            return names[found[1]]

        shown: Sequence[str] = ()
        for turn, (_, comments) in enumerate([*self._origins, Origin("", ())]):
            if self._lines[turn]:
                yield from (text for text in comments if text not in shown)
                yield from (_NUMBERED.sub(name, line) for line in self._lines[turn])
                shown = comments or shown

    def _stores(self, memory: Buffer, is_undeclared: bool) -> Iterator[str]:
        cells = {x: node for x, node in self._trace.cells.items() if x.buffer is memory}
        for place in sorted(cells, key=lambda place: place.offset):
            if place not in cells:
                continue
            self.cost += 1
            room = self._machine.lanes(memory.dtype.itemsize)
            row = [place._replace(offset=place.offset + at) for at in range(room)]
            nodes = tuple(cells[x] for x in itertools.takewhile(cells.__contains__, row))
            if not (lanes := self._worth_a_vector(nodes)):
                value = self._scalar(nodes[0])
                if isinstance(nodes[0], Load) and nodes[0].buffer in self._trace.written:
                    value = self._named(len(self._origins), computed_type(memory.dtype), value, 1)
                yield (
                    f"{stored_type(memory.dtype)} " * is_undeclared
                    + f"{self._element(place)} = {value};"
                )
                continue
            for each in row[: len(lanes)]:
                del cells[each]
            # Lanes to spare may go where the next store will.
            verb, how = ("store", "") if len(nodes) == room else ("store_some", f", {len(lanes)}")
            vector = self._vector(lanes, memory.dtype)
            yield f"{verb}_v{memory.dtype}(&{self._element(place)}{how}, {vector});"

    def _worth_a_vector(self, nodes: Lanes) -> Lanes:
        """The first of the nodes, if a vector has them or is soon made."""
        for length in range(len(nodes) if nodes[0].dtype.is_float else 0, 1, -1):
            mixed = self._packs.mixed(lanes := nodes[:length])
            is_cheap = not mixed.shuffles or length > 2
            if is_cheap and (len(mixed.sources) == 1 or all(x in self._packs.homes for x in lanes)):
                self._packs.plans.setdefault(lanes, mixed)
                self._turns.setdefault(lanes, len(self._origins))
                return lanes
        return ()

    def _named(self, turn: int, kind: str, text: str, cost: int) -> str:
        """The name is a number until this code is chosen."""
        name = f"${len(self._hints)}"
        self._hints.append(self._origins[min(turn, len(self._origins) - 1)].hint)
        self._lines[turn].append(f"const {kind} {name} = {bare(text)};")
        self.cost += cost
        operands = (self._delays[int(number)] for number in _NUMBERED.findall(text))
        self._delays.append(max(operands, default=0) + 2 * cost + 1)
        return name

    def _element(self, place: Load) -> str:
        self.uses |= buffers_of(Value(place, ()))
        return self._names.element(place)

    def _scalar(self, node: Node) -> str:
        if isinstance(node, Literal):
            return literal(node.number, node.dtype)
        if isinstance(node, Load):
            return self._element(node)
        if node not in self._texts:
            lanes, lane = self._packs.homes.get(node, ((), 0))
            # One lane may be made from another of the same vector.
            if lanes and lanes not in self._under_way:
                text, cost = (
                    f"{self._vector(lanes, node.dtype)}[{lane}]",
                    COST_OF_A_SHUFFLE * (lane > 0),
                )
            else:
                template, _, cost = formula_for(node)
                text = filled(template, node, [self._scalar(x) for x in node.operands])
            self._texts[node] = self._named(
                self._turns[node], computed_type(node.dtype), text, cost
            )
        return self._texts[node]

    def _vector(self, lanes: Lanes, floats: DType) -> str:
        """Bools are a mask for those floats."""
        if (lanes, floats) not in self._texts:
            mask, first = f"vi{8 * floats.itemsize}", lanes[0]
            kind = mask if first.dtype is DType.BOOL else f"v{floats}"
            named = partial(self._named, self._turns[lanes], kind)
            self._under_way.add(lanes)
            if mixed := self._packs.plans[lanes]:
                name = self._mixed(mixed, floats, kind, named)
            else:
                operands = [self._vector(x, floats) for x in operands_of_lanes(lanes)]
                _, template, cost = formula_for(cast(Apply, first))
                text = filled(cast(str, template), cast(Apply, first), operands, mask)
                name = named(f"({kind}){text}" if first.dtype is DType.BOOL else text, cost)
            self._under_way.remove(lanes)
            self._texts[lanes, floats] = name
        return self._texts[lanes, floats]

    def _mixed(
        self, mixed: Mixed, floats: DType, kind: str, named: Callable[[str, int], str]
    ) -> str:
        room = self._machine.lanes(floats.itemsize)
        picks = [*mixed.picks, *[mixed.picks[0]] * room * (len({*mixed.picks}) == 1)][:room]
        # Each part has some of the lanes, at places of its own. They are joined two by two.
        parts = deque(
            (
                self._source(x, floats, kind, named),
                {at: lane for at, (own, lane) in enumerate(picks) if own == number},
            )
            for number, x in enumerate(mixed.sources)
        )
        for _ in range(mixed.shuffles):
            first, its = parts.popleft()
            second, others = parts.popleft() if parts else (first, {})
            places = its | {at: room + lane for at, lane in others.items()}
            listed = ", ".join(str(places.get(at, at)) for at in range(room))
            text = f"MIXED(vi{8 * floats.itemsize}, {first}, {second}, {listed})"
            parts.append((named(text, COST_OF_A_SHUFFLE), {at: at for at in places}))
        return parts[0][0]

    def _source(
        self, lanes: Lanes, floats: DType, kind: str, named: Callable[[str, int], str]
    ) -> str:
        first, room = lanes[0], self._machine.lanes(floats.itemsize)
        sign = "-" * (first.dtype is DType.BOOL)
        if self._packs.plans.get(lanes, True) is None:
            return self._vector(lanes, floats)
        if is_adjacent(lanes):
            place = cast(Load, first)
            size = cast(Buffer, place.buffer).size
            has_room = isinstance(size, int) and not place.shifts and place.offset + room <= size
            address = f"&{self._element(place)}"
            if has_room or len(lanes) == room:
                return named(f"load_{kind}({address})", 1)
            return named(f"load_some_{kind}({address}, {len(lanes)})", 1)
        if len({*lanes}) == 1:
            cost = COST_OF_A_SHUFFLE if isinstance(first, Apply) else 1
            return named(f"splat_{kind}({sign}{self._scalar(first)})", cost)
        return named(f"({kind}){{{', '.join(sign + self._scalar(x) for x in lanes)}}}", 1)
