"""Writes layers of one form as one graph, and puts a call in the place of each."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from string import ascii_lowercase
from typing import TypeAlias, cast

from graphc.onnx_import.expr.printer import Library
from graphc.onnx_import.expr.syntax import (
    ATOM,
    Block,
    CallExpr,
    Expr,
    Function,
    Name,
    Slot,
    Stored,
    Weight,
    next_serial,
    suffixed,
    text,
)
from graphc.onnx_import.layers.finding import repeated_layers
from graphc.onnx_import.layers.flow import Flow, Layer
from graphc.onnx_import.names import Namer, identifier, is_generated, labels_for, selection
from graphc_schema.spec.expressions.syntax import NamePath

_Column: TypeAlias = tuple[Expr, ...]
"""What fills one hole in each of the layers."""


def merge_layers(flow: Flow, library: Library) -> None:
    """Changes the expressions in place. It also names what a person would want to read of them."""
    for step in flow.landmarks():
        step.wants_node = True
    for step in flow.trunk:
        if step not in flow.results:
            step.hint = ".".join(flow.ended_by(step)) or step.hint
    namer, seen = Namer(), Counter[str]()
    for layers in repeated_layers(flow):
        words = [part for part in layers[0].run.module if not part.isdigit()]
        stem = identifier(_without_numbers(words[-1]) if words else "", "block")
        # Numbers are for the calls, so the graphs of one name go by letters.
        name = namer.fresh(stem + ["", *(f"_{x}" for x in ascii_lowercase[1:])][seen[stem] % 26])
        seen[stem] += 1
        _Merger(flow, library, layers, name).merge()


class _Merger:
    def __init__(self, flow: Flow, library: Library, layers: Sequence[Layer], name: str) -> None:
        self._flow, self._library, self._layers, self._name = flow, library, layers, name
        self._first, self._members = next_serial(), set(layers[0].steps)
        self._inputs: dict[_Column, Name] = {}
        self._records: dict[tuple[NamePath, ...], Name] = {}

    def merge(self) -> None:
        flow, layers = self._flow, self._layers
        columns = list(zip(*(layer.holes for layer in layers), strict=True))
        steps = self._copied(map(self._filling, columns))
        given = [self._given_out(layer) for layer in layers]
        numbers = sorted(set().union(*given))
        labels = dict(zip(numbers, labels_for(steps[at].hint for at in numbers), strict=True))
        inputs = dict(sorted(self._inputs.items(), key=lambda item: item[1].hint != "x"))
        weights = [name for paths, name in self._records.items() if self._holds_weights(paths)]
        if len(weights) == 1:
            weights[0].hint = "w"
        body = Block(self._first, {labels[at]: steps[at] for at in numbers})
        function = Function(self._name, [*inputs.values(), *self._records.values()], body)
        for number, layer in enumerate(layers):
            arguments = {name: column[number] for column, name in inputs.items()}
            arguments |= {name: text(selection(x[number])) for x, name in self._records.items()}
            for argument in arguments.values():
                argument.wants_node = True
            call = CallExpr(
                hint=".".join(layer.run.module) or f"{self._name}_{number}",
                kind=self._name,
                serial=flow.trunk[layer.run.stop - 1].serial,
                callee=function,
                arguments=arguments,
            )
            for at in given[number]:
                step, field = layer.steps[at], [".", labels[at]] if len(labels) > 1 else []
                step.pieces, step.precedence, step.floating = [Slot(call), *field], ATOM, True

    def _holds_weights(self, paths: Sequence[NamePath]) -> bool:
        return paths[0][0] == self._library.weights

    def _given_out(self, layer: Layer) -> list[int]:
        flow, own = self._flow, set(layer.steps)
        steps = enumerate(layer.steps)
        return [at for at, x in steps if x in flow.results or not flow.readers[x] <= own]

    def _copied(self, fillings: Iterator[Expr]) -> list[Expr]:
        """The first layer's steps, whose holes come up in the order in which `Flow` met them."""
        layer, copies = self._layers[0], dict[Expr, Expr]()
        members = self._members

        def copy_of(expr: Expr) -> Expr:
            if expr in copies:
                return copies[expr]
            if self._flow.is_hole(expr, members):
                return next(fillings)
            pieces = [
                x if isinstance(x, str) else Slot(copy_of(x.expr), x.least) for x in expr.pieces
            ]
            copy = Expr(pieces, expr.precedence, expr.floating, kind=expr.kind)
            if expr in members:
                copy.hint, copy.wants_node = self._inner_name(expr), expr.wants_node
                copies[expr] = copy
            return copy

        for step in self._flow.trunk[layer.run.start : layer.run.stop]:
            copy_of(step)
        return [copies[step] for step in layer.steps]

    def _inner_name(self, step: Expr) -> str:
        flow, (_, stop, module) = self._flow, self._layers[0].run
        if step is flow.trunk[stop - 1]:
            return "y"
        if step in flow.results and not is_generated(step.hint):
            return _without_numbers(step.hint)
        if not module or flow.module(step)[: len(module)] != module:
            return step.kind
        source = flow.source(step) if flow.source(step) in self._members else step
        path = flow.ended_by(step, module) or flow.ended_by(source, module)
        path = path or (*flow.module(step)[len(module) :], step.kind)
        return identifier(".".join(path), step.kind)

    def _filling(self, column: _Column) -> Expr:
        stored = [self._flow.stored(expr) for expr in column]
        if all(stored):
            return self._stored_filling(cast(list[Stored], stored), column[0])
        if column not in self._inputs:
            self._inputs[column] = Name(hint=self._input_name(column))
        return self._inputs[column]

    def _input_name(self, column: _Column) -> str:
        first, is_shared = column[0], len(set(column)) == 1
        if any(expr in self._flow.positions for expr in column):
            return (first.hint or first.kind) if is_shared else "x"
        match first.pieces:
            case [_, ".", str(label)]:
                return label
        behind = self._flow.inputs_behind(first)
        name = behind.pop().hint if len(behind) == 1 else self._flow.source(first).kind
        if is_shared and first in self._flow.operands:
            first.hint = name  # rather than one from inside the first layer that read it
        return name if is_shared else _without_numbers(name)

    def _stored_filling(self, column: Sequence[Stored], hole: Expr) -> Expr:
        """A field of a record that each call passes, or the one tensor that all would pass."""
        library, first = self._library, column[0]
        is_nameless = not any(map(library.has_place, column))
        if all(x is first or (is_nameless and _are_equal_buffers(x, first)) for x in column):
            return text(selection(library.path(first)))
        if is_nameless and len(set(column)) == len(column):
            leaf = "bias" if self._flow.is_bias(hole) else "weight"
            for number, stored in enumerate(column):
                home = self._layers[number].run.module or (self._name, str(number))
                library.path(stored, (*home, leaf if type(first) is Weight else "tensor"))
        paths = [library.path(stored) for stored in column]
        field = self._common_field(paths)
        records = tuple(path[: len(path) - len(field)] for path in paths)
        if records not in self._records:
            words = [_without_numbers(part) for part in records[0]]
            hint = [*filter(None, words)][-1] if self._holds_weights(records) else "fixed"
            self._records[records] = Name(hint=hint)
        return suffixed(self._records[records], selection(("", *field)), floating=True)

    def _common_field(self, paths: Sequence[NamePath]) -> NamePath:
        """What the paths end with: all after each layer's module, if they lie in that."""
        modules = [layer.run.module for layer in self._layers]
        pairs = list(zip(paths, modules, strict=True))
        rests = {path[1 + len(module) :] for path, module in pairs}
        if len(rests) == 1 and all(
            module and path[1:][: len(module)] == module for path, module in pairs
        ):
            return rests.pop()
        length = 0
        while length + 1 < min(map(len, paths)) and len({x[-1 - length] for x in paths}) == 1:
            length += 1
        while length and paths[0][-length].isdigit():
            length -= 1
        return paths[0][len(paths[0]) - length :]


def _are_equal_buffers(one: Stored, other: Stored) -> bool:
    if isinstance(one, Weight) or isinstance(other, Weight):
        return False
    x, y = one.array, other.array
    return (x.dtype, x.shape) == (y.dtype, y.shape) and x.tobytes() == y.tobytes()


def _without_numbers(name: str) -> str:
    return re.sub(r"[._]?\d+", "", name)
