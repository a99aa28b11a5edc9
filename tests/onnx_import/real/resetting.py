"""Makes a model comparable although it amplifies rounding errors without bound.

A quantiser turns the last bit of its input into a whole step, which later ones widen, and the phase
of a frequency that is absent is that of the rounding error. So at such values both runtimes go on
from what ONNX Runtime computed. What each had computed for itself becomes one more output.
"""

import numpy as np
import onnx
from onnx.helper import make_empty_tensor_value_info, make_node, make_tensor_value_info

from tests.onnx_import.models import run_on_onnxruntime


def quantised_values(model):
    nodes = (node for node in model.graph.node if node.op_type.startswith("DynamicQuantizeL"))
    return [*dict.fromkeys(node.input[0] for node in nodes)]


def _reading(name, number):
    """The nodes that give `name/reset` its part of the input `recorded`, in the value's shape."""
    steps = {
        "number": ("Constant", [], {"value_int": number}),
        "one": ("Constant", [], {"value_int": 1}),
        "zero": ("Constant", [], {"value_int": 0}),
        "size": ("Size", [""], {}),
        "shape": ("Shape", [""], {}),
        "start": ("Gather", ["starts", "/number"], {}),
        "range": ("Range", ["/zero", "/size", "/one"], {}),
        "places": ("Add", ["/range", "/start"], {}),
        "flat": ("Gather", ["recorded", "/places"], {}),
        "reset": ("Reshape", ["/flat", "/shape"], {"allowzero": 1}),
    }
    for step, (op, inputs, attributes) in steps.items():
        own = [x if x.isalpha() else name + x for x in inputs]
        yield make_node(op, own, [f"{name}/{step}"], **attributes)


def with_resets(model, feeds, compared, uncompared=()):
    """Changes the model, and gives its new feeds. The values are named, and are all `f32`."""
    graph, names, own_outputs = model.graph, [*compared, *uncompared], len(model.graph.output)
    graph.output.extend(map(make_empty_tensor_value_info, names))
    extended = []
    for feed in feeds:
        values = [x.ravel() for x in run_on_onnxruntime(model, feed)[own_outputs:]]
        starts = np.cumsum([0, *map(len, values[:-1])])
        extended.append(feed | {"recorded": np.concatenate(values), "starts": starts})
    del graph.output[own_outputs + len(compared) :]
    graph.input.append(make_tensor_value_info("recorded", onnx.TensorProto.FLOAT, ["elements"]))
    graph.input.append(make_tensor_value_info("starts", onnx.TensorProto.INT64, [len(names)]))
    for node in graph.node:
        node.input[:] = [f"{name}/reset" if name in names else name for name in node.input]
    graph.node.extend(node for at, name in enumerate(names) for node in _reading(name, at))
    return extended
