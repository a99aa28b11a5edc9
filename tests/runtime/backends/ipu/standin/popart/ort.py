"""Runs one standard ONNX node on ONNX Runtime."""

import functools

import numpy as np
import onnxruntime
from onnx import NodeProto, helper

from .errors import popart_exception

_NODES = {}


def ort(op, *operands, outputs=None, opset=11, **attributes):
    """The result, or a list of them if `outputs` says how many. None is an omitted operand."""
    names = ["" if each is None else f"x{at}" for at, each in enumerate(operands)]
    feeds = {name: np.asarray(each, order="C") for name, each in zip(names, operands) if name}
    dtypes = tuple((name, array.dtype) for name, array in feeds.items())
    key = op, tuple(names), outputs, repr(attributes)
    if key not in _NODES:
        results = [f"y{at}" for at in range(outputs or 1)]
        _NODES[key] = helper.make_node(op, names, results, **attributes).SerializeToString()
    try:
        arrays = _session(_NODES[key], dtypes, opset).run(None, feeds)
    except Exception as error:  # its errors share no narrower base
        if "NOT_IMPLEMENTED" in str(error):
            raise NotImplementedError(f"the stand-in has no kernel: {error}") from None
        raise popart_exception(f"{op}: {error}") from None
    return arrays if outputs else arrays[0]


@functools.lru_cache(maxsize=1024)
def _session(serialized, dtypes, opset):
    node = NodeProto.FromString(serialized)
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)
        for name, dtype in dtypes
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in node.output]
    model = helper.make_model(
        helper.make_graph([node], node.op_type, inputs, results),
        opset_imports=[helper.make_opsetid("", opset)],
        ir_version=8,
    ).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
