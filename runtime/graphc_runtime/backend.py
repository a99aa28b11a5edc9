"""What a session needs from a back end, and the back ends that there are."""

from collections.abc import Callable, Sequence
from typing import Protocol

from graphc_runtime.interpreter import InterpretedProgram
from graphc_runtime.simulator import SimulatedProgram
from graphc_schema.diagnostics.errors import BackendError
from graphc_schema.diagnostics.running import unknown_backend
from graphc_schema.ir.module import Ir
from graphc_schema.types import Array


class Executable(Protocol):
    def run(self, arguments: Sequence[Array]) -> Sequence[Array]:
        """Takes the inputs and then the variables, and changes none of them. Gives the outputs and
        then the updated variables, as arrays that share memory with nothing. Raises `Fault`."""

    def close(self) -> object: ...


BACKENDS: dict[str, Callable[[Ir], Executable]] = {
    "numpy": SimulatedProgram,
    "interpreter": InterpretedProgram,
}


def find_backend(name: str) -> Callable[[Ir], Executable]:
    if name not in BACKENDS:
        raise BackendError(unknown_backend(name, BACKENDS).diagnostics)
    return BACKENDS[name]
