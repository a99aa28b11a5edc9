"""A built program."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.runs.running import out_of_memory
from graphc_schema.ir.module import Ir
from graphc_schema.ir.verifier import verify
from graphc_schema.types import Array, TensorInfo

if TYPE_CHECKING:
    from onnx import ModelProto

    from graphc.compiler.frontend import ResolvedSpec
    from graphc.compiler.lower.outline import Outline
    from graphc.tools.debugging.observer import Watched
    from graphc.tools.debugging.session import DebugSession
    from graphc_runtime.feeds import Feeds
    from graphc_runtime.session import Session

_MOST_CACHED_BUILDS = 32


class _Provenance(NamedTuple):
    """What it takes to build a program again, for other shapes."""

    spec: ResolvedSpec
    params: Mapping[str, object]
    optimize: bool


class Program:
    """Made by `load`, `loads` and `compile`, or from an IR that was built by hand."""

    def __init__(self, ir: Ir) -> None:
        self._ir = ir
        self._warnings: list[Diagnostic] = []
        self._provenance: _Provenance | None = None
        self._sessions: dict[Hashable, Session] = {}
        self._lock = threading.Lock()
        self._has_unread_weights = True

    @property
    def ir(self) -> Ir:
        return self._ir

    @property
    def name(self) -> str:
        return self._ir.name

    @property
    def inputs(self) -> dict[str, TensorInfo]:
        """As they are fed: with several replicas, all but `broadcast` ones have a row for each."""
        return {tensor.id: self._ir.fed_info(tensor) for tensor in self._ir.main.inputs}

    @property
    def outputs(self) -> dict[str, TensorInfo]:
        return {label: self._ir.replicated(info) for label, info in self._ir.outputs.items()}

    @property
    def variables(self) -> dict[str, TensorInfo]:
        return {tensor.id: self._ir.fed_info(tensor) for tensor in self._ir.variables}

    @property
    def warnings(self) -> list[Diagnostic]:
        return list(self._warnings)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.gcir` file, atomically. It holds the weights, and runs without the spec."""
        from graphc_schema.ir.formats.gcir import save_gcir

        save_gcir(self._checked_ir(), Path(path), self._stored_name)

    def to_onnx(self, target: str = "onnx") -> ModelProto:
        """The program as an ONNX model, at this build's shapes. Raises `SpecError` for what ONNX
        cannot express. The `target` `"ipu"` gives the ONNX that PopART reads."""
        from graphc_runtime.backends.export_targets import exporter_for

        return exporter_for(target)(self._checked_ir()).with_weights_inside()

    def draw(
        self, path: str | os.PathLike[str], *, depth: int | None = None, ops: bool = False
    ) -> None:
        """Writes a picture as `.svg`, `.html`, `.dot` or `.mmd`. `depth` levels of calls are
        opened, by default as many as stay readable. `ops` gives each op a box of its own."""
        from graphc.tools.drawing import write_drawing

        write_drawing(self._ir_as_written(), Path(path), depth, ops, sources_of(self))

    def _repr_svg_(self) -> str | None:
        """What Jupyter shows. For None, it falls back on `repr`."""
        from graphc.tools.drawing import notebook_svg

        return notebook_svg(self._ir_as_written())

    def _ir_as_written(self) -> Ir:
        """Without optimisation, if there is a spec to build again."""
        if self._provenance and self._provenance.optimize:
            return program_of(self._provenance.spec, self._provenance.params, optimize=False).ir
        return self._checked_ir()

    def _stored_name(self, source: str) -> str:
        """Files are named from the spec's folder, so that the bytes do not depend on its place."""
        if not self._provenance:
            return source
        from graphc.compiler.sources.standard_library import library_addresses

        if source in library_addresses():
            return source
        return Path(os.path.relpath(source, self._provenance.spec.file.folder)).as_posix()

    def _checked_ir(self) -> Ir:
        """An IR that did not come from the compiler may break rules that back ends rely on."""
        if not self._provenance:
            verify(self._ir)
        return self._ir

    def session(
        self, backend: str = "numpy", *, communicator: object = None, **options: object
    ) -> Session:
        """A session at this build's shapes, which keeps its variables from run to run. `options`
        are the back end's own, such as `providers` for `onnxruntime`. With an mpi4py
        `communicator`, its ranks share the replicas, and each must make the same calls."""
        from graphc_runtime.session import Session

        ir = self._checked_ir()
        read_weights(self)
        return Session(ir, backend, communicator=communicator, **options)

    def debug(
        self,
        watch: str | Iterable[str] = (),
        *,
        check_nan: bool = False,
        on_value: Callable[[Watched], object] | None = None,
    ) -> DebugSession:
        """A session on the interpreter. It times each line, and collects the values at the paths to
        `watch`, or passes them to `on_value` as they are computed. With `check_nan`, a run fails at
        the first op that makes a NaN or an infinity."""
        from graphc.compiler.lower.outline import Outline
        from graphc.tools.debugging.session import DebugSession

        paths = [watch] if isinstance(watch, str) else list(watch)
        ir, outline = self._checked_ir(), Outline(captures_all=True)
        read_weights(self)
        if paths or check_nan:
            ir, outline = outlined(self, outline)
        return DebugSession(ir, outline, paths, check_nan, on_value)

    def run(
        self,
        inputs: Feeds | None = None,
        backend: str = "numpy",
        *,
        timeout: float | None = None,
        **options: object,
    ) -> dict[str, Array]:
        """One run from the initial state. Inputs of other shapes set the params that stand alone
        as their dimensions; the builds for them are cached."""
        from graphc_runtime.session import run_from_initial_state

        sizes = self._sizes_to_change(inputs)
        key = backend, repr(sorted(options.items())), tuple(sorted(sizes.items()))
        with self._lock:
            session = self._sessions.pop(key, None)
            session = session or self._resized(sizes).session(backend, **options)
            self._sessions[key] = session
            if len(self._sessions) > _MOST_CACHED_BUILDS:
                del self._sessions[next(iter(self._sessions))]
        return run_from_initial_state(session, inputs, timeout)

    def _sizes_to_change(self, inputs: Feeds | None) -> dict[str, int]:
        """The inferred params, if any of them differs from this build's."""
        if not self._provenance or not self._ir.sizing_params or not isinstance(inputs, Mapping):
            return {}
        from graphc_runtime.feeds import shapes_of

        spec, given, _ = self._provenance
        sizes = spec.infer_params(shapes_of(inputs), given)
        built = spec.infer_params({name: info.shape for name, info in self.inputs.items()}, given)
        return {} if sizes.items() <= built.items() else sizes

    def _resized(self, sizes: Mapping[str, int]) -> Program:
        if not sizes or not self._provenance:
            return self
        spec, params, optimize = self._provenance
        return program_of(spec, {**params, **sizes}, optimize)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{name}: {info}" for name, info in side.items())
            for side in (self.inputs, self.outputs)
        )
        return f"<Program {self.name}({inputs}) -> ({outputs})>"


