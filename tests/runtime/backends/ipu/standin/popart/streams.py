"""What goes to the device and what comes back."""

import enum

import numpy as np

from .errors import popart_exception, popart_runtime_error

AnchorReturnTypeId = enum.Enum("AnchorReturnTypeId", "Final EveryN All Sum")


class AnchorReturnType:
    def __init__(self, anchorReturnTypeString, returnPeriod=None):
        kinds = {kind.name.upper(): kind for kind in AnchorReturnTypeId}
        self._id = kinds.get(anchorReturnTypeString.upper())
        self._period = returnPeriod
        if self._id is None:
            raise popart_exception(f"Invalid anchor return type {anchorReturnTypeString}")
        if (self._id is AnchorReturnTypeId.EveryN) != (returnPeriod is not None):
            raise popart_exception("A return period goes with EveryN, and with nothing else")

    def id(self):
        return self._id

    def rp(self):
        return self._period


class DataFlow:
    def __init__(
        self, batchesPerStep, anchorTensors=None, anchorReturnType=None, *, anchorIds=None
    ):
        anchors = anchorIds if anchorTensors is None else anchorTensors
        if isinstance(anchors, (list, tuple)):
            anchors = dict.fromkeys(anchors, anchorReturnType or AnchorReturnType("All"))
        if not isinstance(anchors, dict) or not all(
            isinstance(kind, AnchorReturnType) for kind in anchors.values()
        ):
            raise TypeError("DataFlow takes a list of names, or a dict of AnchorReturnType")
        if batchesPerStep < 1:
            raise popart_exception("'Batches per step' must be greater than zero")
        if any(batchesPerStep % (kind.rp() or 1) for kind in anchors.values()):
            raise popart_exception("A return period must divide the batches per step")
        self._batches = batchesPerStep
        self._anchors = dict(sorted(anchors.items()))

    def batchesPerStep(self):
        return self._batches

    def anchors(self):
        return list(self._anchors)

    def nAnchors(self):
        return len(self._anchors)

    def isAnchored(self, name):
        return name in self._anchors

    def art(self, name):
        return self._anchors[name]


class PyStepIO:
    def __init__(self, inputs, outputs):
        self._arrays = {"inputs": _buffers(inputs), "outputs": _buffers(outputs)}


class PyWeightsIO:
    def __init__(self, weights):
        self._arrays = _buffers(weights)


def _buffers(arrays):
    for name, array in arrays.items():
        if not isinstance(array, np.ndarray):
            raise TypeError(f"'{name}' is {type(array).__name__}, not a numpy array")
        if not array.flags.c_contiguous:
            raise popart_exception(f"The array for tensor '{name}' is not c-contiguous")
    return dict(arrays)


def buffer(stepio, side, name, tensor, leading):
    """The caller's array, seen with shape `leading + tensor.shape`. Only its size has to agree."""
    array = stepio._arrays[side].get(name)
    if array is None:
        raise popart_exception(f"No tensor {name} provided in PyStepIO's {side}")
    if array.size != tensor.size * int(np.prod(leading)):
        raise popart_exception(f"Unexpected number of {side[:-1]} elements for Tensor {name}")
    if side == "inputs" and (array.dtype, tensor.dtype) == (np.int64, np.int32):
        array = array.astype(np.int32)
    if array.dtype != tensor.dtype:
        raise popart_runtime_error(
            f"Type discrepancy for tensor {name}: {array.dtype} for {tensor.dtype}"
        )
    return array.reshape((*leading, *tensor.shape))
