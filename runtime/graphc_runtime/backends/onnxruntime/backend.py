"""Sets up the back end `onnxruntime`, whose packages may be missing."""

from functools import partial

from graphc_runtime.backends.interface import Backend, Compile
from graphc_runtime.extras import require_extra


def _prepare(providers: object = None) -> Compile:
    for module in ("onnx", "onnxruntime"):
        require_extra(module, "onnx", "the back end `onnxruntime`")
    from graphc_runtime.backends.onnxruntime.program import OrtProgram
    from graphc_runtime.backends.onnxruntime.providers import choose_providers

    return partial(OrtProgram, providers=choose_providers(providers))


def _describe(providers: object = None) -> dict[str, object]:
    import onnxruntime  # type: ignore[import-untyped]

    from graphc_runtime.backends.onnxruntime.providers import short_name

    installed = list(map(short_name, onnxruntime.get_available_providers()))
    return {"onnxruntime": onnxruntime.__version__, "providers": installed}


ONNXRUNTIME = Backend(_prepare, ("providers",), "ONNX Runtime", _describe, takes_sizes=True)
