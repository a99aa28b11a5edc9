"""A built program."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from graphc.compilation import BuildRequest, Compilation, deciding_shapes
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.ir.module import Ir
from graphc_schema.types import Array, Dim, TensorInfo

if TYPE_CHECKING:
    from onnx import ModelProto

    from graphc.compiler.queries.resolved import ResolvedSpec
    from graphc.tools.c_export import CExport
    from graphc.tools.debugging.reporting import Watched
    from graphc.tools.debugging.session import DebugSession
    from graphc.tools.trained import State
    from graphc_runtime.backends.interface import Backend
    from graphc_runtime.backends.jax.functions.function import JaxFunction
    from graphc_runtime.feeds import Feeds
    from graphc_runtime.session import Session

_MOST_CACHED_BUILDS = 32


class Program:
    """Made by `load`, `loads` and `compile`, or from an IR that was built by hand."""

    def __init__(self, ir: Ir | Compilation) -> None:
        self.compilation = ir if isinstance(ir, Compilation) else Compilation(ir)
        """For graphc's own tools, and no part of the API."""
        self._sessions: dict[Hashable, Session] = {}
        self._lock = threading.Lock()

    @property
    def ir(self) -> Ir:
        return self.compilation.ir

    @property
    def name(self) -> str:
        return self.ir.name

    @property
    def digest(self) -> str:
        """A hash of what the program computes, with its weights and its interface. Comments, layout
        and the names of nodes do not change it."""
        from graphc_schema.ir.formats.digest import digest_of

        return digest_of(self.ir)

    @property
    def inputs(self) -> dict[str, TensorInfo]:
        """As they are fed: with several replicas, all but `broadcast` ones have a row for each.
        An open dimension is a string."""
        return _with_names(self.compilation.inputs)

    @property
    def outputs(self) -> dict[str, TensorInfo]:
        return _with_names(self.compilation.outputs)

    @property
    def variables(self) -> dict[str, TensorInfo]:
        return self.compilation.variables

    @property
    def warnings(self) -> list[Diagnostic]:
        return list(self.compilation.warnings)

    def with_state(self, state: State, *, freeze: bool = False) -> Program:
        """This program with its variables starting from a state file, or from a mapping such as a
        session's `variables`: the one to export after training. The state must have them all, and
        may have more. `freeze` makes constants of those without updates. Raises `InputError`."""
        from graphc.tools.trained import trained

        return Program(trained(self.compilation, state, freeze))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.gcir` file, atomically. It holds the weights, and runs without the spec."""
        from graphc_schema.ir.formats.gcir import save_gcir

        self.compilation.check_writable(Path(path))
        request = self.compilation.request
        name_of = request.spec.portable_name if request else str
        save_gcir(self.compilation.verified_ir(), Path(path), name_of)

    def to_onnx(self, target: str = "onnx") -> ModelProto:
        """The program as one ONNX model for all its sizes. Raises `SpecError` for what ONNX cannot
        express. The `target` `"ipu"` gives the ONNX that PopART reads, and needs pinned sizes."""
        from graphc_runtime.backends.export_targets import exporter_for

        return exporter_for(target)(self.compilation.verified_ir()).with_weights_inside()

    def to_c(
        self,
        folder: str | os.PathLike[str],
        *,
        name: str | None = None,
        with_tests: bool = False,
        threads: int = 1,
        vectors: Sequence[str] | None = None,
        weights: str | None = None,
    ) -> CExport:
        """Writes the program as C that needs no Python, for all its sizes, with the options of
        `graphc export --target c`. Gives the `files`, and the bytes of `weights` and `memory`."""
        from graphc.tools.c_export import Options, export_c

        options = Options(name, with_tests, threads, vectors, weights)
        return export_c(self.compilation, Path(folder), options)

    def to_jax(self, *, room: int | None = None, on_failure: str = "raise") -> JaxFunction:
        """A function from inputs and variables to outputs that `jax.jit`, `grad` and `vmap` accept.
        `room` limits each size that data decides. With `on_failure="nan"`, a check that fails
        spoils the results and raises nothing."""
        from graphc.tools.jax_export import jax_function

        return jax_function(self.compilation, room, on_failure)

    def draw(
        self, path: str | os.PathLike[str], *, depth: int | None = None, ops: bool = False
    ) -> None:
        """Writes a picture as `.svg`, `.html`, `.dot` or `.mmd`. `depth` levels of calls are
        opened, by default as many as stay readable and none of the standard library's. `ops` gives
        each op a box of its own."""
        from graphc.tools.drawing import write_drawing

        write_drawing(
            self.compilation.ir_as_written(), Path(path), depth, ops, self.compilation.sources
        )

    def _repr_svg_(self) -> str | None:
        """What Jupyter shows. For None, it falls back on `repr`."""
        from graphc.tools.drawing import notebook_svg

        return notebook_svg(self.compilation.ir_as_written())

    def session(
        self, backend: str | Backend = "numpy", *, communicator: object = None, **options: object
    ) -> Session:
        """A session for this build's params and any sizes, which keeps its variables from run to
        run. `options` are the back end's own, such as `providers` for `onnxruntime`. `"auto"` takes
        `native` once that pays. With an mpi4py `communicator`, its ranks share the replicas, and
        each must make the same calls."""
        from graphc_runtime.choosing import open_session

        return open_session(self.compilation.runnable_ir(), backend, communicator, options)

    def debug(
        self,
        watch: str | Iterable[str] = (),
        *,
        check_nan: bool = False,
        on_value: Callable[[Watched], object] | None = None,
        backend: str = "interpreter",
        **options: object,
    ) -> DebugSession:
        """A session on the interpreter or on `native`. It times each line, and collects the values
        at the paths to `watch`, or passes them to `on_value` as they are computed. With
        `check_nan`, a run fails at the first op that makes a NaN or an infinity."""
        from graphc.tools.debugging.session import DebugSession

        paths = [watch] if isinstance(watch, str) else list(watch)
        return DebugSession(self.compilation, paths, check_nan, on_value, backend, options)

    def run(
        self,
        inputs: Feeds | None = None,
        backend: str | Backend = "numpy",
        *,
        timeout: float | None = None,
        **options: object,
    ) -> dict[str, Array]:
        """One run from the initial state. One build serves all sizes. Where a param stands alone
        as a dimension, an input of another shape sets it; the builds for that are cached."""
        from graphc_runtime.session import run_from_initial_state

        params = self._params_to_change(inputs)
        key = backend, repr(sorted(options.items())), tuple(sorted(params.items()))
        with self._lock:
            session = self._sessions.pop(key, None)
            session = session or self._rebuilt(params).session(backend, **options)
            self._sessions[key] = session
            if len(self._sessions) > _MOST_CACHED_BUILDS:
                del self._sessions[next(iter(self._sessions))]
        return run_from_initial_state(session, inputs, timeout)

    def _params_to_change(self, inputs: Feeds | None) -> dict[str, Dim]:
        """The inferred params, if any of them differs from this build's."""
        request = self.compilation.request
        if not request or not self.ir.sizing_params or not isinstance(inputs, Mapping):
            return {}
        from graphc_runtime.feeds import shapes_of

        spec, given, _ = request
        fed, own = shapes_of(inputs), {name: x.shape for name, x in self.compilation.inputs.items()}
        new, old = (deciding_shapes(shapes, own, self.ir.sizing_params) for shapes in (fed, own))
        if new.items() <= old.items():
            return {}
        inferred, built = spec.infer_params(fed, given), spec.infer_params(own, given)
        return {} if inferred.items() <= built.items() else inferred

    def _rebuilt(self, changes: Mapping[str, Dim]) -> Program:
        if not changes or not self.compilation.request:
            return self
        spec, params, optimize = self.compilation.request
        program, own = program_of(spec, {**params, **changes}, optimize), self.compilation
        if not own.state:
            return program
        return program.with_state({k: x.array for k, x in own.state.items()}, freeze=own.is_frozen)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{name}: {info}" for name, info in side.items())
            for side in (self.inputs, self.outputs)
        )
        return f"<Program {self.name}({inputs}) -> ({outputs})>"


def _with_names(infos: Mapping[str, TensorInfo]) -> dict[str, TensorInfo]:
    return {name: info.with_names() for name, info in infos.items()}


def program_of(spec: ResolvedSpec, params: Mapping[str, object], optimize: bool) -> Program:
    return Program(BuildRequest(spec, dict(params), optimize).compile())
