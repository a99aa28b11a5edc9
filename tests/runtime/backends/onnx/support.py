"""Runs exported models as a stranger would: checked by onnx, on ONNX Runtime with its defaults."""

import ctypes
import re

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

from graphc_runtime.backends.interface import Backend
from graphc_runtime.backends.onnx.model import export_model
from graphc_schema.diagnostics.runs.running import assertion_failed

STOPPED = InvalidArgument
"""What a run raises where the spec would stop."""


def loaded(model):
    """Takes a model or the path of one."""
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def run(session, inputs):
    names = [output.name for output in session.get_outputs()]
    arrays = {name: np.array(array, order="C") for name, array in inputs.items()}
    values = session.run_with_ort_values(names, {name: _value(x) for name, x in arrays.items()})
    return {name: _array(value) for name, value in zip(names, values, strict=True)}


def run_exported(program, inputs):
    return run(loaded(program.to_onnx()), inputs)


class _File:
    def __init__(self, ir):
        self._session = loaded(export_model(ir).with_weights_inside())
        self._names = [tensor.id for tensor in (*ir.main.inputs, *ir.variables)]

    def run(self, arguments):
        try:
            return [*run(self._session, dict(zip(self._names, arguments, strict=True))).values()]
        except STOPPED as error:
            # Only a node that is there to stop has a message for its name.
            assert re.search(r"Name:'[^']* [^']*' Status", str(error)), error
            raise assertion_failed(str(error)) from None

    def close(self):
        pass


FILE = Backend(lambda: _File, takes_sizes=True)
"""One exported model, for the tests that take any back end."""


def op_types(graph):
    """Of a graph or a function, with those of its subgraphs."""
    nested = [a.g for node in graph.node for a in node.attribute if a.HasField("g")]
    return [node.op_type for node in graph.node] + [t for inner in nested for t in op_types(inner)]


def _value(array):
    if array.dtype != ml_dtypes.bfloat16:
        return onnxruntime.OrtValue.ortvalue_from_numpy(array)
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(
        array.view(np.uint16), onnx.TensorProto.BFLOAT16
    )


def _array(value):
    if value.element_type() != onnx.TensorProto.BFLOAT16:
        return value.numpy().copy()
    raw = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return np.frombuffer(raw, ml_dtypes.bfloat16).reshape(value.shape())
