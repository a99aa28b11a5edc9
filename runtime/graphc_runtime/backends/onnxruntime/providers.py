"""Choosing execution providers. One that cannot run is an error, where ONNX Runtime would warn."""

from collections.abc import Sequence

import onnxruntime  # type: ignore[import-untyped]

from graphc_schema.diagnostics.errors import BackendError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.runs.running import bad_backend_option, provider_unavailable
from graphc_schema.diagnostics.wording import did_you_mean, listing

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_DEFAULT = [CPU]
# By default CUDA multiplies `f32` matrices with 11 bits of precision.
_OPTIONS = {CUDA: {"use_tf32": "0"}}


def short_name(provider: str) -> str:
    return provider.lower().removesuffix("executionprovider")


def choose_providers(given: object) -> list[str]:
    """ONNX Runtime's names for a list of those or of short ones, such as `cuda`."""
    given = _DEFAULT if given is None else given
    with raising(BackendError):
        names = given if isinstance(given, Sequence) and not isinstance(given, str) else ()
        if not names or not all(isinstance(name, str) for name in names):
            fix = 'as in `providers=["cuda", "cpu"]`'
            raise bad_backend_option("onnxruntime", "providers", "must be a list of names", fix)
        return list(dict.fromkeys(map(_installed, names)))


def _installed(name: str) -> str:
    installed: dict[str, str] = {short_name(p): p for p in onnxruntime.get_available_providers()}
    known, wanted = set(map(short_name, onnxruntime.get_all_providers())), short_name(name)
    if wanted in installed:
        return installed[wanted]
    if wanted not in known:
        fix = did_you_mean(wanted, known) or f"the installed ones are {listing(installed)}"
        raise provider_unavailable(name, "there is no such execution provider", fix)
    raise provider_unavailable(
        name,
        "the installed package lacks this execution provider",
        "replace `onnxruntime` by a build that has it, such as `onnxruntime-gpu` for CUDA",
    )


def options_of(providers: Sequence[str]) -> list[dict[str, str]]:
    return [_OPTIONS.get(provider, {}) for provider in providers]
