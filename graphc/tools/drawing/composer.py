"""Turns an IR into a picture. A graph is drawn anew at each site that is not folded."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from graphc.tools.drawing import branches, captions, loops
from graphc.tools.drawing.captions import common_name, is_literal, is_used, mention, title_of
from graphc.tools.drawing.picture import (
    Box,
    BoxKind,
    Callees,
    Edge,
    EdgeKind,
    Group,
    GroupKind,
    Picture,
)
from graphc.tools.drawing.pieces import Piece, merged_ops, single_ops
from graphc_schema.diagnostics.span import Span
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.provenance import Role
from graphc_schema.ir.sites import CallSite, IfSite, LoopSite, Site
from graphc_schema.ir.tensor import Tensor, TensorKind


class TooManyBoxesError(Exception):
    pass


class _Maker(NamedTuple):
    box: Box
    captured: bool = False


@dataclass
class _Frame:
    """One drawing of a graph. `depth` is how many more levels of calls may open."""

    graph: Graph
    group: Group
    depth: int
    makers: dict[Tensor, _Maker] = field(default_factory=dict)


class Composer:
    """`has_more` tells, after `compose`, whether a greater depth would show more."""

    def __init__(self, ir: Ir, merge: bool, most_boxes: int, opens_library: bool = False) -> None:
        self._ir = ir
        self._merge = merge
        self._most_boxes = most_boxes
        self._opens_library = opens_library
        self._box_numbers, self._group_numbers = itertools.count(1), itertools.count(1)
        self._edges: dict[Edge, None] = {}
        ops = (op for graph in ir.graphs for op in graph.ops)
        self._shows_ipus = ir.target.ipus > 1 or any(op.placement.ipu for op in ops)
        self.has_more = False

    def compose(self, depth: int) -> Picture:
        main = self._ir.main
        frame = _Frame(main, Group("program", GroupKind.PROGRAM, self._ir.name), depth)
        for kind, tensors in (BoxKind.INPUT, main.inputs), (BoxKind.VARIABLE, self._ir.variables):
            for record in self._records(tensors):
                self._declare(frame, kind, record)
        self._fill(frame)
        results = dict(zip(self._ir.output_labels, main.outputs, strict=True))
        for labels in self._by_record(list(results)):
            tensors = [results[label] for label in labels]
            box = self._box(frame, BoxKind.OUTPUT, common_name(labels), _literal_text(tensors))
            box.values = {label: results[label].info for label in labels}
            box.span = tensors[0].span
            self._connect(frame, tensors, box)
        for variable, value in main.updates.items():
            self._connect(frame, [value], frame.makers[variable].box, EdgeKind.UPDATE)
        return Picture(frame.group, list(self._edges), captions.size_lines(self._ir.sizes))

    def compose_inside(self, callees: Callees) -> Picture:
        """The graphs by themselves, with their own calls folded."""
        self._edges = {}
        title = ", ".join(str(callee.origin) for callee in callees)
        around = _Frame(self._ir.main, Group("program", GroupKind.PROGRAM, title), 0)
        for callee in callees:
            group = self._group(around, GroupKind.CALL, f"call {callee.origin}", None)
            frame = _Frame(callee, group, 0)
            for record in self._records(callee.inputs):
                self._declare(frame, BoxKind.PORT, record)
            self._fill(frame)
            for result in callee.outputs:
                self._box_giving(frame, result)
            self._never_empty(frame)
        return Picture(around.group, list(self._edges), captions.size_lines(self._ir.sizes))

    def _fill(self, frame: _Frame, hidden: Sequence[Op] = ()) -> None:
        constants = frame.graph.tensors.of_kind(TensorKind.CONSTANT)
        for record in self._records([tensor for tensor in constants if tensor.label]):
            self._declare(frame, BoxKind.CONSTANT, record)
        divide = merged_ops if self._merge else single_ops
        boxed = []
        for piece in divide(frame.graph, lambda op: self._opens(op, frame)):
            if piece.opened and piece.last.site:
                self._open(frame, piece.last.site)
            elif not self._is_hidden(piece, hidden):
                boxed.append((piece, self._piece_box(frame, piece)))
        for piece, box in boxed:
            for op in piece.ops:
                for tensor, captured in _reads(op):
                    if tensor not in frame.makers or frame.makers[tensor].box is not box:
                        kind = EdgeKind.CAPTURE if captured else EdgeKind.VALUE
                        self._connect(frame, [tensor], box, kind)

    def _is_hidden(self, piece: Piece, hidden: Sequence[Op]) -> bool:
        """The ops that a transform adds to a loop have one place, and so may share a piece."""
        is_implied = piece.last in hidden or (self._merge and _is_implied(piece.last))
        others = {tensor for op in piece.ops if op is not piece.last for tensor in op.outputs}
        return is_implied and others.isdisjoint(piece.last.graph.outputs)

    def _opens(self, op: Op, frame: _Frame) -> bool:
        if self._merge and loops.is_test(op):
            return False
        if not isinstance(op.site, CallSite):
            return op.site is not None
        if op.site.callee.origin.in_library and not self._opens_library:
            return False
        self.has_more |= frame.depth == 0
        return frame.depth > 0

    def _piece_box(self, frame: _Frame, piece: Piece) -> Box:
        last, results = piece.last, piece.results
        text = captions.source_text(piece.span) if self._merge else ""
        kind, title = BoxKind.NODE, title_of(results)
        if last.is_ipu_copy:
            kind, text = BoxKind.COPY, "from IPU {source} to {destination}".format(**last.attrs)
        elif self._merge and any(map(loops.is_test, piece.ops)):
            title = "while"
        elif any(op.site for op in piece.ops):
            kind = BoxKind.FOLDED
        elif last.has_side_effect and text:
            title = last.definition.name
        box = self._box(frame, kind, title, text or captions.formula(piece.ops), results)
        box.span = piece.span
        if kind is BoxKind.FOLDED:
            box.folded = _written_callees(piece)
        if self._shows_ipus:
            box.ipu = (last.outputs[0].ipu if last.outputs else last.placement.ipu) or 0
        frame.makers.update({t: _Maker(box) for op in piece.ops for t in op.outputs})
        return box

    def _open(self, frame: _Frame, site: Site) -> None:
        match site:
            case CallSite():
                self._open_call(frame, site)
            case LoopSite():
                self._open_loop(frame, site)
            case IfSite():
                self._open_if(frame, site)

    def _open_call(self, frame: _Frame, site: CallSite) -> None:
        callee = site.callee
        title = f"call {callee.origin}"
        group = self._site_group(frame, GroupKind.CALL, title, site)
        inner = _Frame(callee, group, frame.depth - 1)
        given = dict(site.bindings())
        own = [tensor for tensor in given if tensor not in callee.captures]
        self._ports(frame, inner, BoxKind.PORT, own, given)
        _lend(frame, inner, given)
        self._fill(inner)
        for result, outer in zip(callee.outputs, site.outputs, strict=True):
            frame.makers[outer] = _Maker(self._box_giving(inner, result))
        self._never_empty(inner)

    def _open_loop(self, frame: _Frame, site: LoopSite) -> None:
        parts, given = site.parts, dict(site.bindings())
        group = self._site_group(frame, GroupKind.LOOP, loops.summary(site), site)
        inner = _Frame(site.body, group, frame.depth)
        nexts = dict(zip(parts.carried, parts.next_carried, strict=True))
        counting = loops.counting_ops(site) if self._merge else []
        counts = [op.output for op in counting]
        if parts.condition.consumers:
            self._ports(frame, inner, BoxKind.PORT, [parts.condition], given)
        carries = [tensor for tensor in parts.carried if nexts[tensor] not in counts]
        self._ports(frame, inner, BoxKind.CARRY, carries, given)
        self._ports(frame, inner, BoxKind.PORT, parts.rows, given, "next row")
        if loops.shows_index(site) if self._merge else is_used(parts.iteration):
            index = self._declare(inner, BoxKind.PORT, [parts.iteration], "trip number")
            index.span = group.span
            inner.makers.update(dict.fromkeys(counts, _Maker(index)))
        _lend(frame, inner, {tensor: given[tensor] for tensor in parts.fixed})
        self._fill(inner, counting)
        for carry in carries:
            self._connect(inner, [nexts[carry]], inner.makers[carry].box, EdgeKind.CARRY)
        finals = {outer: result for result, outer in site.returns()}
        for text, outputs in ("last", site.finals), ("stacked", site.stacks):
            used = [tensor for tensor in outputs if not self._merge or is_used(tensor)]
            for record in self._records(used, levels=2):
                box = self._box(inner, BoxKind.PORT, title_of(record), text, record)
                self._connect(inner, [finals[tensor] for tensor in record], box)
                frame.makers.update(dict.fromkeys(record, _Maker(box)))
        self._never_empty(inner)
        self._connect(frame, [site.trips], group, EdgeKind.CONTROL, "times")
        self._connect(frame, [site.condition], group, EdgeKind.CONTROL, "while")
        if self._merge and (until := loops.until_of(site)):
            inner.makers[until].box.title = "until"
        elif parts.next_condition.producer:
            test = inner.makers[parts.next_condition].box
            test.title = test.title or "while"

    def _open_if(self, frame: _Frame, site: IfSite) -> None:
        choice = (self._merge and branches.as_switch(site)) or branches.as_if(site)
        heading = f"{choice.keyword} {title_of([choice.selector])}".strip()
        whole = self._site_group(frame, GroupKind.IF, heading, site)
        around = _Frame(frame.graph, whole, frame.depth)
        ends: list[Box] = []
        for title, graph, given in choice.arms:
            group = self._group(around, GroupKind.BRANCH, title, site.op.span)
            inner = _Frame(graph, group, frame.depth)
            _lend(frame, inner, given)
            self._fill(inner)
            ends += [self._box_giving(inner, result) for result in graph.outputs]
            self._never_empty(inner)
            self._connect(frame, [choice.selector], group, EdgeKind.CONTROL)
        if site.outputs:
            join = self._box(
                around, BoxKind.PORT, title_of(site.outputs) or "result", "", site.outputs
            )
            self._edges.update({Edge(end, join, EdgeKind.VALUE): None for end in ends})
            frame.makers.update(dict.fromkeys(site.outputs, _Maker(join)))

    def _box_giving(self, frame: _Frame, result: Tensor) -> Box:
        """A result that is a literal, or comes from outside, needs a box to leave the group by."""
        maker = frame.makers.get(result)
        if maker and not maker.captured:
            return maker.box
        box = self._box(frame, BoxKind.NODE, "", mention(result), [result])
        self._connect(frame, [result], box)
        frame.makers[result] = _Maker(box)
        return box

    def _ports(
        self,
        outer: _Frame,
        inner: _Frame,
        kind: BoxKind,
        inputs: Sequence[Tensor],
        given: dict[Tensor, Tensor],
        text: str = "",
    ) -> None:
        for record in self._records(inputs):
            arguments = [given[tensor] for tensor in record]
            box = self._declare(inner, kind, record, text or _literal_text(arguments))
            box.span = box.span or inner.group.span
            self._connect(outer, arguments, box)

    def _declare(
        self, frame: _Frame, kind: BoxKind, tensors: Sequence[Tensor], text: str = ""
    ) -> Box:
        box = self._box(frame, kind, title_of(tensors), text, tensors)
        frame.makers.update(dict.fromkeys(tensors, _Maker(box)))
        return box

    def _never_empty(self, frame: _Frame) -> None:
        """Graphviz leaves out a group that holds nothing."""
        if not frame.group.members:
            self._box(frame, BoxKind.PORT, "", "nothing")

    def _box(
        self, frame: _Frame, kind: BoxKind, title: str, text: str, tensors: Sequence[Tensor] = ()
    ) -> Box:
        if (number := next(self._box_numbers)) > self._most_boxes:
            raise TooManyBoxesError
        span = next((tensor.span for tensor in tensors if tensor.span), None)
        box = Box(f"b{number}", kind, title, text, {t.name: t.info for t in tensors}, span)
        frame.group.members.append(box)
        return box

    def _group(self, frame: _Frame, kind: GroupKind, title: str, span: Span | None) -> Group:
        group = Group(f"g{next(self._group_numbers)}", kind, title, span=span)
        frame.group.members.append(group)
        return group

    def _site_group(self, frame: _Frame, kind: GroupKind, title: str, site: Site) -> Group:
        name = site.called_graphs[0].origin.node or title_of(site.outputs)
        group = self._group(frame, kind, f"{name}: {title}" if name else title, site.op.span)
        group.values = {tensor.name: tensor.info for tensor in site.outputs}
        return group

    def _connect(
        self,
        frame: _Frame,
        tensors: Iterable[Tensor],
        target: Box | Group,
        kind: EdgeKind = EdgeKind.VALUE,
        label: str = "",
    ) -> None:
        """A literal has no box, and so no edge."""
        for tensor in tensors:
            if maker := frame.makers.get(tensor):
                shown = EdgeKind.CAPTURE if maker.captured and kind is EdgeKind.VALUE else kind
                self._edges[Edge(maker.box, target, shown, label)] = None

    def _records(self, tensors: Sequence[Tensor], levels: int = 1) -> list[list[Tensor]]:
        named = {tensor.name: tensor for tensor in tensors}
        return [[named[name] for name in names] for names in self._by_record(list(named), levels)]

    def _by_record(self, names: Sequence[str], levels: int = 1) -> list[list[str]]:
        records: dict[tuple[str, ...], list[str]] = {}
        for name in names:
            path = name.split(".")
            records.setdefault(tuple(path[:levels] if self._merge else path), []).append(name)
        return list(records.values())


def _lend(outer: _Frame, inner: _Frame, given: dict[Tensor, Tensor]) -> None:
    """The inputs that have no port are read straight from where they are made."""
    for tensor, argument in given.items():
        if maker := outer.makers.get(argument):
            captured = maker.captured or tensor in inner.graph.captures
            inner.makers.setdefault(tensor, _Maker(maker.box, captured))


def _written_callees(piece: Piece) -> Callees:
    """Without the ways back that `grad` made, which have nothing of the spec to show."""
    callees = (op.site.callee for op in piece.ops if isinstance(op.site, CallSite))
    return tuple(dict.fromkeys(g for g in callees if g.origin.role is not Role.BACKWARD))


def _is_implied(op: Op) -> bool:
    """Whether the compiler added it for a loop or a switch, whose group says the same."""
    return loops.is_first_test(op) or loops.is_sized_count(op) or branches.is_range_check(op)


def _reads(op: Op) -> list[tuple[Tensor, bool]]:
    """The operands that matter to an op, and whether each is a capture."""
    if not isinstance(op.site, CallSite):
        return [(tensor, False) for tensor in op.operands]
    captures = op.site.callee.captures
    return [(outer, inner in captures) for inner, outer in op.site.bindings() if is_used(inner)]


def _literal_text(tensors: Sequence[Tensor]) -> str:
    is_scalar = len(tensors) == 1 and is_literal(tensors[0]) and not tensors[0].info.shape
    return f"= {mention(tensors[0])}" if is_scalar else ""
