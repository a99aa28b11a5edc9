"""Adds statements to one C function. It knows buffers and values, and nothing of graphs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from graphc_runtime import thresholds
from graphc_runtime.analysis.ranges import Range
from graphc_runtime.backends.native.emit.formula_calls import FormulaCalls
from graphc_runtime.backends.native.emit.hosts import Place
from graphc_runtime.backends.native.emit.scopes import Scopes
from graphc_runtime.backends.native.emit.statements import Block, Statement
from graphc_runtime.backends.native.emit.tasks import kernel_in_parallel
from graphc_runtime.backends.native.emit.unit import FUEL, Unit, must_stop
from graphc_runtime.backends.native.kernels.amounts import (
    Amount,
    Measure,
    amount,
    choose,
    has_elements,
    least,
    likely,
    most,
    possibly,
    surely,
    unless,
)
from graphc_runtime.backends.native.kernels.buffers import Buffer, Storage, memories_of, stored_type
from graphc_runtime.backends.native.kernels.elements import (
    Elements,
    Position,
    bare,
    varies_along,
)
from graphc_runtime.backends.native.kernels.formulas import TOGETHER, may_trap
from graphc_runtime.backends.native.kernels.kernel import Kernel, Machine
from graphc_runtime.backends.native.kernels.lines import Lines
from graphc_runtime.backends.native.kernels.nest_plans import (
    Plan,
    Reduction,
    Way,
    formula_cost,
    is_cheaper_than_storing,
    layout_for,
    periodic_operands,
    plan_nest,
    ways_to_store,
)
from graphc_runtime.backends.native.kernels.nests import write_nest
from graphc_runtime.backends.native.kernels.pieces import (
    boxes,
    count_of_boxes,
    in_one_piece,
    is_in_pieces,
)
from graphc_runtime.backends.native.kernels.values import (
    Apply,
    Load,
    Value,
    applied,
    broadcast_shapes,
    buffers_of,
    dense_strides,
    is_long,
    loads_in,
    nodes_in,
)
from graphc_runtime.backends.native.straight.steps import Steps, Store
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import CAST
from graphc_schema.types import Dim, DType, Shape, TensorInfo, product
from graphc_schema.types.sizes import is_sized

_MOST_FUSED_NODES = 80
_MOST_BOXES = 9
# The time to compile a function grows faster than its length.
_MOST_INLINED_COST = 4000
_MOST_UNROLLED_COST = 200


class Stored(NamedTuple):
    """All that a statement does, and what it takes to write it again on a part."""

    target: Value
    source: Value
    reduction: Reduction | None
    write: Callable[..., None]
    """Takes a builder and the three above."""
    machine: Machine
    ops: Sequence[Op]


class Builder:
    def __init__(self, unit: Unit, *, is_hot: bool = False) -> None:
        """A function that `is_hot` is written like the body of a loop."""
        self.unit, self._is_hot = unit, is_hot
        self.machine, self.names = unit.machine, unit.names
        self.blocks = [Block(0)]
        self.ops: list[Op] = []
        """The op being written, after the sites around it."""
        self.scopes = Scopes(self.copy)
        self._inlined_cost = 0
        self._is_final = False
        self._register_elements = 0
        self._formula_calls = {is_in_loop: FormulaCalls(unit) for is_in_loop in (False, True)}
        self.stores: dict[Statement, Stored] = {}
        self.checks: set[Statement] = set()
        """Statements that change nothing, but may stop the run."""
        self.fuse: Callable[[Builder, Block], None] = lambda build, block: None
        """Is given the body of each function, once that is complete."""
        self.hoisted: dict[Hashable, Value] = {}
        self.ranges: dict[Tensor, Range] = {}
        """What the sites that are being written tell of their graphs' inputs."""

    @property
    def block(self) -> Block:
        return self.blocks[-1]

    @property
    def op(self) -> Op:
        return self.ops[-1]

    @property
    def result(self) -> TensorInfo:
        return self.op.output.info

    @property
    def _is_in_loop(self) -> bool:
        return not self._is_final and (self._is_hot or any(x.repeats for x in self.blocks))

    @property
    def may_inline(self) -> bool:
        """Inlining lets small tensors stay in registers, which matters only in a loop."""
        return self._is_in_loop and (
            self._inlined_cost < _MOST_INLINED_COST or bool(self._register_elements)
        )

    def is_small(self, dtype: DType, size: Dim) -> bool:
        return isinstance(size, int) and (
            size * dtype.itemsize <= thresholds.LARGEST_LOCAL_BYTES
            or size <= self._register_elements
        )

    @contextmanager
    def keeping_in_registers(self, elements: int) -> Iterator[None]:
        """For a loop whose length is known to be moderate: tensors of up to that size are locals,
        and all kernels are inlined."""
        before = self._register_elements, self._inlined_cost
        self._register_elements = elements
        yield
        self._register_elements, self._inlined_cost = before

    def new_block(self, *, repeats: bool = False, condition: Amount = 1) -> Block:
        return Block(len(self.blocks), repeats, condition)

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        """Adds to a new inner block, or to one of those that are open around this one."""
        blocks, self.blocks = self.blocks, [*self.blocks[: block.depth], block]
        yield block
        self.blocks = blocks

    def branch(
        self,
        condition: Amount,
        then: Callable[[], object],
        otherwise: Callable[[], object] | None = None,
    ) -> None:
        """Writes one or the other, or both for each run to choose from by its sizes."""
        if surely(condition) or isinstance(condition, int):
            if write := then if surely(condition) else otherwise:
                write()
            return
        # A block around this one may have made the same test.
        index = self.unit.measures.index
        known = (block.condition for block in self.blocks if isinstance(block.condition, Measure))
        if index(condition) in map(index, known):
            then()
            return
        with self.inside(self.new_block(condition=condition)) as first:
            then()
        parts: list[str | Block] = [f"if ({self.unit.measures.entry(condition)} > 0) {{", first]
        second = self.new_block(condition=unless(condition))
        if otherwise:
            with self.inside(second):
                otherwise()
            parts += ["} else {", second]
        self.add([*parts, "}"], cost=choose(condition, first.cost, second.cost))

    def outermost_loop_around(self, value: Value) -> Block | None:
        """Of the open loops, the outermost in which the value is the same on every trip, if it
        may be computed before that loop."""
        if any(map(may_trap, nodes_in(value.node))):
            return None
        buffers = buffers_of(value)
        # What lies at fixed places in fixed buffers makes sense under any guard.
        places = [(x.strides, x.buffer and x.buffer.size) for x in loads_in(value.node)]
        is_open = is_sized([value.shape, places]) or any(x.shifts for x in loads_in(value.node))
        guarded = (block.depth for block in self.blocks if block.is_guarded and is_open)
        depth = max([0, *guarded, *(buffer.depth for buffer in buffers)])
        return next((block for block in self.blocks[depth + 1 :] if block.repeats), None)

    def add(
        self, parts: Sequence[str | Block], uses: Iterable[Buffer] = (), cost: Amount = 1
    ) -> Statement:
        inner = (part.uses for part in parts if isinstance(part, Block))
        comments = self.unit.comments_on(self.ops[-1:] if parts else ())
        self.block.statements.append(Statement(parts, set(uses).union(*inner), cost, (), comments))
        return self.block.statements[-1]

    def describe(self, steps: Steps, formula: Value | None = None) -> None:
        """Says what the last statement does. `formula` may have the ops of earlier lines."""
        statement, nodes = self.block.statements[-1], nodes_in(formula.node) if formula else ()
        fused = (node.origin for node in nodes if isinstance(node, Apply) and node.origin)
        statement.comments = self.unit.comments_on([*fused, *self.ops[-1:]])
        if self._is_in_loop and self.machine.vector_bytes and not self._register_elements:
            statement.steps, statement.hint = steps, self.hint

    def failing(
        self,
    ) -> str:
        """For when something that it has called has failed."""
        return self.unit.host.failing(Place(self.ops[::-1]), "0")

    def allocate(
        self, dtype: DType, shape: Shape, hint: str = "", *, in_arena: bool = False
    ) -> Value:
        size = product(shape)
        is_small = not is_long(size) or (self.is_small(dtype, size) and self.may_inline)
        is_local = is_small and not in_arena
        buffer = self.undeclared(dtype, size, Storage.LOCAL if is_local else Storage.ARENA, hint)
        self.block.buffers.append(buffer)
        return Value.of(buffer, shape)

    def allocate_for(self, tensor: Tensor, *, in_arena: bool = False) -> Value:
        return self.allocate(tensor.info.dtype, tensor.info.shape, tensor.name, in_arena=in_arena)

    def constant(self, tensor: Tensor) -> Value:
        return self.unit.constant(tensor.data, tensor.info.dtype, tensor.name)

    def undeclared(
        self, dtype: DType, size: Dim | Amount, storage: Storage, hint: str = ""
    ) -> Buffer:
        name = self.unit.name(hint or self.hint)
        return Buffer(name, dtype, size, storage, self.block.depth)

    @property
    def hint(self) -> str:
        """The spec's name for the current result, or else its op's."""
        op = self.ops[-1] if self.ops else None
        return op.outputs[0].hint if op and op.outputs else ""

    def expression(self, value: Value, lines: Lines) -> str:
        """The C for a value of one element."""
        node = value.remapped((), ()).node
        names = self._formula_calls[self._is_in_loop]
        return Elements([node], names, lines, Position(())).scalar(node)

    def variable(self, value: Value, hint: str = "") -> Buffer:
        """A new C variable with the value."""
        lines, buffer = self._lines(), self.undeclared(value.dtype, 1, Storage.LOCAL, hint)
        value = in_one_piece(value)
        text = self.expression(value, lines)
        text = f"narrow_{value.dtype}({text})" if value.dtype.is_half else bare(text)
        lines.add(f"{stored_type(value.dtype)} {buffer.name} = {text};")
        self.add(
            lines.texts, {buffer, *buffers_of(value)}, formula_cost(value.node)
        ).declares = buffer
        self.describe(lambda: [Store(Value.of(buffer, value.shape), value)], value)
        return buffer

    def _lines(self) -> Lines:
        return Lines(partial(self.unit.name, "t"))

    def copy(self, value: Value, hint: str = "") -> Value:
        """The value in a new buffer."""
        if value.size == 1:
            return Value.of(self.variable(value, hint), value.shape)
        target = self.allocate(value.dtype, value.shape, hint)
        self.store(target, value)
        return target

    def local(self, value: Value, hint: str = "") -> Value:
        """A small value, copied to where a loop can keep it in registers."""
        if value.size == 1:
            return self.copy(value, hint)
        buffer = self.undeclared(value.dtype, value.size, Storage.LOCAL, hint)
        self.block.buffers.append(buffer)
        self.store(Value.of(buffer, value.shape), value)
        return Value.of(buffer, value.shape)

    def computed(self, value: Value, hint: str = "") -> Value:
        """The value without a formula, so that reading it twice computes nothing twice."""
        return self._compact_copy(value, hint) if value.is_formula else value

    def shared_value(self, value: Value) -> Value:
        """A value that several ops will read. In registers, the C compiler merges the copies of a
        mask's formula, which is cheaper than packing it into bytes."""
        is_mask_in_registers = self._register_elements and value.dtype is DType.BOOL
        is_kept = is_mask_in_registers or is_cheaper_than_storing(self.machine, value)
        return value if is_kept else self.computed(value)

    def viewable(self, value: Value) -> Value:
        return value if value.view else self._compact_copy(value, "")

    def _compact_copy(self, value: Value, hint: str) -> Value:
        """What is the same along an axis is stored once."""
        shape = [
            size if varies_along(value.node, axis) else 1 for axis, size in enumerate(value.shape)
        ]
        distinct = value.remapped(shape, [(axis, 1) for axis in range(value.rank)])
        order = layout_for(self.machine, distinct)
        source = distinct.transposed(order)
        if surely(
            has_elements(old for old, new in zip(value.shape, shape, strict=True) if old != new)
        ):
            copy = self.copy(source, hint)
        else:
            # What repeats no times has not been checked, and may not even exist.
            copy = self.allocate(source.dtype, source.shape, hint)
            self.branch(has_elements(value.shape), partial(self.store, copy, source))
        return copy.transposed_back(order).broadcast(value.shape)

    def dense(self, value: Value) -> Value:
        """The value in memory, in row-major order."""
        is_dense = value.view and value.view.strides == dense_strides(value.shape)
        return value if is_dense else self.copy(value)

    def reshaped(self, value: Value, shape: Shape) -> Value:
        return value.reshaped(shape) or Value.of(self.copy(value).buffer, shape)

    def broadcast(self, value: Value, shape: Shape) -> Value:
        repeats = product(shape) not in (0, value.size)
        return (self.computed(value) if repeats else value).broadcast(shape)

    def apply(self, definition: OpDef, dtype: DType, *operands: Value) -> Value:
        """Extends the operands' formulas, unless they are long."""
        shape = broadcast_shapes(*(operand.shape for operand in operands))
        longest = _MOST_FUSED_NODES // len(operands)
        fused = [
            self.broadcast(self.computed(x) if len(nodes_in(x.node)) > longest else x, shape)
            for x in operands
        ]
        origin = self.ops[-1] if self.ops else None
        result = applied(definition, dtype, *fused, origin=origin)
        if sum(map(is_in_pieces, fused)) > 1 and count_of_boxes(result) > _MOST_BOXES:
            return applied(definition, dtype, *map(self.whole, fused), origin=origin)
        return result

    def whole(self, value: Value) -> Value:
        """The value as any op can take it, and not in `pieces`."""
        return self.computed(value) if is_in_pieces(value) else value

    def cast(self, value: Value, dtype: DType) -> Value:
        return value if value.dtype is dtype else self.apply(CAST, dtype, value)

    def store(self, target: Value, source: Value, reduction: Reduction | None = None) -> None:
        """The source may read the target's memory only at the position that is being written."""
        if not source.size or not target.size:
            return
        source = source if reduction else source.broadcast(target.shape)
        if is_in_pieces(source):
            for box in sorted(boxes(target, source), key=lambda box: -likely(box[0].size)):
                self.store(*box)
            return
        if target.size == 1 and not (reduction or _is_several(source) or target.load.lookup):
            lines, at = self._lines(), target.remapped((), ()).load
            text = self.expression(source, lines)
            Elements([at], self.names, lines, Position(())).store(at, text)
            self.add(lines.texts, buffers_of(target, source), formula_cost(source.node))
            self.describe(lambda: [Store(target, source)], source)
            self.record(target, source)
            return
        count = len(self.block.statements)
        if not (reduction or target.load.lookup) and self._store_in_long_rows(target, source):
            return
        self.branch(has_elements(source.shape), partial(self._nest, target, source, reduction))
        if len(self.block.statements) == count + 1 and self.block.statements[-1] not in self.stores:
            self.record(target, source, reduction)
        if not reduction and target.whole_buffer and len(self.block.statements) > count:
            last = self.block.statements[-1]
            last.overwritable = read_only_in_step(source) & memories_of(last.uses)

    def _store_in_long_rows(self, target: Value, source: Value) -> bool:
        """If it has `periodic_operands`, which are then repeated to fill whole vectors."""
        if not possibly(amount(source.size) >= thresholds.LEAST_PERIODIC) or source.rank < 2:
            return False
        source, target, periodic = periodic_operands(self.machine, source, target)
        if not periodic:
            return False
        (rows, length), lanes = source.shape, self.machine.lanes(4)
        shape, moves = (rows // lanes, lanes, length), [(0, lanes), (0, 1), (1, 1)]
        whole, tiled = source.remapped(shape, moves), {}
        for load in periodic:
            old = Value(load, source.shape).remapped(shape, moves)
            tiled[old.load] = self.copy(old.picked(0, 0), "tiled").broadcast(shape).load
        self.store(target.remapped(shape, moves), whole.with_moved(tiled))
        rest = rows - rows % lanes, rows % lanes
        self.store(target.sliced(0, *rest), source.sliced(0, *rest))
        return True

    def record(
        self,
        target: Value,
        source: Value,
        reduction: Reduction | None = None,
        write: Callable[..., None] | None = None,
    ) -> None:
        """Offers the last statement for fusion."""
        if not self._register_elements:
            stored = target, source, reduction, write or Builder.store, self.machine, [*self.ops]
            self.stores[self.block.statements[-1]] = Stored(*stored)

    @contextmanager
    def as_for(self, stored: Stored) -> Iterator[None]:
        before, self.machine, self.ops = (self.machine, self.ops), stored.machine, [*stored.ops]
        yield
        self.machine, self.ops = before

    def store_again(self, stored: Stored) -> None:
        """For good: it is not offered a second time, nor unrolled."""
        stores, self.stores, self._is_final = self.stores, {}, True
        with self.as_for(stored._replace(machine=self.machine)):
            stored.write(self, *stored[:3])
        self.stores, self._is_final = stores, False

    def _nest(self, target: Value, source: Value, reduction: Reduction | None) -> None:
        spread = target.broadcast(source.shape)
        usual, *others = ways_to_store(self.machine, source, spread, reduction)

        def write(way: Way) -> None:
            laid_out = self._with_dense_operands(source, way)
            plan = plan_nest(self.machine, laid_out, spread, reduction, way.supposed)
            self._call_nest(_hint_for(laid_out, reduction), buffers_of(target, laid_out), plan)
            self.describe(lambda: [Store(target, laid_out, reduction)], laid_out)
            self.record(target, laid_out, reduction)
            if _is_several(source):
                self.block.statements[-1].steps = None

        if not others:
            write(usual)
        for other in others:
            self.branch(other.cost < usual.cost, partial(write, other), partial(write, usual))

    def _call_nest(self, hint: str, uses: set[Buffer], plan: Plan) -> None:
        kernel = Kernel(hint, plan.target, self.names)
        kernel.cost, kernel.takes_floats = plan.cost, self.unit.is_crowded
        # A call that is not inlined would force the locals that it touches into memory for good.
        is_copy_of_local = not plan.source.is_formula and any(
            b.storage is Storage.LOCAL and b.size not in (0, 1) for b in uses
        )
        may_inline = self.may_inline or (
            is_copy_of_local and self._inlined_cost < _MOST_INLINED_COST
        )
        if may_inline and isinstance(plan.cost, int):
            kernel.is_inlined = plan.cost <= _MOST_UNROLLED_COST or bool(self._register_elements)
        write_nest(self.machine, plan, kernel)
        self.call(kernel, uses)

    def _with_dense_operands(self, source: Value, way: Way) -> Value:
        order = [*(other for other in range(source.rank) if other != way.axis), way.axis]
        moved = {}
        for load in way.transposed:
            distinct = Value(load, load.distinct(source.shape)).transposed(order)
            moved[load] = self.copy(distinct, "transposed").transposed_back(order).load
        return source.with_moved(moved) if moved else source

    def call(self, kernel: Kernel, uses: Iterable[Buffer]) -> None:
        self._inlined_cost += likely(kernel.cost) * kernel.is_inlined
        name, arguments = self.unit.define(kernel.hint, kernel.text), ", ".join(kernel.arguments)
        may_share = kernel.tasks != 1 and self.machine.threads > 1
        if may_share and possibly(kernel.cost >= thresholds.LEAST_SHARED_COST):
            text = f"if ({kernel_in_parallel(self.unit, kernel, name)}) {self.failing()}"
        else:
            tasks = "" if kernel.tasks == 1 else f"0, {self.names.count(kernel.tasks)}, "
            text = f"{name}({tasks}{arguments});"
        self.add([text], uses, kernel.cost)

    def polling(self, cost: Amount) -> list[str]:
        if not self.unit.host.polls:
            return []
        spent = self.names.count(most(1, least(cost, FUEL)))
        return [f"if ({must_stop('fuel', spent)}) {self.failing()}"]


Emitter: TypeAlias = Callable[..., Value | Sequence[Value]]
"""Takes a builder, the operands' values and the attributes. Some result may have elements."""


def in_f32(emitter: Emitter) -> Callable[..., list[Value]]:
    """Computes in f32 for half-precision operands, and so rounds only once."""

    def widened(build: Builder, *operands: Value | None, **attrs: Any) -> list[Value]:
        wide = (build.cast(x, DType.F32) if x and x.dtype.is_half else x for x in operands)
        results = emitter(build, *wide, **attrs)
        pairs = zip(
            [results] if isinstance(results, Value) else results, build.op.outputs, strict=True
        )
        return [build.cast(value, tensor.info.dtype) for value, tensor in pairs]

    return widened


def read_only_in_step(value: Value) -> set[Buffer]:
    """The memory that storing the value in row-major order may overwrite as it goes."""
    verdicts: dict[Buffer, bool] = {}
    for load in loads_in(value.node):
        for memory in load.buffer.memories() if load.buffer else ():
            is_in_step = Value(load, value.shape).whole_buffer is not None
            verdicts[memory] = verdicts.get(memory, True) and is_in_step
    return {memory for memory, is_in_step in verdicts.items() if is_in_step}


def _is_several(source: Value) -> bool:
    return isinstance(source.node, Apply) and source.node.definition is TOGETHER


def _hint_for(source: Value, reduction: Reduction | None) -> str:
    if reduction:
        return "dot" if reduction.is_fused else f"reduce_{reduction.combine.name}"
    if isinstance(source.node, Apply):
        return source.node.definition.name
    return "copy" if isinstance(source.node, Load) else "fill"
