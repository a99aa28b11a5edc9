"""Writes expressions out as the sections of a spec.

An expression gets a node of its own if it is used twice or from an inner block, or if the line that
uses it would be too long. What no result needs is left out.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from graphc.onnx_import.expr.syntax import (
    SPLICED,
    Block,
    CallExpr,
    Expr,
    Function,
    IfExpr,
    Kept,
    LoopExpr,
    Name,
    Piece,
    Stored,
    Weight,
    called,
)
from graphc.onnx_import.names import Fields, Namer, is_generated, parts_of, selection
from graphc_schema.ops import SPEC_OPS
from graphc_schema.spec.expressions.syntax import NamePath
from graphc_schema.spec.vocabulary import FUNCTIONS
from graphc_schema.types import Array
from graphc_schema.types.arrays import info_of

Section: TypeAlias = dict[str, Any]

_LONGEST_LINE = 80
# Splitting a line does not shorten the names in it, so long ones count only this much.
_LONG_NAME = re.compile(r"(?:[\w.]|(?<=\w)\[\d+\]){12,}")


class Library:
    """What all graphs of a spec share: its stored tensors and its named graphs. The parameters are
    the fields of the record `weights`, and the other tensors those of `buffers`. `places` says
    where the model's initializers belong in them."""

    def __init__(
        self,
        weights: str,
        buffers: str,
        shared_names: Iterable[str],
        places: Mapping[str, NamePath],
    ) -> None:
        self.weights, self._buffers, self._places = weights, buffers, places
        self.tensors: dict[str, Array] = {}
        """By their dotted names."""
        self.graphs: dict[str, Section] = {}
        self._shared_names = [weights, buffers, *shared_names]
        self._fields = {record: Fields(places.values()) for record in (weights, buffers)}
        self._graph_namer = Namer([*SPEC_OPS, *FUNCTIONS])
        self._paths: dict[Hashable, NamePath] = {}
        self._graph_names: dict[tuple[str, str], str] = {}
        self._printed: dict[Function, tuple[str, list[Name]]] = {}

    def has_place(self, stored: Stored) -> bool:
        return stored.hint in self._places or not is_generated(stored.hint)

    def path(self, stored: Stored, place: NamePath = ()) -> NamePath:
        """The first call for a tensor settles it, and may choose its `place` in the record."""
        array, is_weight = stored.array, isinstance(stored, Weight)
        # Each expansion of a function makes its own small constants, and they should still match.
        by_value = array.size < 256 and not is_weight
        key = (stored.hint, info_of(array), array.tobytes()) if by_value else stored
        if key not in self._paths:
            record, hint = self.weights if is_weight else self._buffers, stored.hint
            own = (f"tensor_{hint}",) if hint.isdigit() else parts_of(hint)
            path = record, *self._fields[record].fresh(place or self._places.get(hint, own))
            self._paths[key], self.tensors[".".join(path)] = path, array
        return self._paths[key]

    def graph(self, function: Function) -> tuple[str, list[Name]]:
        """Its name and the inputs that it reads. Functions that come out alike are one graph."""
        if function not in self._printed:
            plan = Plan(self, function.body)
            inputs = [name for name in function.inputs if name in plan.names]
            printer = Printer(self, Namer(self._shared_names))
            names = [printer.name(name) for name in inputs]
            graph = ({"inputs": names} if names else {}) | printer.graph(function.body, plan=plan)
            key = function.hint, repr(graph)
            if key not in self._graph_names:
                self._graph_names[key] = self._graph_namer.fresh(function.hint)
                self.graphs[self._graph_names[key]] = graph
            self._printed[function] = self._graph_names[key], inputs
        return self._printed[function]


class Plan:
    """The expressions that a block holds, and how often each is used."""

    def __init__(self, library: Library, block: Block, results: Iterable[Expr] = ()) -> None:
        self.uses: Counter[Expr] = Counter()
        self.captures: set[Expr] = set()
        self.names: set[Expr] = set()
        self.inner: dict[Expr, list[Plan]] = {}
        pending = [(expr, 1) for expr in (*block.outputs.values(), *block.assertions, *results)]
        while pending:
            expr, uses = pending.pop()
            if isinstance(expr, Name):
                self.names.add(expr)
            elif expr.floating:
                pending += [(part, 2) for part in expr.parts()]
            elif expr.serial < block.first:
                self.captures.add(expr)
            else:
                if expr not in self.uses:
                    pending += self._needs(library, expr)
                self.uses[expr] += uses

    def _needs(self, library: Library, expr: Expr) -> list[tuple[Expr, int]]:
        if isinstance(expr, CallExpr):
            name, inputs = library.graph(expr.callee)
            expr.pieces = called(name, *(expr.arguments[formal] for formal in inputs)).pieces
        elif isinstance(expr, IfExpr):
            self.inner[expr] = [Plan(library, expr.then), Plan(library, expr.otherwise)]
        elif isinstance(expr, LoopExpr):
            results = [*expr.next.values(), *expr.stacks.values(), *filter(None, [expr.until])]
            self.inner[expr] = [Plan(library, expr.body, results)]
        outer = [
            part for plan in self.inner.get(expr, ()) for part in (*plan.captures, *plan.names)
        ]
        return [(part, 1) for part in expr.parts()] + [(part, 2) for part in outer]


