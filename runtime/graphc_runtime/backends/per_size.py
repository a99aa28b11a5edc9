"""Runs a program with sizes on a back end that needs fixed shapes."""

import threading
from collections.abc import Sequence

from graphc_runtime.backends.interface import Compile, Executable
from graphc_runtime.transforms.ipu_copies import insert_ipu_copies
from graphc_runtime.transforms.pin import pin_sizes
from graphc_runtime.transforms.pipeline import run_passes
from graphc_schema.ir.module import Ir
from graphc_schema.types import Array


class BuiltPerSize:
    """Keeps the latest build alone, since one may hold a device."""

    def __init__(self, compile: Compile, ir: Ir) -> None:
        self._compile, self._ir = compile, ir
        self._sizes: dict[str, int] = {}
        self._executable: Executable | None = None
        self._lock = threading.Lock()

    def run(self, arguments: Sequence[Array]) -> Sequence[Array]:
        sizes = self._ir.sizes_in([array.shape for array in arguments])
        with self._lock:
            if self._executable is None or sizes != self._sizes:
                self.close()
                fixed = insert_ipu_copies(run_passes(pin_sizes(self._ir, sizes)))
                self._executable, self._sizes = self._compile(fixed), sizes
            executable = self._executable
        return executable.run(arguments)

    def close(self) -> None:
        if self._executable:
            self._executable.close()
        self._executable = None
