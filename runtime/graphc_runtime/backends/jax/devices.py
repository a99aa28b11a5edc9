"""Finds the devices that a user has named, and words what goes wrong on them."""

import re
from collections.abc import Sequence
from typing import Any

import jax

from graphc_schema.diagnostics.errors import BackendError
from graphc_schema.diagnostics.problem import Fault, raising
from graphc_schema.diagnostics.runs.accelerating import device_unusable
from graphc_schema.diagnostics.runs.running import bad_backend_option, out_of_memory

_NAME = re.compile(r"([a-z]+)(?::([0-9]{1,9}))?")
_NO_MEMORY = re.compile("RESOURCE_EXHAUSTED|bad_alloc|out of memory", re.IGNORECASE)


def choose_devices(wanted: object) -> list[Any]:
    """From a name, a device of JAX, or a list of either. By default, JAX's own comes first.
    Raises `BackendError`."""
    with raising(BackendError):
        if wanted is None:
            default = jax.default_device.value
            if not isinstance(default, jax.Device):
                return _of_platform(default)
            wanted = [default, default.platform]
        items = wanted if isinstance(wanted, list | tuple) else [wanted]
        devices = [*dict.fromkeys(device for item in items for device in _named(item))]
        if len({device.platform for device in devices}) != 1:
            raise bad_backend_option("jax", "device", "must name devices of one kind", None)
        return devices


def _named(item: object) -> Sequence[Any]:
    if isinstance(item, jax.Device):
        return [item]
    if not (isinstance(item, str) and (name := _NAME.fullmatch(item))):
        fix = "name a kind such as `gpu`, or one device as in `gpu:1`"
        raise bad_backend_option("jax", "device", f"cannot be {item!r}", fix)
    devices = _of_platform(name[1])
    if name[2] is None:
        return devices
    if int(name[2]) >= len(devices):
        raise device_unusable(item, "there is no such device", [*map(name_of, devices)])
    return [devices[int(name[2])]]


def _of_platform(platform: str | None) -> list[Any]:
    try:
        return jax.local_devices(backend=platform)
    except (RuntimeError, AssertionError) as error:
        known = [] if platform is None else [*map(name_of, _of_platform(None))]
        raise device_unusable(platform or "its default device", _one_line(error), known) from None


def name_of(device: Any) -> str:
    return f"{device.platform}:{jax.local_devices(backend=device.platform).index(device)}"


def fault_of(error: Exception, device: Any) -> Fault:
    """For a failure of XLA, or for an op that JAX lacks on that kind of device."""
    if _NO_MEMORY.search(reason := _one_line(error)):
        return out_of_memory()
    return device_unusable(name_of(device), reason, ())


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split()) or "it did not start"
