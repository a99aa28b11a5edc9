"""Makes a model comparable although it amplifies rounding errors without bound.

A quantiser turns the last bit of its input into a whole step, which later ones widen, and the phase
of a frequency that is absent is that of the rounding error. So at such values both runtimes go on
from what ONNX Runtime computed. What each had computed for itself becomes one more output.
"""

import numpy as np
import onnx
from onnx.helper import make_empty_tensor_value_info, make_node, make_tensor_value_info
from onnx.numpy_helper import from_array

from tests.onnx_import.models import run_on_onnxruntime

_QUANTISERS = "DynamicQuantize", "QuantizeLinear"


def _reading(name, number):
    """The nodes that give `name/reset` its part of the input `recorded`, in the value's shape."""
    steps = {
        "number": ("Constant", [], {"value": from_array(np.array(number))}),
        "one": ("Constant", [], {"value": from_array(np.array(1))}),
        "zero": ("Constant", [], {"value": from_array(np.array(0))}),
        "size": ("Size", [""], {}),
        "shape": ("Shape", [""], {}),
        "start": ("Gather", ["starts", "/number"], {}),
        "range": ("Range", ["/zero", "/size", "/one"], {}),
        "places": ("Add", ["/range", "/start"], {}),
        "flat": ("Gather", ["recorded", "/places"], {}),
        "reset": ("Reshape", ["/flat", "/shape"], {}),
    }
    for step, (op, inputs, attributes) in steps.items():
        own = [x if x.isalpha() else name + x for x in inputs]
        yield make_node(op, own, [f"{name}/{step}"], **attributes)


def reset(source, target, feeds, compared=(), uncompared=()):
    """Writes a model that is reset at what it quantises in a run, and at the `f32` values that are
    named. The feeds gain what it reads there."""
    model = onnx.load(source)
    graph, own_outputs = model.graph, len(model.graph.output)
    quantised = (x.input[0] for x in graph.node if x.op_type.startswith(_QUANTISERS))
    compared = [*dict.fromkeys([*quantised, *compared])]
    names = [*compared, *uncompared]
    graph.output.extend(map(make_empty_tensor_value_info, names))
    for feed in feeds:
        values = [x.ravel() for x in run_on_onnxruntime(model, feed)[own_outputs:]]
        feed["recorded"] = np.concatenate(values)
        feed["starts"] = np.cumsum([0, *map(len, values[:-1])])
    del graph.output[own_outputs + len(compared) :]
    graph.input.append(make_tensor_value_info("recorded", onnx.TensorProto.FLOAT, ["elements"]))
    graph.input.append(make_tensor_value_info("starts", onnx.TensorProto.INT64, [len(names)]))
    for node in graph.node:
        node.input[:] = [f"{name}/reset" if name in names else name for name in node.input]
    graph.node.extend(node for at, name in enumerate(names) for node in _reading(name, at))
    onnx.save(model, target)
