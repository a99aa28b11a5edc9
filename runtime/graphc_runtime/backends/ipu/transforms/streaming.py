"""Turns a program into one batch of its streamed loop.

A batch makes one trip. The first also runs the ops before the loop, and the last those after it.
Whatever must outlast a batch lies in a variable: a carry in the variable that it stands for, if
there is one, and anything else in a new one.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from graphc_runtime.analysis.effects import Search
from graphc_runtime.backends.ipu.dtypes import device_bytes
from graphc_runtime.backends.ipu.transforms.batches import Streamed, keeps_pieces, piece_shape
from graphc_runtime.backends.ipu.transforms.lockstep import agreed
from graphc_runtime.backends.ipu.transforms.stopping import stop_unless
from graphc_runtime.transforms.ipu_copies import Homes, ipu_of
from graphc_schema.composites import EXPANSIONS
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.diagnostics.errors import InternalError
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op, Placement
from graphc_schema.ir.places import place_of
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.sites import LoopInputs, LoopSite, TripResults
from graphc_schema.ir.tensor import Data, StreamMode, Tensor, TensorKind
from graphc_schema.ops.creation import FULL, ONES, ZEROS
from graphc_schema.ops.elementwise import EQUAL, WHERE
from graphc_schema.ops.indexing import DYNAMIC_SLICE, DYNAMIC_UPDATE
from graphc_schema.types import BOOL_SCALAR, DType, TensorInfo

_LARGEST_REPEATED_BYTES = 256
_NUMBER = TensorInfo(DType.I32)


class Batches(NamedTuple):
    """How a run is cut into batches. Inputs and variables go by their ids, outputs by their labels.
    An input that is not `scanned` is sent with each batch if it is small, and else has become a
    variable."""

    trips: int = 1
    place: Span | None = None
    reverse: bool = False
    scanned: Collection[str] = ()
    stacked: Collection[str] = ()
    number: str = ""
    """A further input, which counts the batches."""
    late: Collection[str] = ()
    """The variables that only the last batch changes."""
    all_passed: str = ""
    """A variable that says whether the earlier batches have passed their checks."""
    has_stages: bool = False


def one_batch_of(streamed: Streamed) -> tuple[Ir, Batches]:
    return _Batcher(streamed).split()


def remember_failures(checked: Ir, batches: Batches) -> None:
    """PopART goes on to the last batch, but no loop of those after a failure may start: on what
    that left behind it might never end."""
    if batches.all_passed:
        passed = checked.main.outputs[0]
        if checked.target.replicas > 1 and passed.producer:
            passed = agreed(passed, passed.producer)
        checked.main.add_update(checked.main.tensors[batches.all_passed], passed)


def _reported_earlier() -> Fault:
    raise InternalError("the failure of an earlier batch was not reported")


def _may_run_long(op: Op) -> bool:
    loop = op.site
    return isinstance(loop, LoopSite) and (loop.may_exit_early or loop.static_trips is None)


def _zeros(build: Builder, info: TensorInfo) -> Term:
    return build.scalar(0, info.dtype).broadcast_to(info.shape)


def _trusted(term: Term) -> Term:
    assert term.tensor.producer
    term.tensor.producer.is_trusted = True
    return term


class _Batcher(Rewriter):
    def __init__(self, streamed: Streamed) -> None:
        self._streamed, self._loop = streamed, streamed.loop
        main = self._loop.op.graph
        super().__init__(main.ir)
        self._main, self._homes = self.result.main, Homes(main.ir)
        self._copy = Copy(main, self._main)
        ways = *streamed.sources.values(), *streamed.sinks.values()
        on_the_way = {tensor.producer for way in ways for tensor in way[1:]}
        ops = [op for op in main.ops if op not in on_the_way]
        at = ops.index(self._loop.op)
        self._before, self._after = ops[:at], ops[at + 1 :]
        later = filter(None, (*self._after, *on_the_way))
        self._read_after = {*main.outputs, *(t for op in later for t in op.operands)}
        self._in_place = {
            carry
            for carry, final in zip(self._loop.carried, self._loop.finals, strict=True)
            if main.updates.get(carry) is final
            and self._loop.inputs.count(carry) == 1
            and carry not in self._read_after
            and carry not in main.updates.values()
        }

    def split(self) -> tuple[Ir, Batches]:
        source, streamed, copy = self.source.main, self._streamed, self._copy
        self._add_given()
        self._number = self._main.add_input(self.result.fresh_tensor_id("batch"), _NUMBER)
        self._number.stream_mode = StreamMode.BROADCAST
        all_passed = self._stop_after_failures()
        self._run_before()
        self._make_trip()
        self._run_in(streamed.trips - 1, self._after, kept=())
        late = [variable for variable in source.updates if variable not in self._in_place]
        for variable in late:
            new = self._choice(streamed.trips - 1, copy[source.updates[variable]], variable)
            self._main.add_update(copy[variable], new)
        outputs = dict(zip(self.source.output_labels, source.outputs, strict=True))
        for label, tensor in outputs.items():
            self._main.add_output(copy[tensor], label)
        ends = {way[-1] for way in streamed.sinks.values()}
        self.result.remove_uncalled_graphs()
        return self.result, Batches(
            trips=streamed.trips,
            place=place_of(self._loop.op),
            reverse=self._loop.reverse,
            scanned={way[0].id for way in streamed.sources.values()},
            stacked={label for label, tensor in outputs.items() if tensor in ends},
            number=self._number.id,
            late={variable.id for variable in late},
            all_passed=all_passed,
            has_stages=streamed.has_stages,
        )

    def _add_given(self) -> None:
        trips, sources = self._streamed.trips, self._streamed.sources
        sizes = {way[0]: scan.info.fixed_size // trips for scan, way in sources.items()}
        for old in (*self.source.main.inputs, *self.source.variables):
            info = old.info
            if old.kind is TensorKind.VARIABLE:
                new = self._main.tensors.add_variable(old.id, old.require_data(), info)
            elif old in sizes:
                piece = info.with_shape(piece_shape(old, sizes[old]))
                new = self._main.tensors.add_stream(old.id, piece)
            elif device_bytes(info) <= _LARGEST_REPEATED_BYTES:
                new = self._main.tensors.add_stream(old.id, info)
            else:
                new = self._main.tensors.add_variable(old.id, _blank(info))
            if new.kind is TensorKind.STREAM:
                new.stream_mode = old.stream_mode
            new.span, self._copy.mapping[old] = old.span, new

    def _stop_after_failures(self) -> str:
        ops = *self._before, *self._loop.body.ops, *self._after
        if not any(map(Search(_may_run_long).at, ops)):
            return ""
        id = self.result.fresh_tensor_id("passed")
        variable = self._main.tensors.add_variable(id, Data.of_numbers([True], BOOL_SCALAR))
        stop_unless(Term(self._builder(ipu_of(self._loop.op)), variable), _reported_earlier)
        return id

    def _builder(self, ipu: int) -> Builder:
        origin = self._loop.op.moved(Placement(ipu))
        origin.call_sites = ()
        return Builder(self._main, origin, EXPANSIONS)

    def _is_batch(self, build: Builder, number: int) -> Term:
        return Term(build, self._number).apply(EQUAL, number)

    def _choice(self, batch: int, then: Tensor, variable: Tensor) -> Tensor:
        """`then` in one batch, and in the others the value of a variable of the source."""
        home = variable if variable.consumers else self.source.main.updates[variable]
        return self._where(self._builder(self._homes[home]), batch, then, self._copy[variable])

    def _where(self, build: Builder, batch: int, then: Tensor, otherwise: Tensor) -> Tensor:
        return build(WHERE, self._is_batch(build, batch), *build.terms([then, otherwise])).tensor

    def _keeper(self, tensor: Tensor, name: str = "") -> Tensor:
        """A new variable for a tensor of the source."""
        id = self._main.unique_id(name or str(tensor.label or "kept"))
        variable = self._main.tensors.add_variable(id, _blank(tensor.info))
        variable.span = tensor.span
        if tensor.id in (target := self.result.target).remote:
            self.result.target = target._replace(remote=(*target.remote, id))
        return variable

    def _run_before(self) -> None:
        """A view of what no batch changes costs nothing to make again, and memory to keep."""
        steady = {*self.source.main.inputs, *self.source.variables} - self._in_place
        once = []
        for op in self._before:
            is_free = (op.is_view or op.definition in (ZEROS, ONES, FULL)) and not op.requirements
            if is_free and all(tensor.is_constant or tensor in steady for tensor in op.operands):
                steady.update(op.outputs)
                self.visit(op, self._copy)
            else:
                once.append(op)
        results = self.source.main.results
        self._run_in(0, once, {*self._loop.scanned, *self._loop.fixed, *self._read_after, *results})

    def _run_in(self, batch: int, ops: Sequence[Op], kept: Collection[Tensor]) -> None:
        """In other batches their results are zeros, but for those that are `kept`."""
        results = set(self.source.main.results)
        for group in self._groups(ops):
            build, own = self._builder(ipu_of(group[0])), set(group)
            made = (tensor for op in group for tensor in op.outputs)
            wanted = [t for t in made if t in results or not own.issuperset(t.consumers)]
            keepers = {tensor: self._keeper(tensor) for tensor in wanted if tensor in kept}
            values = build.choose(
                self._is_batch(build, batch),
                partial(self._copied, build, group, wanted),
                partial(_kept_or_zeros, build, wanted, keepers),
            )
            self._copy.bind(wanted, build.tensors(values))
            for tensor in wanted:
                self._copy[tensor].label, self._copy[tensor].span = tensor.label, tensor.span
            for tensor, keeper in keepers.items():
                self._main.add_update(keeper, self._copy[tensor])

    def _groups(self, ops: Sequence[Op]) -> Iterator[list[Op]]:
        """A branch has one stage, and all that it reads is on the chip at once. So each group is on
        one IPU, and only its first op reads remote variables."""
        remote = self.source.target.remote
        loads = itertools.accumulate(any(t.id in remote for t in op.operands) for op in ops)
        keys = {op: (ipu_of(op), count) for op, count in zip(ops, loads, strict=True)}
        return (list(group) for _, group in itertools.groupby(ops, keys.get))

    def _copied(self, build: Builder, ops: Sequence[Op], wanted: Sequence[Tensor]) -> list[Term]:
        inner = Copy(self.source.main, build.graph)
        for op in ops:
            for tensor in op.operands:
                if tensor not in inner.mapping and not tensor.is_constant:
                    [inner.mapping[tensor]] = build.tensors([Term(build, self._copy[tensor])])
            self.visit(op, inner)
        return [Term(build, inner[tensor]) for tensor in wanted]

    def _make_trip(self) -> None:
        loop, parts, copy = self._loop, self._loop.parts, self._copy
        build = self._builder(ipu_of(loop.op))
        carries = list(map(self._carry, loop.carried, parts.carried))
        given = LoopInputs(
            Term(self._builder(self._homes[parts.iteration]), self._number).cast(DType.I64).tensor,
            self._main.add_scalar(True, DType.BOOL),
            tuple(value for _, value in carries),
            tuple(map(self._row, loop.scanned, parts.rows)),
            copy.all(loop.fixed),
        )
        if loop.may_exit_early:
            keeper, running = self._carry(loop.condition, parts.condition)
            given = given._replace(condition=running)
            idle = partial(_idle_trip, build, given, parts.stacked)
            terms = build.choose(Term(build, running), partial(self._trip, build, given), idle)
            self._main.add_update(keeper, terms[0].tensor)
        else:
            terms = self._trip(build, given)
        _, finals, rows = loop.group_results(term.tensor for term in terms)
        copy.bind(loop.finals, finals)
        for (keeper, _), final in zip(carries, finals, strict=True):
            self._main.add_update(keeper, final)
        for stack, row in zip(loop.stacks, rows, strict=True):
            self._stack(stack, row)

    def _trip(self, build: Builder, given: LoopInputs[Tensor]) -> Sequence[Term]:
        body = Copy(self._loop.body, build.graph, self._loop.op.call_sites)
        arguments = build.tensors(Term(build, tensor) for tensor in given.flat())
        return [Term(build, tensor) for tensor in self.splice(body, arguments)]

    def _carry(self, first: Tensor, formal: Tensor) -> tuple[Tensor, Tensor]:
        """The variable that keeps it, and its value in this trip."""
        if first in self._in_place:
            return self._copy[first], self._copy[first]
        keeper = self._keeper(first, formal.name)
        return keeper, self._where(self._builder(self._homes[formal]), 0, self._copy[first], keeper)

    def _position(self, build: Builder) -> Term:
        number = Term(build, self._number)
        return self._streamed.trips - 1 - number if self._loop.reverse else number

    def _row(self, scan: Tensor, formal: Tensor) -> Tensor:
        build = self._builder(self._homes[formal])
        if not (way := self._streamed.sources.get(scan)):
            whole = Term(build, self._copy[scan])
            row = _trusted(build(DYNAMIC_SLICE, whole, self._position(build), size=1, axis=0))
            return row.reshape(formal.info.shape).tensor
        piece = self._copy[way[0]]
        for before, after in itertools.pairwise(way):
            if (op := after.producer) and not keeps_pieces(op):
                shape = piece_shape(before, piece.info.fixed_size)
                piece = Term(self._builder(ipu_of(op)), piece).reshape(shape).tensor
                operands = [piece if t is before else t and self._copy[t] for t in op.inputs]
                [piece] = self._copy.adopt(
                    self._main.add_op(op.definition, operands, **op.attrs), op
                )
        return Term(build, piece).reshape(formal.info.shape).tensor

    def _stack(self, stack: Tensor, row: Tensor) -> None:
        if way := self._streamed.sinks.get(stack):
            self._copy.mapping[way[-1]] = row
            return
        build, keeper = self._builder(self._homes[stack]), self._keeper(stack)
        update = Term(build, row).reshape((1, *row.info.shape))
        filled = build(DYNAMIC_UPDATE, Term(build, keeper), update, self._position(build), axis=0)
        self._copy.mapping[stack] = _trusted(filled).tensor
        self._main.add_update(keeper, filled.tensor)


def _blank(info: TensorInfo) -> Data:
    return Data(info, lambda: np.zeros(info.fixed_shape, info.dtype.numpy))


def _kept_or_zeros(
    build: Builder, tensors: Sequence[Tensor], keepers: dict[Tensor, Tensor]
) -> list[Term]:
    return [Term(build, keepers[t]) if t in keepers else _zeros(build, t.info) for t in tensors]


def _idle_trip(build: Builder, given: LoopInputs[Tensor], rows: Sequence[Tensor]) -> list[Term]:
    carried = [Term(build, tensor) for tensor in given.carried]
    zeros = [_zeros(build, row.info) for row in rows]
    return TripResults(Term(build, given.condition), carried, zeros).flat()
