"""Writes the C that computes a formula's nodes at one position, as scalars or as a vector."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, cast

from graphc_runtime.backends.native.kernels.amounts import Amount
from graphc_runtime.backends.native.kernels.buffers import Buffer, computed_type
from graphc_runtime.backends.native.kernels.formulas import formula_for, literal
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
from graphc_schema.ops.elementwise import CAST
from graphc_schema.types import Dim, DType

_LONGEST_NESTED = 56


class Position(NamedTuple):
    """The loop variable of each axis. A vector has `lanes` elements along `axis`, from `ahead`
    steps past that axis's variable. It has room for `full` lanes of `width` bytes. Where only a run
    knows how many it has, `lanes` is a variable."""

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


def is_converting_load(node: Node) -> bool:
    """Whether it is a cast of numbers that are loaded one by one, so that their width is no
    matter."""
    if not isinstance(node, Apply) or node.definition is not CAST:
        return False
    [source] = node.operands
    return (
        isinstance(source, Load)
        and source.dtype is not DType.BOOL
        and not (source.buffer and source.dtype.itemsize == node.dtype.itemsize)
    )


def vector_nodes(root: Node, axis: int) -> list[Node]:
    """The nodes that are held in vectors, when the others are the same in every lane."""
    varying: set[Node] = set()
    for node in nodes_in(root):
        if (isinstance(node, Load) and node.strides[axis]) or not varying.isdisjoint(
            operands_of(node)
        ):
            varying.add(node)
    held = {root} & varying
    for node in reversed(nodes_in(root)):
        if node in held and isinstance(node, Apply) and not is_converting_load(node):
            held |= varying.intersection(node.operands)
    return [node for node in nodes_in(root) if node in held]


def widths_of(nodes: Iterable[Node]) -> set[int]:
    return {node.dtype.itemsize for node in nodes if node.dtype is not DType.BOOL}


class Elements:
    def __init__(self, root: Node, names: Names, lines: Lines, position: Position) -> None:
        self._names, self._lines, self._position = names, lines, position
        self._uses = Counter(x for node in nodes_in(root) for x in operands_of(node))
        self._held = set() if position.axis is None else set(vector_nodes(root, position.axis))
        self._texts: dict[tuple[Node, bool], str] = {}

    def vector_type(self, dtype: DType) -> str:
        return f"vi{8 * self._position.width}" if dtype is DType.BOOL else f"v{dtype}"

    def scalar(self, node: Node) -> str:
        if (node, False) not in self._texts:
            if isinstance(node, Apply):
                text = self._filled(
                    self._names.template(node), node, map(self.scalar, node.operands)
                )
            else:
                text = self._read(node) if isinstance(node, Load) else self._names.number(node)
            self._texts[node, False] = self._named(node, computed_type(node.dtype), text)
        return self._texts[node, False]

    def vector(self, node: Node) -> str:
        kind = self.vector_type(node.dtype)
        if node not in self._held:
            return f"splat_{kind}({'-' * (node.dtype is DType.BOOL)}{self.scalar(node)})"
        if (node, True) not in self._texts:
            text = (
                self._applied(node) if isinstance(node, Apply) else self._loaded(cast(Load, node))
            )
            self._texts[node, True] = self._named(node, kind, text)
        return self._texts[node, True]

    def store(self, target: Load, text: str) -> None:
        if self._position.axis is None:
            value = f"narrow_{target.dtype}({text})" if target.dtype.is_half else bare(text)
            self._lines.add(f"{self._element(target)} = {value};")
        elif target.dtype is DType.BOOL and self._is_whole(target):
            self._lines.add(
                f"store_mask_{self.vector_type(DType.BOOL)}({self._address(target)}, {bare(text)});"
            )
        elif target.dtype is DType.BOOL:
            mask = self._lines.temporary(self.vector_type(target.dtype), text)
            self._lines.add(
                f"{self._each_lane} {self._element(target, 'lane')} = {mask}[lane] & 1;"
            )
        else:
            kind, stride = self.vector_type(target.dtype), target.strides[self._position.axis]
            verb, how = self._access("store", "scatter", stride)
            self._lines.add(f"{verb}_{kind}({self._address(target)}{how}, {bare(text)});")

    @property
    def _each_lane(self) -> str:
        return f"for (int lane = 0; lane < {self._position.lanes}; lane++)"

    def _is_whole(self, load: Load) -> bool:
        axis = self._position.axis
        return axis is not None and self._is_one_piece(load.strides[axis]) and not load.lookup

    def _is_one_piece(self, stride: Dim) -> bool:
        return stride == 1 and self._position.lanes == self._position.full

    def _access(self, dense: str, strided: str, stride: Dim) -> tuple[str, str]:
        lanes = self._position.lanes
        if self._is_one_piece(stride):
            return dense, ""
        if isinstance(lanes, str) and stride == 1:
            return f"{dense}_some", f", {lanes}"
        return strided + "_some" * isinstance(lanes, str), f", {self._names.count(stride)}, {lanes}"

    def _named(self, node: Node, kind: str, text: str) -> str:
        is_worth_a_name = self._uses[node] > 1 or len(text) > _LONGEST_NESTED
        if is_worth_a_name and not text.isidentifier() and not isinstance(node, Literal):
            return self._lines.temporary(kind, text)
        return text

    def _filled(self, template: str, node: Apply, operands: Iterable[str]) -> str:
        return filled(template, node, operands, self.vector_type(DType.BOOL))

    def _applied(self, node: Apply) -> str:
        formula = formula_for(node)
        if is_converting_load(node):
            source = self._read(cast(Load, node.operands[0]), "lane")
            return self._by_lane(node, self._filled(formula.scalar, node, [source]))
        if formula.vector:
            text = self._filled(formula.vector, node, map(self.vector, node.operands))
            # Compilers differ on which integer type a comparison's lanes have.
            return f"({self.vector_type(node.dtype)}){text}" if node.dtype is DType.BOOL else text
        lanes = [
            f"{self._lines.temporary(self.vector_type(x.dtype), self.vector(x))}[lane]"
            if x in self._held
            else self.scalar(x)
            for x in node.operands
        ]
        return self._by_lane(node, self._filled(formula.scalar, node, lanes))

    def _loaded(self, load: Load) -> str:
        axis = cast(int, self._position.axis)
        if load.dtype is DType.BOOL and self._is_whole(load):
            return f"load_mask_{self.vector_type(DType.BOOL)}({self._address(load)})"
        is_looked_up = load.lookup and load.lookup.strides[axis]
        if not load.buffer or load.dtype is DType.BOOL or is_looked_up:
            return self._by_lane(load, self._read(load, "lane"))
        verb, how = self._access("load", "gather", load.strides[axis])
        return f"{verb}_{self.vector_type(load.dtype)}({self._address(load)}{how})"

    def _by_lane(self, node: Node, text: str) -> str:
        name = self._lines.temporary(self.vector_type(node.dtype), "{0}", constant=False)
        value = f"-({bare(text)})" if node.dtype is DType.BOOL else bare(text)
        self._lines.add(f"{self._each_lane} {name}[lane] = {value};")
        return name

    def _index(self, load: Load, lane: str = "") -> str:
        variables, axis, _, ahead, *_ = self._position
        stride = 0 if axis is None else load.strides[axis]
        terms = [*zip(variables, load.strides, strict=True), (lane, stride if lane else 0)]
        if load.lookup:
            terms.append((self._read(load.lookup, lane), 1))
        if isinstance(stride, int):
            return self._names.linear(terms, ahead * stride)
        return self._names.linear([*terms, (str(ahead), stride)])

    def _element(self, load: Load, lane: str = "") -> str:
        if not load.strides and not load.lookup:
            return self._names.element(load)
        base, index = self._names.base(load), self._index(load, lane)
        if load.buffer is None:
            return f"({base} + {index})"
        return base if load.buffer.is_variable else f"{base}[{index}]"

    def _address(self, load: Load) -> str:
        return f"&{self._element(load)}"

    def _read(self, load: Load, lane: str = "") -> str:
        element = self._element(load, lane)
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
