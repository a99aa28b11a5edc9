"""Writes the C that computes a formula's nodes at the positions of one vector."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import cast

from graphc_runtime.backends.native.kernels.buffers import Buffer, Storage, stored_type
from graphc_runtime.backends.native.kernels.elements import Elements, Names, Position, bare, filled
from graphc_runtime.backends.native.kernels.formulas import ADDED_TO_TARGET, formula_for
from graphc_runtime.backends.native.kernels.lanes import (
    SHUFFLED_STRIDES,
    conversion,
    is_conversion,
    is_counting_in_32_bits,
    is_short_table,
    lane_type,
    vector_nodes,
    vector_template,
)
from graphc_runtime.backends.native.kernels.lines import INDENT, Lines
from graphc_runtime.backends.native.kernels.values import Apply, Load, Node, operands_of
from graphc_schema.ops.elementwise import ADD
from graphc_schema.types import Dim, DType


class Vectors(Elements):
    """A *part* is the position of one of the vectors that hold a node, as `lanes` describes."""

    def __init__(
        self,
        roots: Sequence[Node],
        names: Names,
        lines: Lines,
        position: Position,
        known: Mapping[Node, str] = {},
    ) -> None:
        super().__init__(roots, names, lines, position, known)
        self._axis = cast(int, position.axis)
        self._held = set(vector_nodes(roots, self._axis))
        self._vectors: dict[tuple[Node, int, int], str] = {}

    def kind(self, dtype: DType, part: Position | None = None) -> str:
        width = (part or self._position).width
        return f"vi{8 * width}" if dtype is DType.BOOL else f"v{lane_type(dtype, width)}"

    def value(self, node: Node) -> str:
        return self._vector(node, self._position)

    def address(self, load: Load) -> str:
        return f"&{self._element(load, self._position)}"

    def assume(self, load: Load, text: str) -> None:
        """Gives a vector that has been loaded in another way."""
        self._vectors[load, self._position.width, self._position.ahead] = text

    def store(self, target: Load, text: str) -> None:
        self._lines.add(self._storing(target, text, self._position))

    def _ready(self, target: Load, node: Node, is_held: bool) -> list[str]:
        is_added = isinstance(node, Apply) and node.definition is ADDED_TO_TARGET
        node = operands_of(node)[0] if is_added else node
        if target.lookup in self._held:
            return self._scattered(target, target.lookup, node, is_added)
        node = Apply(ADD, node.dtype, (target, node)) if is_added else node
        self._held |= {target, node} if is_added else set()
        stores = []
        for part in self._parts_for(node.dtype):
            text, kind = self._vector(node, part), self.kind(node.dtype, part)
            text = self._lines.temporary(kind, text) if is_held else text
            stores.append(self._storing(target, text, part))
        return stores

    def _scattered(self, target: Load, lookup: Node, node: Node, is_added: bool) -> list[str]:
        """Positions may repeat, so each lane waits for those before it."""
        at = self._position
        element = self._element(target, at, "lane", self._lanes_of(lookup)(at))
        value = self._lanes_of(node)(at)
        header = "UNROLLED " * isinstance(at.lanes, int) + _each_lane(at)
        loop = f"{header} {self._assignment(target, element, value, is_added)}"
        if not is_added or target.strides[self._axis] or at.lanes != at.full:
            return [loop]
        # Where the indices are sorted, a sum need not go through memory for each term.
        parts = self._parts_for(lookup.dtype)
        offsets = [self._in_variable(lookup, part) for part in parts]
        ends = f"{offsets[0]}[0]", f"{offsets[-1]}[{cast(int, parts[-1].lanes) - 1}]"
        differ = " | ".join(f"({name} != {ends[0]})" for name in offsets)
        if parts[0].lanes != parts[0].full:
            differ += f" & (lane_numbers_v{lookup.dtype}() < {at.lanes})"
        first = self._element(target, at, lookup=ends[0])
        return [
            f"if ({ends[0]} != {ends[1]} || any_lane((vi64)({differ}))) {{ {loop} }} else {{",
            f"{INDENT}{stored_type(target.dtype)} total = {first};",
            f"{INDENT}{_each_lane(at)} {self._assignment(target, 'total', value, is_added)}",
            f"{INDENT}{first} = total;",
            "}",
        ]

    def _parts_for(self, dtype: DType) -> list[Position]:
        return self._parts(self._width_of(dtype))

    def _width_of(self, dtype: DType) -> int:
        width = self._position.width
        return width if dtype is DType.BOOL else lane_type(dtype, width).itemsize

    def _parts(self, width: int) -> list[Position]:
        at = self._position
        if width <= at.width:
            return [at._replace(width=width, full=at.full * at.width // width)]
        half = at.full // 2
        low = at._replace(width=width, full=half)
        high = low._replace(ahead=at.ahead + half)
        if isinstance(at.lanes, str):
            counts = f"minimum_i64({at.lanes}, {half})", f"maximum_i64({at.lanes} - {half}, 0)"
            return [low._replace(lanes=counts[0]), high._replace(lanes=counts[1])]
        if at.lanes <= half:
            return [low]
        return [low._replace(lanes=half), high._replace(lanes=at.lanes - half)]

    def _own_width(self, node: Node, wanted: int) -> int:
        """That of the lanes in which it is computed. Only a mask has a choice."""
        if node.dtype is not DType.BOOL:
            return self._width_of(node.dtype)
        if isinstance(node, Load):
            is_whole = self._is_one_piece(node, self._position) and self._position.width == 8
            return wanted if is_whole else min(wanted, 4)
        source = operands_of(node)[-1].dtype
        return wanted if source is DType.BOOL else self._width_of(source)

    def _vector(self, node: Node, part: Position) -> str:
        kind, key = self.kind(node.dtype, part), (node, part.width, part.ahead)
        if node not in self._held:
            return f"splat_{kind}({'-' * (node.dtype is DType.BOOL)}{self.scalar(node)})"
        if key not in self._vectors:
            if (own := self._own_width(node, part.width)) != part.width:
                masks = (DType.parse(f"i{8 * width}") for width in (own, part.width))
                text = self._converted(node, part, *masks)
            elif isinstance(node, Apply):
                text = self._applied(node, part)
            else:
                text = self._loaded(cast(Load, node), part)
            self._vectors[key] = self._named(node, kind, text)
        return self._vectors[key]

    def _converted(
        self, node: Node, part: Position, source: DType, target: DType, before: str = "{0}"
    ) -> str:
        if source.itemsize == target.itemsize:
            text = before.format(self._vector(node, part))
            return text if source is target else f"__builtin_convertvector({text}, v{target})"
        parts = self._parts(source.itemsize)
        if source.itemsize < target.itemsize:
            text = before.format(self._in_variable(node, parts[0]))
            half = f"{text}, {int(part.ahead != parts[0].ahead)}"
            is_to_floats = target.is_float and not source.is_float
            return f"HALF_AS_FLOATS({half})" if is_to_floats else f"HALF_OF(v{target}, {half})"
        low, high = (before.format(self._in_variable(node, x)) for x in (parts[0], parts[-1]))
        return f"JOINED(v{source}, v{target}, {low}, {high})"

    def _in_variable(self, node: Node, part: Position) -> str:
        name = self._lines.temporary(self.kind(node.dtype, part), self._vector(node, part))
        self._vectors[node, part.width, part.ahead] = name
        return name

    def _applied(self, node: Apply, part: Position) -> str:
        first, kind = node.operands[0], self.kind(node.dtype, part)
        if is_counting_in_32_bits(node):
            return self._counted(cast(Load, first), part, node.dtype)
        if is_conversion(node):
            if steps := conversion(first.dtype, node.dtype, part.width):
                source = lane_type(first.dtype, part.width)
                text = self._converted(first, part, source, steps.through, steps.before)
                return steps.after.format(text)
        elif template := vector_template(node, part.width):
            operands = [self._vector(x, part) for x in node.operands]
            text = template.format(*operands, M=self.kind(DType.BOOL, part))
            # Compilers differ on which integer type a comparison's lanes have.
            return f"({kind}){text}" if node.dtype is DType.BOOL else text
        lanes = [self._lanes_of(x)(part) for x in node.operands]
        return self._by_lane(node, part, filled(formula_for(node).scalar, node, lanes))

    def _lanes_of(self, node: Node) -> Callable[[Position], str]:
        """Gives the scalar at `lane` of a part."""
        if node not in self._held:
            return lambda part: self.scalar(node)
        parts, sign = self._parts_for(node.dtype), "-" * (node.dtype is DType.BOOL)
        names = [self._in_variable(node, part) for part in parts]

        def at(part: Position) -> str:
            if len(parts) == 1 or part.width == parts[0].width:
                number = int(len(parts) > 1 and part.ahead != parts[0].ahead)
                skipped = part.ahead - parts[number].ahead
                return f"({sign}{names[number]}[lane{f' + {skipped}' * bool(skipped)}])"
            half = parts[0].full
            return f"(lane < {half} ? {names[0]}[lane % {half}] : {names[1]}[lane % {half}])"

        return at

    def _by_lane(self, node: Node, part: Position, text: str, prefix: str = "") -> str:
        name = self._lines.temporary(self.kind(node.dtype, part), "{0}", constant=False)
        value = f"-({bare(text)})" if node.dtype is DType.BOOL else bare(text)
        self._lines.add(f"{prefix}{_each_lane(part)} {name}[lane] = {value};")
        return name

    def _counted(self, load: Load, part: Position, dtype: DType) -> str:
        first = f"splat_v{dtype}({bare(self._element(load, part))})"
        return f"add_v{dtype}({first}, {self._steps(load.strides[self._axis], dtype)})"

    def _steps(self, stride: Dim, dtype: DType) -> str:
        numbers, step = f"lane_numbers_v{dtype}()", self._names.count(stride)
        return numbers if stride == 1 else f"multiply_v{dtype}({numbers}, splat_v{dtype}({step}))"

    def _loaded(self, load: Load, part: Position) -> str:
        if load.lookup in self._held:
            return self._looked_up(load, load.lookup, part)
        if not load.buffer:
            return self._counted(load, part, DType.I64)
        dtype, address = load.dtype, f"&{self._element(load, part)}"
        if self._is_one_piece(load, part) and (own := self._whole_kind(dtype, part)):
            return f"load_{own}({address})"
        if self._is_spaced(load, part):
            return f"load_spaced_v{dtype}({address}, {load.strides[self._axis]})"
        verb, how = self._access("load", "gather", load, part)
        text = f"{verb}({address}{how})"
        if dtype is DType.BOOL:
            return f"({self.kind(dtype, part)})({text} != 0)"
        return f"widen_v{dtype}({text})" if dtype.is_half else text

    def _looked_up(self, load: Load, lookup: Node, part: Position) -> str:
        width, stride = part.width, load.strides[self._axis]
        if is_short_table(load, part.width * part.full) and lookup.dtype.itemsize == width:
            table = f"{self._names.base(load)}, {cast(Buffer, load.buffer).size}"
            offsets, kind = self._vector(lookup, part), stored_type(load.dtype)
            text = f"look_up_short_v{kind}({table}, {offsets}, {part.lanes})"
            return (
                f"({self.kind(load.dtype, part)})({text} != 0)"
                if load.dtype is DType.BOOL
                else text
            )
        if load.buffer and load.dtype.itemsize == lookup.dtype.itemsize:
            offsets, kind = self._vector(lookup, part), f"v{lookup.dtype}"
            if stride:
                offsets = f"add_{kind}({offsets}, {self._steps(stride, lookup.dtype)})"
            first = self._element(load, part, lookup="0")
            return f"look_up_v{load.dtype}(&{first}, {offsets}, {part.lanes})"
        element = self._element(load, part, "lane", self._lanes_of(lookup)(part))
        prefix = "UNROLLED " * (isinstance(part.lanes, int) and width >= 4)
        return self._by_lane(load, part, self._widened(load, element), prefix)

    def _storing(self, target: Load, text: str, part: Position) -> str:
        dtype, address = target.dtype, f"&{self._element(target, part)}"
        if self._is_one_piece(target, part) and (own := self._whole_kind(dtype, part)):
            return f"store_{own}({address}, {bare(text)});"
        if dtype is DType.BOOL and part.width == 8:
            mask = self._lines.temporary(self.kind(dtype, part), text)
            return f"{_each_lane(part)} {self._element(target, part, 'lane')} = {mask}[lane] & 1;"
        if dtype is DType.BOOL:
            text = f"({'vu8' if part.width == 1 else 'vi32'})-({bare(text)})"
        verb, how = self._access("store", "scatter", target, part)
        value = f"narrow_v{dtype}({text})" if dtype.is_half else bare(text)
        return f"{verb}({address}{how}, {value});"

    def _whole_kind(self, dtype: DType, part: Position) -> str | None:
        """Where a whole vector has a load and a store of its own."""
        if dtype is DType.BOOL and part.width >= 4:
            return f"mask_{self.kind(dtype, part)}"
        return f"v{dtype}" if dtype.is_half else None

    def _is_spaced(self, load: Load, part: Position) -> bool:
        is_near = load.strides[self._axis] in SHUFFLED_STRIDES and load.dtype.itemsize >= 4
        return is_near and part.lanes == part.full and _is_in_memory(load)

    def _is_one_piece(self, load: Load, part: Position) -> bool:
        is_dense = load.strides[self._axis] == 1 and load.lookup not in self._held
        return is_dense and part.lanes == part.full

    def _access(self, dense: str, strided: str, load: Load, part: Position) -> tuple[str, str]:
        """A function, and its arguments after the address."""
        stride, lanes, is_open = load.strides[self._axis], part.lanes, isinstance(part.lanes, str)
        kind = "wide_" * (load.dtype.itemsize < part.width) + f"v{stored_type(load.dtype)}"
        if self._is_one_piece(load, part):
            return f"{dense}_{kind}", ""
        if stride == 1 and (is_open or (_is_in_memory(load) and not load.lookup)):
            return f"{dense}_some_{kind}", f", {lanes}"
        return f"{strided}{'_some' * is_open}_{kind}", f", {self._names.count(stride)}, {lanes}"


def _is_in_memory(load: Load) -> bool:
    """A masked instruction would keep a local out of the registers."""
    return load.buffer is not None and load.buffer.storage is not Storage.LOCAL


def _each_lane(part: Position) -> str:
    return f"for (int lane = 0; lane < {part.lanes}; lane++)"
