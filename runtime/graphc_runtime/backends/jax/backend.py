"""Sets up the back end `jax`, whose package may be missing."""

from functools import partial

from graphc_runtime.backends.interface import Backend, Compile
from graphc_runtime.extras import require_extra


def _prepare(device: object = None) -> Compile:
    require_extra("jax", "jax", "the back end `jax`")
    from graphc_runtime.backends.jax.devices import choose_devices
    from graphc_runtime.backends.jax.program import JaxProgram

    return partial(JaxProgram, devices=choose_devices(device))


def _describe(device: object = None) -> dict[str, object]:
    import jax

    from graphc_runtime.backends.jax.devices import choose_devices, name_of

    return {"jax": jax.__version__, "devices": [*map(name_of, choose_devices(device))]}


JAX = Backend(
    _prepare,
    ("device",),
    "JAX, on a CPU, GPU or TPU",
    _describe,
    replicates=True,
    takes_sizes=True,
)
