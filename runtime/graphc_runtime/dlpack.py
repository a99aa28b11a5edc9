"""Arrays of other libraries as numpy arrays on the same memory."""

import ctypes
from typing import Any

import numpy as np

from graphc_schema.types import Array, DType

REFUSALS = (AttributeError, BufferError, RuntimeError, TypeError, ValueError)
"""What libraries raise for an array that they cannot hand over."""

_HOST = (1, 0)
_IN_HOST_MEMORY = (1, 3, 11)
"""The device types of the CPU, and of memory that CUDA or ROCm has pinned."""
_UNSIGNED, _BFLOAT = 1, 4
# From 1.0 on, a version, an owner, a deleter and flags come before the tensor.
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 16 + 2 * ctypes.sizeof(ctypes.c_void_p)}

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    """The start of a `DLTensor`."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("kind", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


class _ForNumpy:
    """A producer as numpy can take it: in the host's memory, and with `bf16` as its bits."""

    def __init__(self, producer: Any) -> None:
        self._producer = producer
        self._is_bf16 = self._has_data = False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._capsule(options)
        name = _capsule_name(capsule)
        tensor = _Tensor.from_address(_capsule_pointer(capsule, name) + _TENSOR_OFFSETS[name])
        self._has_data = bool(tensor.data)
        if (tensor.kind, tensor.bits) == (_BFLOAT, 16):
            tensor.kind, self._is_bf16 = _UNSIGNED, True
        return capsule

    def _capsule(self, options: dict[str, Any]) -> Any:
        if self._producer.__dlpack_device__()[0] in _IN_HOST_MEMORY:
            return self._producer.__dlpack__(**options)
        try:
            return self._producer.__dlpack__(**options | {"dl_device": _HOST})
        except REFUSALS:
            raise BufferError("it lies on another device; copy it to the host first") from None

    def array(self) -> Array:
        array = np.from_dlpack(self)
        # For a null pointer, numpy gives memory that nothing has written.
        if array.size and not self._has_data:
            raise BufferError("it has no data")
        return array.view(DType.BF16.numpy) if self._is_bf16 else array


def as_array(value: Any) -> Array:
    """A DLPack producer is copied only from another device. Raises one of `REFUSALS`."""
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        return np.asarray(value)
    if hasattr(value, "resolve_neg"):
        # PyTorch exports no tensor that requires a gradient, and a negated view without its sign.
        value = value.detach().resolve_neg()
    try:
        return _ForNumpy(value).array()
    except REFUSALS:
        # DLPack cannot describe everything, such as a JAX array on several devices.
        if not hasattr(value, "__array__"):
            raise
        return np.asarray(value)
