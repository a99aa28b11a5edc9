"""Back ends of other packages. What goes wrong in one is put down to it, and ends there."""

import sys
import traceback
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from functools import partial
from importlib.metadata import EntryPoint, distributions
from typing import Any, NamedTuple

import numpy as np

from graphc_runtime.backends.interface import Backend, Compile, Executable
from graphc_runtime.failures import FAILURES
from graphc_schema.diagnostics.errors import BackendError, Error, IrError
from graphc_schema.diagnostics.runs.running import broken_plugin
from graphc_schema.diagnostics.wording import counted
from graphc_schema.ir.module import Ir
from graphc_schema.types import Array

GROUP = "graphc.backends"


class Plugin(NamedTuple):
    package: str
    entry: EntryPoint

    def load(self) -> Backend:
        """Raises `BackendError`."""
        # Standard output may be a command's JSON.
        with self.blamed("be loaded"), redirect_stdout(sys.stderr):
            backend = self.entry.load()
        if not isinstance(backend, Backend):
            raise self.broken("be loaded", f"`{self.entry.value}` is no `graphc.backends.Backend`")
        return backend._replace(
            prepare=partial(self._prepare, backend), describe=partial(self._describe, backend)
        )

    def _prepare(self, backend: Backend, /, **options: object) -> Compile:
        with self.blamed("start"):
            return partial(_Guarded, self, backend.replicates, backend.prepare(**options))

    def _describe(self, backend: Backend, /, **options: object) -> Mapping[str, object]:
        with self.blamed("describe itself"):
            return {
                str(key): [*map(str, value)] if isinstance(value, list) else str(value)
                for key, value in backend.describe(**options).items()
            }

    @contextmanager
    def blamed(self, attempt: str, *expected: type[BaseException]) -> Iterator[None]:
        try:
            yield
        except expected:
            raise
        except (Exception, SystemExit) as error:
            if isinstance(error, Error) and not isinstance(error, IrError):
                raise
            raise self.broken(attempt, f"{type(error).__name__}: {error}", _place(error)) from error

    def broken(self, attempt: str, reason: str, place: str | None = None) -> BackendError:
        fault = broken_plugin(self.entry.name, self.package, attempt, reason)
        return BackendError((fault.noting(f"raised at {place}") if place else fault).diagnostics)


def _place(error: BaseException) -> str | None:
    last = traceback.extract_tb(error.__traceback__)[-1]
    is_of_use = last.filename != __file__ and "importlib" not in last.filename
    return f"{last.filename}:{last.lineno}" if is_of_use else None


def installed_plugins(taken: Container[str]) -> dict[str, Plugin]:
    """Imports none. One whose name is `taken`, or also another's, goes by `package:name`."""
    found: dict[str, Plugin] = {}
    # `entry_points()` would fail as a whole for one package with damaged metadata.
    for package in distributions():
        with suppress(KeyError, OSError, TypeError, ValueError):
            for entry in package.entry_points.select(group=GROUP):
                found.setdefault(f"{package.name}:{entry.name}", Plugin(package.name, entry))
    claims = Counter(plugin.entry.name for plugin in found.values())
    return {
        long if (name := plugin.entry.name) in taken or claims[name] > 1 else name: plugin
        for long, plugin in sorted(found.items())
    }


class _Guarded:
    """Keeps results of the wrong type from the caller and from the state."""

    def __init__(
        self, plugin: Plugin, replicates: bool, compile: Callable[[Ir], Executable], ir: Ir
    ) -> None:
        self._plugin, self._labels = plugin, [*ir.output_labels, *(x.id for x in ir.main.updates)]
        infos = [*ir.outputs.values(), *(x.info for x in ir.main.updates)]
        self._infos = [*map(ir.replicated, infos)] if replicates else infos
        with plugin.blamed("compile the program", *FAILURES):
            self._executable = compile(ir)
        self._outputs = len(ir.outputs)

    def run(self, arguments: Sequence[Array]) -> Sequence[Array]:
        with self._plugin.blamed("run the program", *FAILURES):
            results = list(self._executable.run(arguments))
            results[: self._outputs] = map(np.asarray, results[: self._outputs])
        if mistake := next(self._mistakes(results), None):
            raise self._plugin.broken("run the program", mistake)
        return results

    def _mistakes(self, results: Sequence[Any]) -> Iterator[str]:
        if len(results) != len(self._infos):
            yield f"it gave {counted(len(results), 'result')}, not {len(self._infos)}"
        for label, info, result in zip(self._labels, self._infos, results, strict=True):
            is_numpy = isinstance(result, np.ndarray | np.generic)
            dtype = result.dtype if is_numpy else info.dtype.numpy
            shape = getattr(result, "shape", None)
            fits = shape is not None and (tuple(shape) == info.shape or not info.is_fixed)
            if dtype != info.dtype.numpy or not fits:
                yield f"it gave `{label}` as {dtype} of the shape {shape}, not as {info}"

    def close(self) -> None:
        with self._plugin.blamed("close"):
            self._executable.close()
