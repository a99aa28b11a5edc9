"""Sets up the back ends `ipu` and `ipu-model`, whose SDK and packages may be missing."""

from functools import partial

from graphc_runtime.backends.interface import Backend, Compile
from graphc_runtime.backends.ipu.device.sdk import describe_sdk, find_sdk
from graphc_runtime.extras import require_extra


def _popart(name: str, summary: str, *, is_hardware: bool) -> Backend:
    def prepare(ipu_python: object = None) -> Compile:
        sdk = find_sdk(name, ipu_python)
        require_extra("onnx", "onnx", f"the back end `{name}`")
        from graphc_runtime.backends.ipu.program import IpuProgram

        return partial(IpuProgram, sdk=sdk, is_hardware=is_hardware)

    def describe(ipu_python: object = None) -> dict[str, object]:
        return describe_sdk(find_sdk(name, ipu_python), is_hardware)

    return Backend(
        prepare, ("ipu_python",), f"{summary}, through PopART", describe, replicates=True
    )


IPU = _popart("ipu", "Graphcore's IPUs", is_hardware=True)
IPU_MODEL = _popart("ipu-model", "Poplar's model of an IPU on the CPU", is_hardware=False)
