"""The test of a whole program: its data, and the params and sizes that it decides."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from graphc.compiler.lower.calls.arguments import sizing_params
from graphc.compiler.ordering import dependencies_first
from graphc.compiler.queries.spec_tests.data import (
    DataReader,
    Expectation,
    Params,
    Ranks,
    Shapes,
    is_read_by,
)
from graphc.compiler.tree import GraphTree, NamedData, SpecFile, TestTree
from graphc.sources.files import Files
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.runs.running import size_not_decided
from graphc_schema.ir.module import Ir
from graphc_schema.ops.definition import spell
from graphc_schema.types import Array, TensorInfo
from graphc_schema.types.sizes import found_in


class SpecTestData(NamedTuple):
    """`state` has the first values of the variables that the test of a graph gives."""

    inputs: dict[str, Array]
    state: dict[str, Array]
    expectations: list[Expectation]


def cases_of(test: TestTree) -> Iterator[TestTree]:
    """One for each combination of its `matrix`, or else itself."""
    for values in itertools.product(*test.matrix.values()):
        chosen = dict(zip(test.matrix, values, strict=True))
        words = (f"{name}={x if isinstance(x, str) else spell(x)}" for name, x in chosen.items())
        name = f"{test.name} [{', '.join(words)}]" if chosen else test.name
        yield test._replace(name=name, params={**test.params, **chosen})


class SpecTest:
    """A test of the whole program. The cases of one matrix have the same `number`."""

    def __init__(
        self,
        tree: TestTree,
        file: SpecFile,
        files: Files,
        infer_params: Callable[[Shapes, Params], Params],
    ) -> None:
        self.name, self.number, self.span = tree.name, tree.number, tree.span
        self.params, self.runs, self.rtol, self.atol = tree.params, tree.runs, tree.rtol, tree.atol
        self.fails, self.fails_span = tree.fails, tree.fails_span
        self.is_of_graph = tree.subject is not None
        self._tree, self._file, self._files, self._infer_params = tree, file, files, infer_params
        self._main = file.main

    def expects(self, errors: Sequence[Diagnostic]) -> bool:
        """Whether one of them is all that `fails` says."""

        def has(error: Diagnostic, words: str) -> bool:
            if re.fullmatch("G[0-9]{4}", words):
                return error.code == words
            return " ".join(words.split()) in f"{error.message}: {error.label or ''}"

        return bool(self.fails) and any(all(has(e, x) for x in self.fails) for e in errors)

    def own_name(self, noun: str, name: str) -> str:
        """What it calls an output or a variable that callers know by this name."""
        renamed = () if self.is_of_graph else self._file.external(noun).items()
        return next((own for own, external in renamed if external == name), name)

    def is_read(self, path: Path, key: str) -> bool:
        """Whether the spec may need that tensor of a file for anything but to expect it."""
        return is_read_by(self._file, path, key)

    def program(self, params: Params) -> SpecFile:
        """What is built for it, with the params that `params_with` gave."""
        return self._file

    def variant(self, params: Params) -> str:
        """The same for tests whose `program` is the same."""
        return ""

    def explained(self, error: Diagnostic, params: Params) -> Diagnostic:
        """An error of its build, with what a reader of the program cannot see."""
        return error

    def _reader(self, params: Params, decided: Mapping[str, object] = {}) -> DataReader:
        return DataReader(self._file, self._files, {**params, **decided})

    def _fed(self, params: Params) -> Sequence[NamedData]:
        return self._tree.inputs

    def params_with(self, others: Params) -> Params:
        """Its own params over the others, and those that the shapes of its inputs decide. A size
        that neither pins stays open."""
        main, given = self._main, {**others, **self.params}
        if own := [size for size in main.sizes if size.name in self.params]:
            self._reader(given).check(own)
        open_ = {size.name for size in main.sizes}.difference(given)
        sizing = {d.name: {*filter(None, sizing_params(main, d))} for d in main.inputs}
        if all(names <= open_ for names in sizing.values()):
            return given
        sized = [f"{name}." for name, names in sizing.items() if names]
        entries = [
            entry
            for entry in self._tree.inputs
            if not entry.name or any(name.startswith(f"{entry.name}.") for name in sized)
        ]
        decided, _ = self._decide(
            entries, given, declared_ranks(main), lambda shapes: self._infer_params(shapes, given)
        )
        return {name: value for name, value in decided.items() if name not in open_}

    def data(self, params: Params, ir: Ir) -> SpecTestData:
        """In the types of its `program`, as that was built for its params."""
        sizes = self._sizes(params, ir) if ir.sizes.bounds else {}
        reader, tree = self._reader(params, sizes), self._tree

        def wanted(types: dict[str, TensorInfo]) -> dict[str, TensorInfo]:
            return {
                name: info.with_shape((1,) * info.rank)
                if found_in(info.shape)
                else info.pinned(sizes)
                for name, info in types.items()
            }

        inputs = wanted({x.id: ir.fed_info(x) for x in ir.main.inputs})
        outputs = wanted({name: ir.replicated(x) for name, x in ir.outputs.items()})
        variables = wanted({x.id: ir.fed_info(x) for x in ir.variables})
        given = reader.inputs(self._fed(params), variables | inputs if tree.subject else inputs)
        return SpecTestData(
            {name: data.array for name, data in given.items() if name in inputs},
            {name: data.array for name, data in given.items() if name not in inputs},
            [
                *(reader.expectation(entry, "output", outputs) for entry in tree.expect),
                *(reader.expectation(entry, "variable", variables) for entry in tree.variables),
            ],
        )

    def _sizes(self, params: Params, ir: Ir) -> dict[str, int]:
        """Those that a session will read and accept, once the test's scalars fill its inputs."""
        from graphc_runtime.sizes import SizeChecks, read_sizes

        ranks = {self.own_name("input", x.id): ir.fed_info(x).rank for x in ir.main.inputs}
        shapes = self._decide(self._fed(params), params, ranks, partial(_sizes_shown, ir))[1]
        shapes = {name: shape for name, shape in shapes.items() if shape}
        defaults = [x.id for x in ir.main.inputs if x.stored and x.stored.info.shape]
        for name in ir.sizes:
            inputs = [tensor.id for tensor, _ in ir.sources_of(name)]
            if inputs and {*shapes, *defaults}.isdisjoint(inputs):
                raise InputError(size_not_decided(name, inputs).diagnostics)
        sizes = read_sizes(ir, shapes)
        SizeChecks(ir).check(sizes)
        return sizes

    def _decide(
        self,
        entries: Sequence[NamedData],
        given: Params,
        ranks: Ranks,
        infer: Callable[[Shapes], Params],
    ) -> tuple[Params, Shapes]:
        """The params and sizes that some data decides, and the shapes of that data. What is written
        with them, like `ones([n])`, is read after the rest, and not before its sizes are known."""
        main, values = self._main, given
        needs = [(e, {*dependencies_first(e.needs.dependencies)} & {*main.params}) for e in entries]
        ready = [entry for entry, needed in needs if not needed]
        while True:
            shapes = self._reader(given, values).shapes(ready, ranks)
            values = {**infer(shapes), **given}
            unknown = [size for size in main.sizes if size.name not in values]
            more = [entry for entry, needed in needs if needed.isdisjoint(unknown)]
            if len(more) <= len(ready):
                return values, shapes
            ready = more


def declared_ranks(graph: GraphTree) -> Ranks:
    """Of the inputs whose types list their dimensions."""
    return {d.name: len(dims) for d in graph.inputs if (dims := sizing_params(graph, d))}


def _sizes_shown(ir: Ir, shapes: Shapes) -> dict[str, int]:
    """Each from the first input that has it."""
    sizes = {name: only for name in ir.sizes if isinstance(only := ir.sizes[name], int)}
    for name in ir.sizes:
        for tensor, axis in ir.sources_of(name):
            axis += ir.has_replica_axis(tensor)
            if axis < len(shape := shapes.get(tensor.id, ())):
                sizes.setdefault(name, shape[axis])
    return sizes
