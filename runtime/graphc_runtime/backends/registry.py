"""The back ends that there are. Each is imported when it is first asked for, and other packages
are searched only for a name that is not ours."""

from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from graphc_runtime.backends.interface import Backend, Compile, Executable, Options
from graphc_schema.diagnostics.errors import BackendError, Error
from graphc_schema.diagnostics.runs.running import bad_backend_option, unknown_backend
from graphc_schema.diagnostics.wording import listing, suggest_or_list
from graphc_schema.ir.module import Ir

if TYPE_CHECKING:
    from graphc_runtime.backends.plugins import Plugin

BACKENDS = {
    "numpy": "graphc_runtime.backends.numpy.program:NUMPY",
    "interpreter": "graphc_runtime.backends.interpreter:INTERPRETER",
    "native": "graphc_runtime.backends.native.backend:NATIVE",
    "jax": "graphc_runtime.backends.jax.backend:JAX",
    "onnxruntime": "graphc_runtime.backends.onnxruntime.backend:ONNXRUNTIME",
    "ipu": "graphc_runtime.backends.ipu.backend:IPU",
    "ipu-model": "graphc_runtime.backends.ipu.backend:IPU_MODEL",
}
AUTO = "auto"
"""Has a session choose between `numpy` and `native`."""


def backend_named(name: str | Backend) -> Backend:
    """A back end that is not listed, such as a debugger's, stands for itself."""
    if isinstance(name, Backend):
        return name
    if name == AUTO:
        return Backend(_prepare_simulator, ("threads",), takes_sizes=True)
    if isinstance(name, str) and name in BACKENDS:
        backend: Backend = resolve_name(BACKENDS[name])
        return backend
    if plugin := _plugins().get(str(name)):
        return plugin.load()
    raise BackendError(unknown_backend(str(name), [*backend_names(), AUTO]).diagnostics)


def backend_names() -> list[str]:
    """Ours, and then those of other packages."""
    return [*BACKENDS, *_plugins()]


def _plugins() -> "dict[str, Plugin]":
    from graphc_runtime.backends.plugins import installed_plugins

    return installed_plugins({*BACKENDS, AUTO, "all"})


def _prepare_simulator(threads: object = None) -> Compile:
    """What `auto` can always fall back on."""
    return lambda ir: find_backend("numpy", {})(ir)


def find_backend(name: str | Backend, options: Options) -> Compile:
    backend = backend_named(name)
    if strangers := [option for option in options if option not in backend.options]:
        raise BackendError(
            bad_backend_option(
                str(name), option, "does not exist", _advice(backend, option)
            ).diagnostic
            for option in strangers
        )
    compile = backend.prepare(**options)
    return compile if backend.takes_sizes else partial(_for_each_size, compile)


def _for_each_size(compile: Compile, ir: Ir) -> Executable:
    if not ir.sizes.bounds:
        return compile(ir)
    from graphc_runtime.backends.per_size import BuiltPerSize

    return BuiltPerSize(compile, ir)


def availability(name: str, options: Options) -> dict[str, Any]:
    """As plain data: whether it can run here with those of the options that are its own."""
    summary, details, problems = "", {}, []
    try:
        backend = backend_named(name)
        own = {key: value for key, value in options.items() if key in backend.options}
        summary = str(backend.summary)
        backend.prepare(**own)
        details = dict(backend.describe(**own))
    except Error as error:
        problems = [problem.to_dict() for problem in error.diagnostics]
    verdict = {"available": not problems, "details": details, "problems": problems}
    return {"name": name, "summary": summary, **verdict}


def _advice(backend: Backend, option: str) -> str:
    if owners := [name for name in BACKENDS if option in backend_named(name).options]:
        return f"it belongs to the back end {listing(owners, 'or')}"
    return suggest_or_list(option, backend.options, "options")
