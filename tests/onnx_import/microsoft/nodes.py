"""Models of one `com.microsoft` node."""

from typing import NamedTuple

import numpy as np
import onnx

from tests.onnx_import.models import assert_matches_runtime, node_model

SIZES = {"b": 2, "s": 3, "p": 4, "t": 7}, {"b": 1, "s": 5, "p": 1, "t": 6}
"""A batch, a length, the length of a cache, and those two together."""


class Fed(NamedTuple):
    dtype: str
    dims: list


def fed(*dims, dtype="float32"):
    return Fed(dtype, list(dims))


def values(*shape, dtype="float32", high=None):
    """Standard normal floats, or integers of the dtype's whole range or else from 0."""
    random = np.random.default_rng(shape)
    if np.dtype(dtype).kind == "f":
        return random.normal(size=shape).astype(dtype)
    low, high = (0, high) if high else (np.iinfo(dtype).min, np.iinfo(dtype).max + 1)
    return random.integers(low, high, shape).astype(dtype)


def scales(*shape):
    return np.asarray(np.random.default_rng(2).uniform(0.005, 0.02, shape), np.float32)


def model_of(op, *inputs, domain="com.microsoft", **attributes):
    """Each input is `fed`, a constant, or None. Input 0 is called `x0`."""
    named = {f"x{number}": x for number, x in enumerate(inputs)}
    declared = {name: x if isinstance(x, Fed) else None for name, x in named.items()}
    constants = {name: x for name, x in named.items() if x is not None and not declared[name]}
    model = node_model(op, declared, constants=constants, **attributes)
    model.graph.node[0].domain = domain
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return model


def feeds_of(model, sizes, high=None):
    feeds = {}
    for number, value in enumerate(model.graph.input):
        declared = value.type.tensor_type
        shape = [sizes.get(dim.dim_param, dim.dim_value) for dim in declared.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
        feeds[value.name] = values(number + 1, *shape, dtype=dtype, high=high)[-1]
    return feeds


def check(model, high=None, **tolerances):
    assert_matches_runtime(model, *(feeds_of(model, x, high) for x in SIZES), **tolerances)
