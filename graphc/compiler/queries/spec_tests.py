"""The data of a spec's `tests`, and the params and sizes that it decides."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

from graphc.compiler.lower.calls.arguments import sizing_params
from graphc.compiler.lower.context import pointing_at
from graphc.compiler.lower.tensor_sources import TEST_DATA, evaluate_source
from graphc.compiler.ordering import dependencies_first
from graphc.compiler.params import checked_params
from graphc.compiler.pipeline import lowering, main_context
from graphc.compiler.report import Report
from graphc.compiler.static.values import tensors_in
from graphc.compiler.tree import Definition, NamedData, SpecFile, TestTree
from graphc.sources.files import Files
from graphc_schema.diagnostics.errors import InputError, SpecError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.runs.running import size_not_decided
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.naming import unknown_member
from graphc_schema.ir.module import Ir
from graphc_schema.ir.tensor import Data
from graphc_schema.types import DType, FixedShape, TensorInfo
from graphc_schema.types.sizes import found_in

Params: TypeAlias = Mapping[str, object]
Shapes: TypeAlias = Mapping[str, FixedShape]
Tensors: TypeAlias = dict[str, tuple[Data, Span]]
"""Each by the dotted name that callers use, with its place in the test."""


class SpecTest:
    def __init__(
        self,
        tree: TestTree,
        file: SpecFile,
        files: Files,
        infer_params: Callable[[Shapes, Params], Params],
    ) -> None:
        self.name, self.span, self.params = tree.name, tree.span, tree.params
        self.runs, self.rtol, self.atol = tree.runs, tree.rtol, tree.atol
        self._tree, self._main, self._infer_params = tree, file.main, infer_params
        self._reader = partial(_Reader, file, files)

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
            e for e in self._tree.inputs if any(name.startswith(f"{e.name}.") for name in sized)
        ]
        decided = self._decide(entries, given, lambda shapes: self._infer_params(shapes, given))[0]
        return {name: value for name, value in decided.items() if name not in open_}

    def data(self, params: Params, ir: Ir) -> dict[str, Tensors]:
        """What it feeds and expects, by `input`, `output` and `variable`, in the types of a program
        that was built for its params."""
        sizes = self._sizes(params, ir) if ir.sizes.bounds else {}
        reader, tree = self._reader({**params, **sizes}), self._tree
        sections = {
            "input": (tree.inputs, {x.id: ir.fed_info(x) for x in ir.main.inputs}),
            "output": (tree.expect, {name: ir.replicated(x) for name, x in ir.outputs.items()}),
            "variable": (tree.variables, {x.id: ir.fed_info(x) for x in ir.variables}),
        }

        def wanted(info: TensorInfo) -> TensorInfo:
            return info.with_shape(()) if found_in(info.shape) else info.pinned(sizes)

        return {
            noun: reader.read(entries, {name: wanted(x) for name, x in types.items()}, noun)
            for noun, (entries, types) in sections.items()
        }

    def _sizes(self, params: Params, ir: Ir) -> dict[str, int]:
        """Those that a session will read and accept, once the test's scalars fill its inputs."""
        from graphc_runtime.sizes import SizeChecks, read_sizes

        shapes = self._decide(self._tree.inputs, params, partial(_sizes_shown, ir))[1]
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
        self, entries: Sequence[NamedData], given: Params, infer: Callable[[Shapes], Params]
    ) -> tuple[Params, Shapes]:
        """The params and sizes that some data decides, and the shapes of that data. What is written
        with them, like `ones([n])`, is read after the rest, and not before its sizes are known."""
        main, values = self._main, given
        needs = [(e, {*dependencies_first(e.needs.dependencies)} & {*main.params}) for e in entries]
        ready = [entry for entry, needed in needs if not needed]
        while True:
            found = self._reader(values).read(ready)
            shapes = {name: data.info.fixed_shape for name, (data, _) in found.items()}
            values = {**infer(shapes), **given}
            unknown = [size for size in main.sizes if size.name not in values]
            more = [entry for entry, needed in needs if needed.isdisjoint(unknown)]
            if len(more) <= len(ready):
                return values, shapes
            ready = more


def _sizes_shown(ir: Ir, shapes: Shapes) -> dict[str, int]:
    """Each from the first input that has it."""
    sizes = {name: only for name in ir.sizes if isinstance(only := ir.sizes[name], int)}
    for name in ir.sizes:
        for tensor, axis in ir.sources_of(name):
            axis += ir.has_replica_axis(tensor)
            if axis < len(shape := shapes.get(tensor.id, ())):
                sizes.setdefault(name, shape[axis])
    return sizes


class _Reader:
    """Evaluates tensor sources. They see the main graph's names, built as they are needed."""

    def __init__(self, file: SpecFile, files: Files, params: Params) -> None:
        self._report = Report()
        with raising(SpecError):
            self._cx = main_context(file, checked_params(file.main, params), files, self._report)

    def check(self, definitions: Sequence[Definition]) -> None:
        with lowering(self._cx):
            self._cx.define_needed(definitions)
        self._report.raise_errors()

    def read(
        self,
        entries: Sequence[NamedData],
        types: Mapping[str, TensorInfo] | None = None,
        noun: str = "input",
    ) -> Tensors:
        """In the given types, or as they come."""
        cx, found = self._cx, {}
        external = cx.build.file.external(noun)
        if types is not None:
            own = {outer: name for name, outer in external.items()}
            types = {own.get(name, name): info for name, info in types.items()}
        for entry in entries:
            with lowering(cx), pointing_at(entry.span):
                cx.define_needed(entry.needs.dependencies)
                like = partial(_type_of_field, types, entry.name)
                fill = noun == "input" and types is not None
                value = evaluate_source(cx, entry.data, like, purpose=TEST_DATA, fill=fill)
                for name, tensor in tensors_in(value, entry.name):
                    if types is not None and name not in types:
                        raise unknown_member(name, noun, "the program", types)
                    found[external.get(name, name)] = tensor.require_data(), entry.span
        self._report.raise_errors()
        return found


def _type_of_field(
    types: Mapping[str, TensorInfo] | None, name: str, field: str
) -> TensorInfo | None:
    """Where only shapes are wanted, `f64` holds any number."""
    if types is None:
        return TensorInfo(DType.F64)
    return types.get(f"{name}.{field}" if field else name)
