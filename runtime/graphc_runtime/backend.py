"""What a session needs from a back end, and the back ends that there are."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Protocol, TypeAlias

from graphc_runtime.extras import require_extra
from graphc_runtime.interpreter import InterpretedProgram
from graphc_runtime.simulator import SimulatedProgram
from graphc_schema.diagnostics.errors import BackendError
from graphc_schema.diagnostics.running import bad_backend_option, unknown_backend
from graphc_schema.diagnostics.wording import listing, suggest_or_list
from graphc_schema.ir.module import Ir
from graphc_schema.types import Array


class Executable(Protocol):
    def run(self, arguments: Sequence[Array]) -> Sequence[Array]:
        """Takes the inputs and then the variables, and changes none of them. Gives the outputs and
        then the updated variables, as arrays that share memory with nothing. Raises `Fault`."""

    def close(self) -> object: ...


Compile: TypeAlias = Callable[[Ir], Executable]


class Backend(NamedTuple):
    prepare: Callable[..., Compile]
    """Takes the options that were given, by name. Raises `BackendError` if it could run nothing."""
    options: tuple[str, ...] = ()


def _onnxruntime(providers: object = None) -> Compile:
    for module in ("onnx", "onnxruntime"):
        require_extra(module, "onnx", "the back end `onnxruntime`")
    from graphc_runtime.ort.program import OrtProgram
    from graphc_runtime.ort.providers import choose_providers

    return partial(OrtProgram, providers=choose_providers(providers))


BACKENDS: dict[str, Backend] = {
    "numpy": Backend(lambda: SimulatedProgram),
    "interpreter": Backend(lambda: InterpretedProgram),
    "onnxruntime": Backend(_onnxruntime, ("providers",)),
}


def find_backend(name: str, options: Mapping[str, object] = {}) -> Compile:
    if name not in BACKENDS:
        raise BackendError(unknown_backend(name, BACKENDS).diagnostics)
    backend = BACKENDS[name]
    if strangers := [option for option in options if option not in backend.options]:
        raise BackendError(
            bad_backend_option(name, option, "does not exist", _advice(backend, option)).diagnostic
            for option in strangers
        )
    return backend.prepare(**options)


def _advice(backend: Backend, option: str) -> str:
    if owners := [name for name, other in BACKENDS.items() if option in other.options]:
        return f"it belongs to the back end {listing(owners, 'or')}"
    return suggest_or_list(option, backend.options, "options")
