"""Finds loops in which the rows of the carries never meet, such as the examples of a batch.

Such a loop can make all its trips on a few rows, and then go on to the next few. The rows stay in
the cache, and threads need not wait for each other after every op.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from graphc_runtime import thresholds
from graphc_runtime.analysis.effects import unproved_requirements
from graphc_runtime.backends.native.kernels.amounts import (
    Amount,
    amount,
    count_of_pieces,
    least,
    likely,
    most,
    possibly,
    total,
)
from graphc_runtime.backends.native.kernels.formulas import FORMULAS, Formula
from graphc_runtime.backends.native.kernels.kernel import Machine
from graphc_runtime.backends.native.kernels.values import is_long
from graphc_runtime.backends.native.plan.reshaping import Axis, Variant, common_shape, loop_like
from graphc_runtime.backends.native.plan.trips import is_per_replica, likely_trips, op_work, work_of
from graphc_schema.diagnostics.specs.limits import LONGEST_FORMULA
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy
from graphc_schema.ir.sites import LoopSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.axes import part_attrs
from graphc_schema.ops.definition import Trait
from graphc_schema.ops.shaping import resized
from graphc_schema.types import Dim
from graphc_schema.types.sizes import maximum, opaque

_BYTES_IN_FIRST_CACHE = 16 << 10
_BYTES_IN_SECOND_CACHE = 256 << 10
_ROWS_TO_SHARE_WEIGHTS = 24
_MOST_VECTORS = 8
_MOST_UNROLLED_COST = 400
# The shapes of a part repeat the formulas that its rows come from, and must not pass their limit.
_LONGEST_FORMULA = LONGEST_FORMULA // 12


class _Inseparable(Exception):
    pass


class Split:
    """`side` says whether the rows lie along the first axis of each carry, or the last."""

    def __init__(self, site: LoopSite, side: int) -> None:
        self._site, parts = site, site.parts
        self.extent = self.rows = _largest_carry(site).info.shape[side]
        if not is_long(self.extent):
            raise _Inseparable
        self.fits_registers = False
        self.pays: Amount = False
        self._needs: dict[Tensor, set[Axis]] = defaultdict(set)
        self._operand_axes: dict[Op, Sequence[Axis]] = {}
        self._output_axes = [
            side % t.info.rank if t.info.shape and t.info.shape[side] == self.extent else None
            for t in site.body.outputs
        ]
        _, carry_axes, row_axes = site.group_results(self._output_axes)
        self.result_axes = [*carry_axes, *map(_in_stack, row_axes)]
        for tensor, axis in (
            *zip(site.body.outputs, self._output_axes, strict=True),
            *zip(parts.carried, carry_axes, strict=True),
        ):
            self._needs[tensor].add(axis)
        for op in reversed(site.body.ops):
            self._follow(op)
        if any(len(self._needs[carry]) > 1 for carry in parts.carried):
            raise _Inseparable

    def _follow(self, op: Op) -> None:
        needs = {axis for tensor in op.outputs for axis in self._needs[tensor]} or {None}
        if len(needs) > 1 or op.site or is_per_replica(op):
            raise _Inseparable
        [axis] = needs
        if axis is not None and len(op.outputs) > 1:
            raise _Inseparable
        shapes = [tensor.info.shape for tensor in op.operands]
        axes: Sequence[Axis] | None = [None] * len(shapes)
        if axis is not None:
            # An update touches little of its operand, so copying parts in and out would cost more.
            if Trait.UPDATE in op.definition.traits:
                raise _Inseparable
            axes = op.axes.cut(axis, shapes)
        # Each part would meet a failure of its own, and only the earliest may be reported.
        if axes is None or any(
            axes[need.operand] is not None for need in unproved_requirements(op)
        ):
            raise _Inseparable
        self._operand_axes[op] = axes
        for tensor, needed in zip(op.operands, axes, strict=True):
            self._needs[tensor].add(needed)

    def _axis_of(self, op: Op) -> Axis:
        return next((axis for tensor in op.outputs for axis in self._needs[tensor]), None)

    def choose_rows(self, machine: Machine) -> None:
        """Also finds the condition on which splitting `pays`."""
        site, body, extent = self._site, self._site.body, self.extent
        if rows := _rows_for_registers(site, machine):
            self.rows, self.fits_registers = rows, True
            # A run without rows needs a part that may be empty, as an open rest may.
            self.pays = (
                rows < extent if isinstance(extent, int) else extent % rows != 0 or amount(extent)
            )
            return
        repeated = total(
            op_work(op) for op in body.ops if self._axis_of(op) is None and not op.is_view
        )
        leaves = [
            (t.info, axis) for t, axes in self._needs.items() if not t.producer for axis in axes
        ]
        row_bytes = sum(resized(info, axis, 1).nbytes for info, axis in leaves if axis is not None)
        whole_bytes = total(amount(info.nbytes) for info, axis in leaves if axis is None)
        if len(f"{extent}{row_bytes}") > _LONGEST_FORMULA:
            return
        self.rows = _even_rows(
            opaque(extent), opaque(row_bytes), likely(whole_bytes), machine.threads
        )
        carry = _largest_carry(site)
        if self._needs[carry] == {carry.info.rank - 1}:
            step = thresholds.SHORTEST_DENSE_PART
            self.rows = count_of_pieces(self.rows, step) * step
        self.pays = least(
            _is_worth_splitting(site),
            most(
                amount(self.rows) >= _ROWS_TO_SHARE_WEIGHTS,
                whole_bytes <= _BYTES_IN_SECOND_CACHE * 2,
            ),
            amount(self.rows) < amount(extent),
            4 * repeated * (amount(extent) // amount(self.rows)) <= work_of(body),
        )

    def part(self, rows: Dim) -> Variant:
        """A tensor is copied once for each axis along which it is needed."""
        site, parts, body = (
            self._site,
            self._site.parts,
            self._site.body.ir.empty_copy().create_graph("part"),
        )
        copies: dict[Axis, Copy] = defaultdict(lambda: Copy(site.body, body))
        sources: list[tuple[Tensor, Axis]] = []
        constants = [t for t in site.body.tensors.values() if t.is_constant]
        for tensor in (*site.body.inputs, *constants):
            is_own = tensor in (parts.iteration, parts.condition)
            for axis in sorted(self._needs[tensor] | ({None} if is_own else set()), key=str):
                if axis is not None or not tensor.is_constant:
                    info = tensor.info if axis is None else resized(tensor.info, axis, rows)
                    copies[axis].mapping[tensor] = body.add_input_like(tensor, info)
                    sources.append((tensor, _in_stack(axis) if tensor in parts.rows else axis))
        for op in site.body.ops:
            axis, cut = self._axis_of(op), self._operand_axes[op]
            operand_axes = iter(cut)
            inputs = [tensor and copies[next(operand_axes)][tensor] for tensor in op.inputs]
            attrs = op.attrs
            if axis is not None:
                attrs = part_attrs(attrs, axis, op.outputs[0].info.rank, cut, rows)
            new = body.add_op(op.definition, inputs, **attrs)
            new.stand_in_for(op)
            new.is_trusted = op.is_trusted
            copies[axis].bind(op.outputs, new.outputs)
        results = zip(site.body.outputs, self._output_axes, strict=True)
        body.outputs = [copies[axis][tensor] for tensor, axis in results]
        scans = sum(len(self._needs[row]) for row in parts.rows)
        return Variant(loop_like(site, body, scans), sources)


def _even_rows(extent: Dim, row_bytes: Dim, whole_bytes: int, threads: int) -> Dim:
    """As many as stay in a cache, or fewer so that each thread gets the same number of parts."""
    has_weights = whole_bytes > _BYTES_IN_FIRST_CACHE // 16
    room = _BYTES_IN_SECOND_CACHE // 4 if has_weights else _BYTES_IN_FIRST_CACHE
    fitting = maximum(room // maximum(row_bytes, 1), _ROWS_TO_SHARE_WEIGHTS if has_weights else 1)
    rounds = count_of_pieces(maximum(extent, 1), fitting * threads)
    return maximum(count_of_pieces(extent, rounds * threads), 1)


def _largest_carry(site: LoopSite) -> Tensor:
    return max(site.parts.carried, key=lambda tensor: likely(tensor.info.size))


def _in_stack(axis: Axis) -> Axis:
    """Where the axis of a row is in a scan or a stack."""
    return None if axis is None else axis + 1


def _rows_for_registers(site: LoopSite, machine: Machine) -> int:
    """How many elements of an elementwise loop can make all their trips without leaving the
    registers. A scan would then be read in pieces too small for the memory to stream."""
    shape, parts = common_shape(site), site.parts
    if (
        not shape
        or len(shape) > 1
        or any(is_long(t.info.size) for t in (*parts.rows, *parts.stacked))
    ):
        return 0
    widths = {t.info.dtype.itemsize for t in site.body.tensors.values() if is_long(t.info.size)}
    cost = sum(FORMULAS.get(op.definition, Formula("")).cost for op in site.body.ops)
    carries = sum(is_long(tensor.info.size) for tensor in parts.carried)
    vectors = min(
        _MOST_VECTORS,
        _MOST_UNROLLED_COST // max(1, cost),
        max(2, (machine.registers - 6) // carries),
    )
    return vectors * machine.vector_bytes // max(widths) if max(widths) >= 4 and vectors > 1 else 0


def _is_worth_splitting(site: LoopSite) -> Amount:
    trips = likely_trips(site)
    return least(trips > 1, trips * work_of(site.body) >= thresholds.LEAST_WORK_TO_SPLIT)


def may_be_split(site: LoopSite) -> bool:
    return any(is_long(t.info.size) for t in site.carried) and possibly(_is_worth_splitting(site))


def split_by_rows(site: LoopSite, machine: Machine) -> Split | None:
    may_pay = may_be_split(site) and (machine.vector_bytes or machine.threads > 1)
    for side in (0, -1) if may_pay else ():
        with suppress(_Inseparable):
            split = Split(site, side)
            split.choose_rows(machine)
            if possibly(split.pays):
                return split
    return None
