"""The parts of a program that has no spec: each name of the IR, as an expression of other names.
Ids and indices, which any change shifts, are left out."""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from graphc.tools.diff.structure import Part
from graphc.tools.drawing.captions import common_name
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.printer import data_text
from graphc_schema.ir.provenance import Role
from graphc_schema.ir.sites import BODY_OWN_INPUTS, CallSite, LoopSite, Site
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.checks import WORDING
from graphc_schema.ops.definition import Attribute, spell
from graphc_schema.spec.expressions.operators import BINARY, COMPARISON, POWER, PRECEDENCE

_SYMBOLS = {definition: symbol for symbol, definition in BINARY.items()}
_WAY_BACK = {Role.BACKWARD, Role.REVERSED, Role.RECOMPUTED}
_LONGEST = 1000


class _Term(NamedTuple):
    text: str
    precedence: int = POWER + 1

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


def built_parts(ir: Ir) -> list[Part]:
    """A graph that was built several times is listed once, with each text that a name has in it.
    The way back is left out, since it changes with the way there."""
    loops = {s.body: s for graph in ir.graphs for s in graph.sites if isinstance(s, LoopSite)}
    found: dict[str, dict[tuple[str, str, str], Part]] = defaultdict(dict)
    for graph in ir.graphs:
        if _WAY_BACK.isdisjoint(graph.origin.roles):
            own = found["" if graph.is_main else str(graph.origin)]
            for part in _Reader(graph).parts(loops.get(graph)):
                own.setdefault((part.kind, part.name, part.text), part)
    main = found.pop("").values()
    return [*main, *(Part("graph", name, parts=[*own.values()]) for name, own in found.items())]


class _Reader:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._terms: dict[Tensor, _Term] = {}

    def parts(self, loop: LoopSite | None) -> Iterator[Part]:
        graph = self._graph
        if not graph.is_main:
            own = [x for x in graph.inputs if x.label and x not in graph.captures]
            yield from (Part("input", self._name(x), span=x.span) for x in own)
        for op in graph.ops:
            term = self._op(op)
            if names := [self._name(x) for x in op.outputs if x.label and not x.label.is_derived]:
                yield Part("node", common_name(names), term.text, op.span)
            elif op.has_side_effect or not op.outputs:
                yield Part(op.definition.name, "", term.text, op.span)
            for at, tensor in enumerate(op.outputs):
                whole = _Term(common_name(names)) if names else term
                self._terms[tensor] = _Term(f"{whole.text}[{at}]") if op.outputs[1:] else term
        if graph.is_main:
            named = zip(graph.ir.output_labels, graph.outputs, strict=True)
            yield from (self._result("output", label, tensor) for label, tensor in named)
            yield from (self._result("update", x.id, new) for x, new in graph.updates.items())
        elif loop:
            body = loop.parts
            for carry, new in zip(body.carried, body.next_carried, strict=True):
                yield self._result("next", self._name(carry), new)
            yield self._result("", "while", body.next_condition)
            yield from (self._result("stack", "", tensor) for tensor in body.stacked)
        else:
            # What is also read within, and has no name, is handed out for a derivative.
            results = (x for x in graph.outputs if x.label or not x.consumers)
            yield from (self._result("output", "", tensor) for tensor in results)

    def _result(self, kind: str, name: str, tensor: Tensor) -> Part:
        return Part(kind, name, self._term(tensor).text, tensor.span)

    def _name(self, tensor: Tensor) -> str:
        return str(self._graph.origin.local(tensor.label)) if tensor.label else "_"

    def _term(self, tensor: Tensor | None) -> _Term:
        if tensor is None:
            return _Term("null")
        if not tensor.label and tensor.stored:
            return _Term(data_text(tensor.stored))
        if tensor.producer and not tensor.label:
            return self._terms[tensor]
        return _Term(self._name(tensor))

    def _op(self, op: Op) -> _Term:
        places = [f"{key}={x}" for key, x in op.placement._asdict().items() if x is not None]
        if op.site:
            term = _Term(self._site(op.site, places))
        elif (symbol := _SYMBOLS.get(op.definition)) and not places:
            level, (left, right) = PRECEDENCE[symbol], map(self._term, op.inputs)
            first = left.within(level + (level in (COMPARISON, POWER)))
            term = _Term(f"{first} {symbol} {right.within(level + 1)}", level)
        else:
            operands = [self._term(tensor).text for tensor in op.inputs]
            term = _Term(f"{op.definition.name}({', '.join([*operands, *_attrs(op), *places])})")
        # A value without a name is written out at each use, which could double at each step.
        if len(term.text) > _LONGEST:
            rest = zlib.crc32(term.text.encode(errors="replace"))
            return _Term(f"{term.text[: _LONGEST // 4]}...{rest:08x}")
        return term

    def _site(self, site: Site, places: list[str]) -> str:
        origin = site.called_graphs[0].origin
        if not _WAY_BACK.isdisjoint(origin.roles):
            return "grad(...)"
        if isinstance(site, CallSite):
            return f"{origin}({', '.join([*self._arguments(site), *places])})"
        own = [self._term(site.deciders[0]).text]
        own += (x for at in range(len(site.called_graphs)) for x in self._arguments(site, at))
        own += ["reverse=true"] * (isinstance(site, LoopSite) and site.reverse)
        return f"{site.definition.name}({', '.join([*own, *places])})"

    def _arguments(self, site: Site, branch: int = 0) -> Iterator[str]:
        """Without what the graph reads by its outer name. A record that is passed whole is one."""
        graph, records = site.called_graphs[branch], defaultdict(list)
        first = BODY_OWN_INPUTS if isinstance(site, LoopSite) else 0
        for inner, outer in list(site.bindings(branch))[first:]:
            name, text = str(inner.label or ""), self._term(outer).text
            if not (inner in graph.captures and name == text):
                root, dot, field = name.partition(".")
                records[root].append(text.removesuffix(dot + field))
        return (text for texts in records.values() for text in dict.fromkeys(texts))


def _attrs(op: Op) -> Iterator[str]:
    defaults = {x.name: x.default for x in op.definition.parameters if isinstance(x, Attribute)}
    for name, value in op.attrs.items():
        if name not in WORDING and value != defaults.get(name):
            yield f"{name}={spell(value)}"
