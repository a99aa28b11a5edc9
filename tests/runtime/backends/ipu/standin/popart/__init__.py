"""A strict stand-in for Graphcore's `popart` module, for tests only.

It is written from a reading of PopART's and PopLibs' source and shares no code with graphc, so that
it can judge what graphc exports. It refuses what PopART refuses and copies its quirks. Most nodes
are computed by ONNX Runtime. What PopART has and this package lacks raises NotImplementedError.

It says nothing of memory, speed or rounding on an IPU. `faults` lists the failures that a test can
switch on.
"""

import sys

# PopART makes the same demand. Tests of the stand-in itself import it under a longer name.
if __name__ == "popart" and "onnx" in sys.modules:
    raise ImportError("popart must be imported before onnx")

from .devices import (
    DeviceConnectionType,
    DeviceInfo,
    DeviceManager,
    DeviceSelectionCriterion,
    DeviceType,
    SyncPattern,
)
from .errors import (
    OutOfMemoryException,
    popart_exception,
    popart_internal_exception,
    popart_runtime_error,
    poplar_exception,
    poplar_runtime_error,
    poplibs_exception,
)
from .options import (
    InputShapeInfo,
    Patterns,
    SessionOptions,
    TensorLocation,
    TensorStorage,
    VirtualGraphMode,
)
from .session import InferenceSession
from .streams import AnchorReturnType, AnchorReturnTypeId, DataFlow, PyStepIO, PyWeightsIO

__all__ = [
    "AnchorReturnType",
    "AnchorReturnTypeId",
    "DataFlow",
    "DeviceConnectionType",
    "DeviceInfo",
    "DeviceManager",
    "DeviceSelectionCriterion",
    "DeviceType",
    "InferenceSession",
    "InputShapeInfo",
    "OutOfMemoryException",
    "Patterns",
    "PyStepIO",
    "PyWeightsIO",
    "SessionOptions",
    "SyncPattern",
    "TensorLocation",
    "TensorStorage",
    "VirtualGraphMode",
    "packageHash",
    "popart_exception",
    "popart_internal_exception",
    "popart_runtime_error",
    "poplar_exception",
    "poplar_runtime_error",
    "poplibs_exception",
    "versionString",
]

__version__ = "3.3.0+standin"


def versionString():
    return __version__


def packageHash():
    return "standin"
