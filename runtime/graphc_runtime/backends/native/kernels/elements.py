"""Writes the C that computes a formula's nodes at one position."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, cast

from graphc_runtime.backends.native.kernels.amounts import Amount
from graphc_runtime.backends.native.kernels.buffers import Buffer, computed_type
from graphc_runtime.backends.native.kernels.formulas import (
    ADDED_TO_TARGET,
    TOGETHER,
    formula_for,
    literal,
)
from graphc_runtime.backends.native.kernels.lines import Lines
from graphc_runtime.backends.native.kernels.values import (
    Apply,
    Literal,
    Load,
    Node,
    loads_in,
    nodes_in,
    operands_of,
)
from graphc_schema.ops.elementwise import ADD
from graphc_schema.types import Dim, DType

_LONGEST_NESTED = 56


class Position(NamedTuple):
    """The loop variable of each axis. A vector has `lanes` elements along `axis`, from `ahead`
    steps past that axis's variable. It has room for `full` lanes of `width` bytes. Where only a run
    knows how many it has, `lanes` is an expression."""

    variables: Sequence[str]
    axis: int | None = None
    lanes: int | str = 1
    ahead: int = 0
    width: int = 0
    full: int = 1


class Names:
    """How a formula's parts are spelled where it is needed. A kernel has parameters instead."""

    def __init__(self, count: Callable[[Amount | Dim], str]) -> None:
        self.count = count

    def base(self, load: Load) -> str:
        """The pointer that a load's strides start from; or the value, for a variable or a count."""
        if load.buffer is None:
            return f"(i64)({self.start_of(load)})"
        if load.buffer.is_variable or self.start_of(load) == "0":
            return load.buffer.name
        return f"({self.pointer_to(load)})"

    def element(self, place: Load) -> str:
        """The first of a load."""
        if place.buffer is None or place.buffer.is_variable:
            return self.base(place)
        return f"{place.buffer.name}[{self.start_of(place)}]"

    def number(self, node: Literal) -> str:
        return literal(node.number, node.dtype)

    def template(self, node: Apply) -> str:
        """For the scalar form of a node."""
        return formula_for(node).scalar

    def start_of(self, load: Load) -> str:
        """The offset of a load's first element."""
        shifts = ((x.name if isinstance(x, Buffer) else self.count(x), by) for x, by in load.shifts)
        return self.linear(shifts, load.offset)

    def pointer_to(self, load: Load) -> str:
        buffer, start = cast(Buffer, load.buffer), self.start_of(load)
        if buffer.is_variable:
            return f"&{buffer.name}"
        start = start if start.isdecimal() else f"({start})"
        return buffer.name if start == "0" else f"{buffer.name} + {start}"

    def linear(self, terms: Iterable[tuple[str, Dim]], constant: Dim = 0) -> str:
        parts = [
            name if factor == 1 else f"{name} * {self.count(factor)}"
            for name, factor in terms
            if factor and name != "0"
        ]
        return " + ".join([*parts, self.count(constant)] if constant or not parts else parts)


def varies_along(node: Node, axis: int) -> bool:
    return any(load.strides[axis] for load in loads_in(node))


def outputs_of(target: Load, root: Node) -> list[tuple[Load, Node]]:
    """Each place that storing the formula writes, and what it gets."""
    if not isinstance(root, Apply) or root.definition is not TOGETHER:
        return [(target, root)]
    places = cast(Sequence[Load], (*root.operands[:-1:2], target))
    return [*zip(places, (*root.operands[1::2], root.operands[-1]), strict=True)]


class Elements:
    """As scalars. `known` has those that stand in variables already."""

    def __init__(
        self,
        roots: Sequence[Node],
        names: Names,
        lines: Lines,
        position: Position,
        known: Mapping[Node, str] = {},
    ) -> None:
        self._names, self._lines, self._position = names, lines, position
        self._uses = Counter(x for root in roots for y in nodes_in(root) for x in operands_of(y))
        self._scalars = dict(known)

    def kind(self, dtype: DType) -> str:
        return computed_type(dtype)

    def value(self, node: Node) -> str:
        return self.scalar(node)

    def scalar(self, node: Node) -> str:
        if node not in self._scalars:
            if isinstance(node, Apply):
                text = filled(self._names.template(node), node, map(self.scalar, node.operands))
            elif isinstance(node, Load):
                text = self._widened(node, self._element(node, self._position))
            else:
                text = self._names.number(node)
            self._scalars[node] = self._named(node, computed_type(node.dtype), text)
        return self._scalars[node]

    def computed(self, target: Load, root: Node, *, is_held: bool = False) -> Callable[[], None]:
        """Reads all that the formula needs, and gives what then stores it. If it `is_held`, other
        code may come between."""
        outputs = outputs_of(target, root)
        stores = [self._ready(*pair, is_held or len(outputs) > 1) for pair in outputs]
        return lambda: self._lines.add(*itertools.chain(*stores))

    def _ready(self, target: Load, node: Node, is_held: bool) -> list[str]:
        is_added = isinstance(node, Apply) and node.definition is ADDED_TO_TARGET
        text = self.scalar(operands_of(node)[0] if is_added else node)
        text = self._lines.temporary(computed_type(node.dtype), text) if is_held else text
        return [self._assignment(target, self._element(target, self._position), text, is_added)]

    def store(self, target: Load, text: str) -> None:
        self._lines.add(self._assignment(target, self._element(target, self._position), text))

    def _assignment(self, target: Load, element: str, text: str, is_added: bool = False) -> str:
        if is_added:
            total = Apply(ADD, target.dtype, (target, target))
            text = filled(formula_for(total).scalar, total, [self._widened(target, element), text])
        value = f"narrow_{target.dtype}({text})" if target.dtype.is_half else bare(text)
        return f"{element} = {value};"

    def _named(self, node: Node, kind: str, text: str) -> str:
        is_worth_a_name = self._uses[node] > 1 or len(text) > _LONGEST_NESTED
        if is_worth_a_name and not text.isidentifier() and not isinstance(node, Literal):
            return self._lines.temporary(kind, text)
        return text

    def _element(self, load: Load, at: Position, lane: str = "", lookup: str = "") -> str:
        """`lookup` is the value of the load's own, where that differs from lane to lane."""
        if not load.strides and not load.lookup:
            return self._names.element(load)
        stride = 0 if at.axis is None else load.strides[at.axis]
        terms = [*zip(at.variables, load.strides, strict=True), (lane, stride if lane else 0)]
        if load.lookup:
            terms.append((lookup or self.scalar(load.lookup), 1))
        base = self._names.base(load)
        if isinstance(stride, int):
            index = self._names.linear(terms, at.ahead * stride)
        else:
            index = self._names.linear([*terms, (str(at.ahead), stride)])
        if load.buffer is None:
            return f"({base} + {index})"
        return base if load.buffer.is_variable else f"{base}[{index}]"

    @staticmethod
    def _widened(load: Load, element: str) -> str:
        return f"widen_{load.dtype}({element})" if load.dtype.is_half else element


def filled(template: str, node: Apply, operands: Iterable[str], mask: str = "") -> str:
    """`mask` is the vector type of bools."""
    dtype = node.operands[-1].dtype
    scalar = computed_type(dtype)
    vector = mask if dtype is DType.BOOL else f"v{scalar}"
    return template.format(*operands, T=scalar, V=vector, F="f" * (scalar == "f32"))


def bare(text: str) -> str:
    """An expression without the parentheses around the whole of it."""
    depths = itertools.accumulate({"(": 1, ")": -1}.get(char, 0) for char in text[:-1])
    return text[1:-1] if text.startswith("(") and all(depths) else text
