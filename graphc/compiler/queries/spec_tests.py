"""The data of a spec's `tests`, and the params that it decides."""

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
from graphc.compiler.sources.files import Files
from graphc.compiler.static.values import tensors_in
from graphc.compiler.tree import NamedData, SpecFile, TestTree
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.naming import unknown_member
from graphc_schema.ir.tensor import Data
from graphc_schema.types import DType, Shape, TensorInfo
from graphc_schema.types.sizes import sizes_in

Params: TypeAlias = Mapping[str, object]
Tensors: TypeAlias = dict[str, tuple[Data, Span]]
"""Each by the dotted name that callers use, with its place in the test."""


class SpecTest:
    def __init__(
        self,
        tree: TestTree,
        file: SpecFile,
        files: Files,
        infer_params: Callable[[Mapping[str, Shape], Params], Params],
    ) -> None:
        self.name, self.span, self.params = tree.name, tree.span, tree.params
        self.runs, self.rtol, self.atol = tree.runs, tree.rtol, tree.atol
        self._tree, self._main, self._infer_params = tree, file.main, infer_params
        self._reader = partial(_Reader, file, files)

    def params_with(self, others: Params) -> Params:
        """Its own params over the others, and those that the shapes of its inputs decide. A size
        that neither pins stays open."""
        open_ = {size.name for size in self._main.sizes} - {*others, *self.params}
        return {name: value for name, value in self._decided(others).items() if name not in open_}

    def _decided(self, others: Params) -> Params:
        """The params and the sizes. Data that is written with them, like `ones([n])`, is read last,
        with what the rest has decided."""
        main, given = self._main, {**others, **self.params}
        sized = [f"{d.name}." for d in main.inputs if any(sizing_params(main, d))]
        deciding = [
            e for e in self._tree.inputs if any(name.startswith(f"{e.name}.") for name in sized)
        ]
        plain = [
            entry
            for entry in deciding
            if set(main.params).isdisjoint(dependencies_first(entry.needs.dependencies))
        ]
        params = given
        for entries in [plain] if len(plain) == len(deciding) else [plain, deciding]:
            found = self._reader(params).read(entries)
            shapes = {name: data.info.shape for name, (data, _) in found.items()}
            params = {**self._infer_params(shapes, given), **given}
        return params

    def data(
        self, params: Params, types: Mapping[str, Mapping[str, TensorInfo]]
    ) -> dict[str, Tensors]:
        """What it feeds and expects, in the program's types. Both are by `input`, `output` and
        `variable`."""
        params = self._decided(params) if self._main.sizes else params
        reader, tree = self._reader(params), self._tree
        sections = {"input": tree.inputs, "output": tree.expect, "variable": tree.variables}
        return {noun: reader.read(entries, types[noun], noun) for noun, entries in sections.items()}


class _Reader:
    """Evaluates tensor sources. They see the main graph's names, built as they are needed."""

    def __init__(self, file: SpecFile, files: Files, params: Params) -> None:
        self._report, self._params = Report(), params
        with raising(SpecError):
            self._cx = main_context(file, checked_params(file.main, params), files, self._report)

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
            types = {own.get(name, name): self._pinned(info) for name, info in types.items()}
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

    def _pinned(self, info: TensorInfo) -> TensorInfo:
        """Only its dtype is known if the test does not decide its sizes."""
        values = {name: value for name, value in self._params.items() if type(value) is int}
        is_decided = all(name in values for size in sizes_in(info.shape) for name in size.names)
        return info.pinned(values) if is_decided else TensorInfo(info.dtype)


def _type_of_field(
    types: Mapping[str, TensorInfo] | None, name: str, field: str
) -> TensorInfo | None:
    """Where only shapes are wanted, `f64` holds any number."""
    if types is None:
        return TensorInfo(DType.F64)
    return types.get(f"{name}.{field}" if field else name)
