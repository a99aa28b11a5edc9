"""The reference interpreter as a back end."""

from collections.abc import Sequence

from graphc_runtime.backends.interface import Backend
from graphc_runtime.semantics.interpreter import interpreters_of
from graphc_schema.ir.module import Ir
from graphc_schema.types import Array


class InterpretedProgram:
    def __init__(self, ir: Ir) -> None:
        self._ir = ir
        self._interpreter_for = interpreters_of(ir)

    def run(self, arguments: Sequence[Array]) -> Sequence[Array]:
        return self._interpreter_for(arguments).run_main(self._ir, arguments)

    def close(self) -> None:
        pass


INTERPRETER = Backend(lambda: InterpretedProgram, summary="the slow reference", takes_sizes=True)
