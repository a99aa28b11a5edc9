"""A program's IR and what it was made from, which is all that the tools need of a `Program`."""

from __future__ import annotations

import operator
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

from graphc.param_text import ParamText
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.errors import InputError, SpecError
from graphc_schema.diagnostics.runs.running import out_of_memory
from graphc_schema.diagnostics.specs.files import cannot_write
from graphc_schema.diagnostics.specs.sizing import size_out_of_bounds
from graphc_schema.ir.module import Ir
from graphc_schema.ir.rewriter import Rewriter
from graphc_schema.ir.tensor import Data
from graphc_schema.ir.verifier import verify
from graphc_schema.types import PartialShape, TensorInfo
from graphc_schema.types.sizes import Bounds

if TYPE_CHECKING:
    from graphc.compiler.queries.resolved import ResolvedSpec


class BuildRequest(NamedTuple):
    """What to compile. It is kept, to compile again for other params or as written."""

    spec: ResolvedSpec
    params: Mapping[str, object]
    optimize: bool

    def compile(self) -> Compilation:
        ir, warnings = self.spec.build(self.params)
        pins = self.spec.pinned_sizes(self.params)
        return Compilation(_finished(ir, self.optimize), self, warnings, pins)


def _finished(ir: Ir, optimize: bool) -> Ir:
    from graphc_runtime.transforms.ipu_copies import insert_ipu_copies
    from graphc_runtime.transforms.pipeline import run_passes

    # Copies come last, optimised or not: every pass may move or merge what they copy.
    return insert_ipu_copies(run_passes(ir) if optimize else ir)


def deciding_shapes(
    shapes: Mapping[str, PartialShape],
    inputs: Container[str],
    sizing_params: Mapping[str, Sequence[str | None]],
) -> dict[str, PartialShape]:
    """All of the shapes that can decide an inferred param, for a glance that needs no compiler. An
    input with replicas has one more axis in front, and a name of no input may be the spec's own."""
    found = {name: shape for name, shape in shapes.items() if name not in inputs}
    for name, params in sizing_params.items():
        if (shape := shapes.get(name)) is not None:
            pairs = zip(reversed(shape), reversed(params), strict=False)
            found[name] = len(shape), *(dim for dim, param in pairs if param)
    return found


def _within_bounds(name: str, given: object, bounds: Bounds) -> int:
    value = None
    with suppress(TypeError, ValueError):
        value = int(given) if isinstance(given, ParamText) else operator.index(cast(int, given))
    if value is None or isinstance(given, bool):
        raise size_out_of_bounds(name, repr(given), "an integer")
    if value not in bounds.allowed:
        raise size_out_of_bounds(name, value, str(bounds))
    return value


class Compilation:
    """One that was read from a `.gcir` file or built by hand has no `request`."""

    def __init__(
        self,
        ir: Ir,
        request: BuildRequest | None = None,
        warnings: Sequence[Diagnostic] = (),
        pinned_sizes: Mapping[str, int] = {},
    ) -> None:
        self.ir = ir
        self.request = request
        self.warnings = warnings
        self.pinned_sizes = pinned_sizes
        self.path: Path | None = None
        """The spec, model or `.gcir` file that it was loaded from."""
        self.state: Mapping[str, Data] = {}
        """The variables' initial values, where they are not those of the `request`."""
        self.is_frozen = False
        self._has_unread_weights = request is None or request.spec.has_local_weights

    @staticmethod
    def pinning(ir: Ir, sizes: Mapping[str, object], optimize: bool) -> Compilation:
        """Of an IR that has no spec, with a caller's values for some of its sizes. Raises a fault
        for values that it does not allow."""
        from graphc_runtime.transforms.pin import pin_sizes

        pins = {name: _within_bounds(name, x, ir.sizes.bounds[name]) for name, x in sizes.items()}
        return Compilation(_finished(pin_sizes(ir, pins), optimize), pinned_sizes=pins)

    def starting_from(self, state: Mapping[str, Data], freeze: bool) -> Compilation:
        """No pass relies on a variable's initial value, so this needs no new build. `freeze` makes
        constants of the variables that no run changes."""
        twin = copy(self)
        twin.state, twin.is_frozen = {**self.state, **state}, freeze or self.is_frozen
        twin.ir = ir = twin.given_state(Rewriter(self.verified_ir()).run())
        if freeze:
            for x in ir.variables:
                if not (x in ir.main.updates or x.starts_by_replica or x.id in ir.target.remote):
                    ir.main.tensors.make_constant(x.id, x.require_data())
            twin.ir = _finished(ir, not self.request or self.request.optimize)
        return twin

    def given_state(self, ir: Ir) -> Ir:
        """Completes a new IR of the same `request`."""
        for variable in ir.variables:
            variable.stored = self.state.get(variable.id, variable.stored)
        return ir

    @property
    def inputs(self) -> dict[str, TensorInfo]:
        return {tensor.id: self.ir.fed_info(tensor) for tensor in self.ir.main.inputs}

    @property
    def outputs(self) -> dict[str, TensorInfo]:
        return {label: self.ir.replicated(info) for label, info in self.ir.outputs.items()}

    @property
    def variables(self) -> dict[str, TensorInfo]:
        return {tensor.id: self.ir.fed_info(tensor) for tensor in self.ir.variables}

    @property
    def sources(self) -> list[Path]:
        return self.request.spec.sources if self.request else []

    def check_writable(self, path: Path) -> None:
        """Refuses a file that the program was built from."""
        if path.exists() and any(
            source.exists() and path.samefile(source) for source in self.sources
        ):
            raise InputError(cannot_write(path, "the program was built from it").diagnostics)

    def verified_ir(self) -> Ir:
        """An IR that did not come from the compiler may break rules that back ends rely on."""
        if not self.request:
            verify(self.ir)
        return self.ir

    def runnable_ir(self) -> Ir:
        self.verified_ir()
        self.read_weights()
        return self.ir

    def ir_as_written(self) -> Ir:
        """Without optimisation, if there is a spec to build again."""
        if self.request and self.request.optimize:
            return self.given_state(self.request._replace(optimize=False).compile().ir)
        return self.verified_ir()

    def read_weights(self) -> None:
        """Reads what the program uses of its files. From then on, it does not depend on them."""
        if not self._has_unread_weights:
            return
        from graphc_runtime.analysis.needed import Needed

        ir = self.ir
        used = {*ir.main.inputs, *ir.variables, *Needed(ir.main).tensors}
        for tensor in (tensor for graph in ir.graphs for tensor in graph.tensors.values()):
            try:
                if tensor.has_data and tensor in used:
                    _ = tensor.data
            except MemoryError:
                raise SpecError(out_of_memory().at(tensor.span).diagnostics) from None
        self._has_unread_weights = False
