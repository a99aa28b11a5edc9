"""The data of a spec's `tests`, and the params that it decides."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from graphc.compiler.lower.calls.arguments import sizing_params
from graphc.compiler.lower.context import pointing_at
from graphc.compiler.lower.tensor_sources import evaluate_source
from graphc.compiler.ordering import dependencies_first
from graphc.compiler.params import checked_params
from graphc.compiler.pipeline import lowering, main_context
from graphc.compiler.report import Report
from graphc.compiler.static.values import tensors_in
from graphc.compiler.tree import NamedData, TestTree
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.naming import unknown_member
from graphc_schema.ir.tensor import Data
from graphc_schema.types import DType, TensorInfo

if TYPE_CHECKING:
    from graphc.compiler.frontend import ResolvedSpec


def params_for(
    spec: ResolvedSpec, test: TestTree, given: Mapping[str, object]
) -> Mapping[str, object]:
    """The given params, and those that the shapes of the test's inputs decide. Data that is written
    with params, like `ones([n])`, is read last, with what the other data has decided."""
    main = spec.file.main
    sized = [f"{d.name}." for d in main.inputs if any(sizing_params(main, d))]
    deciding = [e for e in test.inputs if any(name.startswith(f"{e.name}.") for name in sized)]
    plain = [
        entry
        for entry in deciding
        if set(main.params).isdisjoint(dependencies_first(entry.needs.dependencies))
    ]
    params = given
    for entries in [plain] if len(plain) == len(deciding) else [plain, deciding]:
        found = TestData(spec, params).read(entries)
        shapes = {name: data.info.shape for name, (data, _) in found.items()}
        params = {**spec.infer_params(shapes, given), **given}
    return params


class TestData:
    """Evaluates a test's tensor sources. They see the main graph's names, built as they are
    needed."""

    __test__ = False

    def __init__(self, spec: ResolvedSpec, params: Mapping[str, object]) -> None:
        self._report = Report()
        with raising(SpecError):
            self._cx = main_context(
                spec.file, checked_params(spec.file.main, params), spec.files, self._report
            )

    def read(
        self,
        entries: Sequence[NamedData],
        types: Mapping[str, TensorInfo] | None = None,
        noun: str = "input",
    ) -> dict[str, tuple[Data, Span]]:
        """Each tensor by its dotted name: in the given types, or as it comes."""
        cx, found = self._cx, {}
        external = cx.build.file.external(noun)
        if types is not None:
            own = {outer: name for name, outer in external.items()}
            types = {own.get(name, name): info for name, info in types.items()}
        for entry in entries:
            with lowering(cx), pointing_at(entry.span):
                for definition in dependencies_first(entry.needs.dependencies, cx.done):
                    cx.done.add(definition)
                    cx.build.define(cx, definition)
                like = partial(_type_of_field, types, entry.name)
                fill = noun == "input" and types is not None
                value = evaluate_source(cx, entry.data, like, fill=fill)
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
