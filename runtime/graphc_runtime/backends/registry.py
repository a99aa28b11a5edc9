"""What a session needs from a back end, and the back ends that there are."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from graphc_runtime.backends.numpy import SimulatedProgram
from graphc_runtime.extras import require_extra
from graphc_runtime.semantics.interpreter import InterpretedProgram
from graphc_schema.diagnostics.errors import BackendError
from graphc_schema.diagnostics.runs.running import bad_backend_option, unknown_backend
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
    summary: str = ""
    describe: Callable[..., Mapping[str, object]] = lambda: {"numpy": np.__version__}
    """Once `prepare` has passed, and with the same options: its versions and hardware, as strings
    or lists of them. Raises `BackendError` if the hardware is missing, and acquires none."""
    divide: Callable[[Mapping[str, object], int | None, int], Mapping[str, object]] = (
        lambda options, cores, replicas: options
    )
    """The options for each of several replicas that share a process, and perhaps only some of its
    machine's cores."""
    replicates: bool = False
    """Whether it runs all the replicas itself, on arrays that have a row for each."""


def _onnxruntime(providers: object = None) -> Compile:
    for module in ("onnx", "onnxruntime"):
        require_extra(module, "onnx", "the back end `onnxruntime`")
    from graphc_runtime.backends.onnxruntime.program import OrtProgram
    from graphc_runtime.backends.onnxruntime.providers import choose_providers

    return partial(OrtProgram, providers=choose_providers(providers))


def _describe_onnxruntime(providers: object = None) -> Mapping[str, object]:
    from graphc_runtime.backends.onnxruntime.providers import describe_onnxruntime

    return describe_onnxruntime()


def _native(threads: object = None) -> Compile:
    from graphc_runtime.backends.native.generator import machine_for
    from graphc_runtime.backends.native.host.toolchain import find_toolchain
    from graphc_runtime.backends.native.program import NativeProgram

    toolchain = find_toolchain()
    return partial(NativeProgram, toolchain=toolchain, machine=machine_for(toolchain, threads))


def _describe_native(threads: object = None) -> Mapping[str, object]:
    from graphc_runtime.backends.native.generator import machine_for
    from graphc_runtime.backends.native.host.toolchain import find_toolchain

    toolchain = find_toolchain()
    count = machine_for(toolchain, threads).threads
    return {**toolchain.description, "threads": str(count)}


def _divide_threads(
    options: Mapping[str, object], cores: int | None, replicas: int
) -> Mapping[str, object]:
    from graphc_runtime.backends.native.generator import thread_count

    return {**options, "threads": max(1, thread_count(options.get("threads"), cores) // replicas)}


def _popart(name: str, is_hardware: bool, summary: str) -> Backend:
    def prepare(ipu_python: object = None) -> Compile:
        from graphc_runtime.backends.ipu.device.sdk import find_sdk

        sdk = find_sdk(name, ipu_python)
        require_extra("onnx", "onnx", f"the back end `{name}`")
        from graphc_runtime.backends.ipu.program import IpuProgram

        return partial(IpuProgram, sdk=sdk, is_hardware=is_hardware)

    def describe(ipu_python: object = None) -> Mapping[str, object]:
        from graphc_runtime.backends.ipu.device.sdk import describe_sdk, find_sdk

        return describe_sdk(find_sdk(name, ipu_python), is_hardware)

    return Backend(prepare, ("ipu_python",), summary, describe, replicates=True)


BACKENDS: dict[str, Backend] = {
    "numpy": Backend(lambda: SimulatedProgram, summary="the simulator, and the default"),
    "interpreter": Backend(lambda: InterpretedProgram, summary="the slow reference"),
    "native": Backend(
        _native, ("threads",), "generated C", _describe_native, divide=_divide_threads
    ),
    "onnxruntime": Backend(_onnxruntime, ("providers",), "ONNX Runtime", _describe_onnxruntime),
    "ipu": _popart("ipu", True, "Graphcore's IPUs, through PopART"),
    "ipu-model": _popart("ipu-model", False, "Poplar's model of an IPU on the CPU, through PopART"),
}


def backend_named(name: str | Backend) -> Backend:
    """A back end that is not listed, such as a debugger's, stands for itself."""
    if isinstance(name, Backend):
        return name
    if not isinstance(name, str) or name not in BACKENDS:
        raise BackendError(unknown_backend(str(name), BACKENDS).diagnostics)
    return BACKENDS[name]


def find_backend(name: str | Backend, options: Mapping[str, object] = {}) -> Compile:
    backend = backend_named(name)
    if strangers := [option for option in options if option not in backend.options]:
        raise BackendError(
            bad_backend_option(
                str(name), option, "does not exist", _advice(backend, option)
            ).diagnostic
            for option in strangers
        )
    return backend.prepare(**options)


def _advice(backend: Backend, option: str) -> str:
    if owners := [name for name, other in BACKENDS.items() if option in other.options]:
        return f"it belongs to the back end {listing(owners, 'or')}"
    return suggest_or_list(option, backend.options, "options")
