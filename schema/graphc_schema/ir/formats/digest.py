"""A digest of what a program computes, and of its interface.

It hashes what a `.gcir` file holds, less `_INCIDENTAL`, so a new field of the IR counts without a
word here. Tensors, ops and graphs go by the order in which a walk back from the interface meets
them, which their names and their order in the spec do not decide.
"""

import hashlib
import json
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from graphc_schema.ir.findings import own_findings
from graphc_schema.ir.formats.encoding import Encoder, Json
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import LoopSite, Site
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.checks import WORDING
from graphc_schema.types.sizes import Formula, formula_of
from graphc_schema.types.sizes.formulas import OPERATORS, fold_formula
from graphc_schema.types.sizes.polynomial import Polynomial

_INCIDENTAL = {
    *("name", "id", "label", "span", "call_sites", "sources", "sizing_params"),
    # These hold indices or a spec's text. The walk says the same in its own terms.
    *("graphs", "inputs", "outputs", "array", "arrays", "carried", "scanned", "premises", "found"),
}

_Part: TypeAlias = Tensor | Op | Graph | str
"""A string is the name of a size that data decides."""


def digest_of(ir: Ir) -> str:
    """64 hexadecimal digits. It reads each stored tensor, and keeps none that was not loaded."""
    digest = hashlib.sha256()
    for record in _Walk(ir).records():
        digest.update(json.dumps(record, sort_keys=True).encode())
    return digest.hexdigest()


class _Walk:
    def __init__(self, ir: Ir) -> None:
        self._ir, self._document = ir, Encoder().program(ir)
        self._entries: dict[_Part, Json] = {}
        self._finders: dict[str, list[Op]] = defaultdict(list)
        for graph, entry in zip(ir.graphs, self._document["graphs"], strict=True):
            self._entries.update(zip(graph.tensors.values(), entry["tensors"], strict=True))
            self._entries.update(zip(graph.ops, entry["ops"], strict=True))
            for op in graph.ops if ir.sizes.found else ():
                for name in own_findings(op):
                    self._finders[name].append(op)
        self._numbers: dict[_Part, int] = {}
        self._pending: deque[_Part] = deque()
        self._graphs = [ir.main]
        self._inputs: dict[Graph, list[int]] = defaultdict(list)
        self._sites: dict[Graph, list[tuple[Site, int]]] = defaultdict(list)

    def records(self) -> Iterator[Json]:
        ir, main = self._ir, self._ir.main
        margins = (margin for premise in ir.sizes.premises for margin in premise.margins)
        yield self._essence(self._document), sorted(map(self._formula, margins))
        yield [(tensor.id, self._number(tensor)) for tensor in main.inputs]
        yield [self._number(tensor) for tensor in main.outputs]
        for variable in sorted(ir.variables, key=lambda tensor: tensor.id):
            yield variable.id, self._number(variable), self._number(main.updates.get(variable))
        yield from self._drained()
        # What no result needs may still stop a run. The list grows meanwhile.
        for graph in self._graphs:
            for op in graph.ops:
                self._number(op)
                yield from self._drained()

    def _number(self, part: _Part | None) -> int | None:
        if part is None:
            return None
        if part not in self._numbers:
            self._numbers[part] = len(self._numbers)
            self._pending.append(part)
        return self._numbers[part]

    def _drained(self) -> Iterator[Json]:
        while self._pending:
            match part := self._pending.popleft():
                case Tensor():
                    data = part.stored and (str(part.stored.info), part.stored.checksum)
                    yield self._essence(self._entries[part]), data, self._source(part)
                case Op():
                    yield self._op(part)
                case Graph():
                    self._graphs.append(part)
                    yield "graph"
                case str():
                    ceiling, has_slack = self._ir.sizes.found[part]
                    most = None if ceiling is None else self._formula(formula_of(ceiling))
                    yield most, has_slack, [self._number(op) for op in self._finders[part]]

    def _source(self, tensor: Tensor) -> Json:
        graph, op = tensor.graph, tensor.producer
        if op is None:
            if graph.is_main or tensor.has_data:
                return None
            self._inputs[graph].append(index := graph.inputs.index(tensor))
            bindings = [self._binding(site, branch, index) for site, branch in self._sites[graph]]
            return self._number(graph), bindings
        index = op.outputs.index(tensor)
        if (site := op.site) is None:
            return self._number(op), index
        inner = [
            callee.outputs[site.parent_to_graph_output_index(index, branch)]
            for branch, callee in enumerate(site.called_graphs)
        ]
        if isinstance(site, LoopSite) and tensor in site.finals:
            return self._number(op), "final", self._number(site.parts.carried[index])
        return self._number(op), [self._number(each) for each in inner]

    def _op(self, op: Op) -> Json:
        entry = self._entries[op]
        attrs = {key: x for key, x in entry.get("attrs", {}).items() if key not in WORDING}
        own = self._essence(entry | {"attrs": attrs}), self._number(op.graph)
        if (site := op.site) is None:
            return own, [self._number(tensor) for tensor in op.inputs]
        callees = []
        for branch, graph in enumerate(site.called_graphs):
            self._sites[graph].append((site, branch))
            bindings = [self._binding(site, branch, index) for index in self._inputs[graph]]
            callees.append((self._number(graph), bindings))
        return own, [self._number(tensor) for tensor in site.deciders], callees

    def _binding(self, site: Site, branch: int, index: int) -> Json:
        """How a site fills an input of its graph. It is recorded with the later of the two."""
        argument = self._number(site.argument(index, branch))
        if not isinstance(site, LoopSite):
            return argument
        groups = site.group_inputs(range(len(site.op.inputs)))
        if index in groups.carried:
            return argument, self._number(site.parts.next_carried[groups.carried.index(index)])
        return argument, index == groups.trips, index == groups.condition, index in groups.scanned

    def _essence(self, entry: Mapping[str, Json]) -> Json:
        # The keys of `sizes` are the user's, and may be any of the incidental ones.
        return {
            key: value if key == "sizes" else self._renamed(value)
            for key, value in entry.items()
            if key not in _INCIDENTAL
        }

    def _renamed(self, value: Json) -> Json:
        if isinstance(value, list):
            return [self._renamed(item) for item in value]
        if not isinstance(value, dict):
            return value
        if value.keys() == {"size"} and isinstance(value["size"], str | tuple):
            return {"size": self._formula(value["size"])}
        return {key: self._renamed(item) for key, item in value.items()}

    def _formula(self, formula: Formula) -> str:
        """A found size is named after its text in the spec, and a formula is sorted by names."""
        sizes = self._ir.sizes
        names = fold_formula(formula, lambda leaf: {leaf}, lambda _, left, right: left | right)
        numbers = {name: f"#{self._number(name)}" for name in sizes.found if name in names}

        def apply(symbol: str, left: Polynomial, right: Polynomial) -> Polynomial:
            if symbol in ("+", "-", "*"):
                result: Polynomial = OPERATORS[symbol](left, right)
                return result
            operands = [_text(left), _text(right)]
            first, second = sorted(operands) if symbol.isalpha() else operands
            return Polynomial.of(f"{symbol}({first}, {second})")

        return _text(fold_formula(formula, lambda x: Polynomial.of(numbers.get(str(x), x)), apply))


def _text(polynomial: Polynomial) -> str:
    terms = sorted(polynomial.terms.items())
    return " + ".join(" * ".join([str(factor), *names]) for names, factor in terms)