def read_weights(program: Program) -> Program:
    """Reads what the program uses of its files. From then on, it does not depend on them."""
    if program._has_unread_weights:
        from graphc_runtime.analysis.liveness import Liveness

        ir = program.ir
        used = {*ir.main.inputs, *ir.variables, *Liveness(ir.main).tensors}
        for tensor in (tensor for graph in ir.graphs for tensor in graph.tensors.values()):
            try:
                if tensor.has_data and tensor in used:
                    _ = tensor.data
            except MemoryError:
                raise SpecError(out_of_memory().at(tensor.span).diagnostics) from None
        program._has_unread_weights = False
    return program


def sources_of(program: Program) -> list[Path]:
    """The files that it was built from: the spec, its imports and its weights."""
    return list(program._provenance.spec.files.admitted) if program._provenance else []


def outlined(program: Program, outline: Outline) -> tuple[Ir, Outline]:
    """A new IR, before any optimisation if the spec is at hand, and the values of its names."""
    if program._provenance:
        spec, params, _ = program._provenance
        return spec.build(params, outline)[0], outline
    from graphc.compiler.lower.outline import outline_of
    from graphc_schema.ir.rewriter import Rewriter

    ir = Rewriter(program._checked_ir()).run()
    return ir, outline_of(ir)


def program_of(spec: ResolvedSpec, params: Mapping[str, object], optimize: bool) -> Program:
    from graphc_runtime.transforms.ipu_copies import insert_ipu_copies
    from graphc_runtime.transforms.pipeline import run_passes

    ir, found = spec.build(params)
    # Copies come last, with or without optimisation: every pass may move or merge what they copy.
    program = Program(insert_ipu_copies(run_passes(ir) if optimize else ir))
    program._warnings, program._provenance = found, _Provenance(spec, dict(params), optimize)
    program._has_unread_weights = spec.files.has_local_tensors
    return program