class Printer:
    """Prints one graph, with the loops and branches in it. No name in it hides another."""

    def __init__(self, library: Library, namer: Namer, names: Mapping[Expr, str] = {}) -> None:
        self._library = library
        self._namer = namer
        self._names = dict(names)
        self._texts: dict[Expr, str] = {}

    def name(self, expr: Expr) -> str:
        if expr not in self._names:
            self._names[expr] = self._namer.fresh(expr.hint, expr.kind)
        return self._names[expr]

    def has_named(self, expr: Expr) -> bool:
        return expr in self._names

    def graph(self, block: Block, others: Sequence[Expr] = (), plan: Plan | None = None) -> Section:
        """Afterwards, `text` can also be asked for the `others`."""
        sections = self._body(block, plan or Plan(self._library, block, others))
        texts = {label: self.text(expr) for label, expr in block.outputs.items()}
        outputs = [label if label == text else {label: text} for label, text in texts.items()]
        return sections | {"outputs": outputs}

    def text(self, expr: Expr) -> str:
        if isinstance(expr, Name) or expr in self._names:
            return selection(tuple(self.name(expr).split(".")))
        if isinstance(expr, Stored):
            return selection(self._library.path(expr))
        return self._texts.get(expr) or self._spelled(expr)

    def _spelled(self, expr: Expr) -> str:
        def piece_text(piece: Piece) -> str:
            if isinstance(piece, str):
                return piece
            is_loose = piece.expr.precedence < piece.least and piece.expr not in self._names
            return f"({self.text(piece.expr)})" if is_loose else self.text(piece.expr)

        return "".join(map(piece_text, expr.pieces))

    def _body(self, block: Block, plan: Plan) -> Section:
        nodes: dict[Expr, Any] = {}

        def give_node(expr: Expr) -> None:
            nodes[expr] = self._texts.pop(expr)
            self.name(expr)

        for expr in sorted(plan.uses, key=lambda expr: expr.serial):
            if isinstance(expr, LoopExpr | IfExpr):
                nodes[expr] = self._site(expr, plan.inner[expr])
                self.name(expr)
            elif expr.kind != SPLICED:
                parts = [part for part in _operands(expr) if part in self._texts]
                merged = sorted(parts, key=lambda part: _length(self._texts[part]))
                while merged and _length(self._spelled(expr)) > _LONGEST_LINE:
                    give_node(merged.pop())
                self._texts[expr] = self._spelled(expr)
                if plan.uses[expr] > 1 or expr.wants_node or _is_layer(expr):
                    give_node(expr)
        in_order = sorted(nodes, key=lambda expr: expr.serial)
        conditions = (self.text(expr) for expr in block.assertions if not isinstance(expr, Kept))
        named = {self._names[expr]: nodes[expr] for expr in in_order}
        return filled({"nodes": named, "assert": list(dict.fromkeys(conditions))})

    def _site(self, expr: LoopExpr | IfExpr, plans: Sequence[Plan]) -> Section:
        if isinstance(expr, LoopExpr):
            return {"loop": self._loop(expr, plans[0])}
        return {
            "if": self.text(expr.condition),
            "then": self._branch(expr.then, plans[0]),
            "else": self._branch(expr.otherwise, plans[1]),
        }

    def _branch(self, block: Block, plan: Plan) -> Section | str:
        graph = self.graph(block, plan=plan)
        if len(graph) == len(block.outputs) == 1:
            return self.text(*block.outputs.values())
        return graph

    def _loop(self, loop: LoopExpr, plan: Plan) -> Section:
        def entries(section: Mapping[Name, Expr]) -> Section:
            return {self.name(name): self.text(value) for name, value in section.items()}

        sections = {
            "times": loop.times and self.text(loop.times),
            "index": loop.index in plan.names and self.name(loop.index),
            "scan": entries(loop.scans),
            "reverse": loop.reverse,
            "carry": entries(loop.carries),
            "while": loop.while_ and self.name(loop.while_),
            **self._body(loop.body, plan),
            "next": entries(loop.next),
            "stack": entries(loop.stacks),
            "until": loop.until and self.text(loop.until),
        }
        return filled(sections)


def filled(sections: Section) -> Section:
    """Those that hold something."""
    return {key: section for key, section in sections.items() if section}


def _operands(expr: Expr) -> list[Expr]:
    return [x for part in expr.parts() for x in (part.parts() if part.kind == SPLICED else [part])]


def _length(text: str) -> int:
    return len(_LONG_NAME.sub("n" * 12, text))


def _is_layer(expr: Expr) -> bool:
    """A layer reads best on a line of its own, even where two would fit."""
    return expr.kind in ("conv", "conv_transpose", "layer_norm", "softmax") and bool(expr.hint)
