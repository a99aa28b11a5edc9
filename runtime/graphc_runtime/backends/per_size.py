"""Runs a program with sizes on a back end that needs fixed shapes."""

import threading
import time
from collections.abc import Mapping, Sequence

from graphc_runtime.backends.interface import Compile, Executable
from graphc_runtime.transforms.ipu_copies import insert_ipu_copies
from graphc_runtime.transforms.pin import pin_sizes
from graphc_runtime.transforms.pipeline import run_passes
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.errors import BackendError
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.running import session_closed
from graphc_schema.diagnostics.specs.sizing import spell_sizes
from graphc_schema.ir.module import Ir
from graphc_schema.python_limits import deep_recursion
from graphc_schema.types import Array

# A timeout only reaches a thread between two waits.
_SECONDS_BETWEEN_LOOKS = 0.02


def program_at(ir: Ir, sizes: Mapping[str, int]) -> Ir:
    """What such a back end is given for one choice of sizes."""
    with deep_recursion():
        return insert_ipu_copies(run_passes(pin_sizes(ir, sizes)))


def met_with(sizes: Mapping[str, int], diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    """The problems of that program, each saying which it was."""
    return [Fault(found).noting(f"with {spell_sizes(sizes)}").diagnostic for found in diagnostics]


class BuiltPerSize:
    """Keeps the latest build alone, since one may hold a device. Runs at its sizes share it, as
    replicas must, and one at other sizes waits until they have ended."""

    def __init__(self, compile: Compile, ir: Ir) -> None:
        self._compile, self._ir = compile, ir
        self._sizes: Mapping[str, int] = {}
        self._executable: Executable | None = None
        self._runners: set[int] = set()
        self._is_closed = False
        self._lock = threading.Lock()

    def run(self, arguments: Sequence[Array]) -> Sequence[Array]:
        sizes = self._ir.sizes_in([array.shape for array in arguments])
        try:
            while not (executable := self._enter(sizes)):
                time.sleep(_SECONDS_BETWEEN_LOOKS)
            return executable.run(arguments)
        finally:
            self._runners.discard(threading.get_ident())

    def _enter(self, sizes: Mapping[str, int]) -> Executable | None:
        """None while the build is in use for other sizes."""
        with self._lock:
            if self._executable is None or sizes != self._sizes:
                if self._runners:
                    return None
                self._build(sizes)
            self._runners.add(threading.get_ident())
            return self._executable

    def _build(self, sizes: Mapping[str, int]) -> None:
        self._release()
        if not self._is_closed:
            try:
                self._sizes, self._executable = sizes, self._compile(program_at(self._ir, sizes))
            except BackendError as error:
                raise BackendError(met_with(sizes, error.diagnostics)) from None
        # Another thread may have closed the session meanwhile.
        if self._is_closed:
            self._release()
            raise session_closed()

    def _release(self) -> None:
        executable, self._executable = self._executable, None
        if executable:
            executable.close()

    def close(self) -> None:
        self._is_closed = True
        self._release()
