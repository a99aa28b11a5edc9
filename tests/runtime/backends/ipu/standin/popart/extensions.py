"""Graphcore's operators in terms of standard ones. Integers arrive as int64."""

import math

import numpy as np

from .collectives import COLLECTIVES
from .errors import popart_exception, poplibs_exception
from .graph import garbage
from .ort import ort

# PopART's own numbering of the types, which is not ONNX's.
_DATA_TYPES = {
    0: "uint8",
    1: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    8: "uint32",
    9: "uint64",
    10: "bool",
    11: "float32",
    12: "float16",
    14: "float64",
}


def _with(op, x, number):
    return ort(op, x, np.array(number, x.dtype))


def _ints(values):
    return np.array(values, np.int64)


def divide(op, a, b):
    """Div or Mod, both towards zero. An integer divided by zero is undefined, and no error."""
    if a.dtype.kind == "f":
        return ort("Div", a, b) if op == "Div" else ort("Mod", a, b, fmod=1)
    result = ort("Div", a, np.where(b == 0, 1, b))
    if op == "Mod":
        result = ort("Sub", a, ort("Mul", result, b))
    return np.where(b == 0, garbage((), result.dtype), result)


def round_half_away(x):
    magnitude = ort("Floor", _with("Add", ort("Abs", x).astype(np.float64), 0.5))
    return np.copysign(magnitude, x)


def _near_zero(x, elsewhere):
    """A function computed in double, and taken as the identity where 1 + x loses x's digits."""
    x = x.astype(np.float64)
    return np.where(np.abs(x) < 1e-8, x, elsewhere(x))


def _expm1(x):
    return _near_zero(x, lambda x: _with("Sub", ort("Exp", x), 1))


def _log1p(x):
    return _near_zero(x, lambda x: ort("Log", _with("Add", x, 1)))


def _gate(x, between_minus_one_and_one):
    return ort("Mul", _with("Mul", x, 0.5), _with("Add", between_minus_one_and_one, 1))


def _gelu(x):
    cubic = ort("Add", x, _with("Mul", _with("Pow", x, 3), 0.044715))
    return _gate(x, ort("Tanh", _with("Mul", cubic, math.sqrt(2 / math.pi))))


def _atan2(y, x):
    ratio = np.where((x == 0) & (y == 0), y, ort("Div", y, x))
    ratio = np.where(np.isinf(x) & np.isinf(y), np.sign(x) * np.sign(y), ratio)
    half_turn = np.where(np.signbit(x), np.copysign(np.pi, y), np.copysign(0, y))
    return ort("Add", ort("Atan", ratio.astype(y.dtype)), half_turn.astype(y.dtype))


def _window(x, index, axes, sizes):
    """The starts and ends, or None if they leave the tensor, which nothing checks."""
    if index.size != len(axes) or len(sizes) != len(axes):
        raise poplibs_exception("A dynamic slice needs one index and one size for each axis")
    if not all(0 <= axis < x.ndim and 0 < size <= x.shape[axis] for axis, size in zip(axes, sizes)):
        raise poplibs_exception(f"No slice of {sizes} on axes {axes} of {list(x.shape)}")
    starts = index.reshape(-1).astype(np.int64)
    ends = starts + sizes
    inside = (starts >= 0).all() and (ends <= [x.shape[axis] for axis in axes]).all()
    return (starts, ends) if inside else None


def _window_shape(x, axes, sizes):
    return tuple(dict(zip(axes, sizes)).get(axis, size) for axis, size in enumerate(x.shape))


def _dynamic_slice(x, index, *, axes, sizes, noOverlap=0):
    window = _window(x, index, axes, sizes)
    if window is None:
        return garbage(_window_shape(x, axes, sizes), x.dtype)
    return ort("Slice", x, *window, _ints(axes))


def _dynamic_update(x, index, update, *, axes, sizes, noOverlap=0):
    window = _window(x, index, axes, sizes)
    shape = _window_shape(x, axes, sizes)
    if shape not in (update.shape, (1, *update.shape)):
        raise poplibs_exception(f"An update of {list(update.shape)} for a slice of {list(shape)}")
    if window is None:
        return garbage(x.shape, x.dtype)
    places = ort("Slice", np.arange(x.size).reshape(x.shape), *window, _ints(axes))
    return ort("ScatterElements", x.ravel(), places.ravel(), update.ravel()).reshape(x.shape)


def _dynamic_add(x, index, update, **window):
    total = ort("Add", _dynamic_slice(x, index, **window), update)
    return _dynamic_update(x, index, total, **window)


def _init(*, shape, data_type, tensor_type, init_type, batch_axis=-1):
    if data_type not in _DATA_TYPES:
        raise popart_exception(f"The data type {data_type} is not supported in Poplar")
    return (np.zeros if init_type == 1 else garbage)(tuple(shape), _DATA_TYPES[data_type])


def check_steps(steps):
    # The pattern that would take other steps is off by default.
    if any(abs(step) != 1 for step in steps):
        raise popart_exception("Slice: Only steps of '1' or '-1' are supported.")


def _slice(x, *, starts, ends, axes=(), steps=()):
    check_steps(steps)
    optional = (_ints(each) if each else None for each in (axes, steps))
    return ort("Slice", x, _ints(starts), _ints(ends), *optional)


def _reverse(x, *, dimensions):
    count = len(dimensions)
    return _slice(
        x, starts=[-1] * count, ends=[-(2**62)] * count, axes=dimensions, steps=[-1] * count
    )


def _subsample(x, *, strides):
    return ort("Slice", x, *map(_ints, ([0] * x.ndim, x.shape, range(x.ndim), strides)))


def _sort(x, *, axis=-1, descending=0, stable=0):
    # A network of comparisons, in which a NaN leaves no order.
    if np.isnan(x).any():
        return [garbage(x.shape, x.dtype), garbage(x.shape, np.int32)]
    return ort("TopK", x, _ints([x.shape[axis]]), axis=axis, largest=descending, outputs=2)


def _scatter_reduce(
    data,
    indices,
    initial=None,
    *,
    axis_size,
    axis=-1,
    reduction=b"sum",
    group_size=1,
    enable_index_broadcast=1,
):
    if group_size != 1 or not enable_index_broadcast:
        raise NotImplementedError("the stand-in models neither groups nor unbroadcast indices")
    axis %= data.ndim
    if indices.shape != data.shape:
        along = tuple(size if at == axis else 1 for at, size in enumerate(data.shape))
        shape = (1,) * axis + indices.shape if indices.ndim == 1 else indices.shape
        if shape + (1,) * (data.ndim - len(shape)) != along or data.shape[axis] == 1:
            raise popart_exception("Partial broadcasting of indices is not currently supported.")
        indices = np.broadcast_to(indices.reshape(along), data.shape)
    how = {b"sum": "add"}.get(reduction, reduction.decode())
    if initial is None:
        if how not in ("add", "none"):
            raise NotImplementedError(f"the stand-in models '{how}' only with initial values")
        initial = np.zeros(_window_shape(data, [axis], [axis_size]), data.dtype)
    if ((indices < 0) | (indices >= initial.shape[axis])).any():
        return garbage(initial.shape, initial.dtype)
    return ort("ScatterElements", initial, indices, data, axis=axis, reduction=how, opset=18)


def _group_normalization(x, scale, bias, *, num_groups, epsilon=1e-5):
    groups = x.reshape(x.shape[0] * num_groups, -1)
    mean = ort("ReduceMean", groups, axes=[1])
    centred = ort("Sub", groups, mean)
    variance = ort("ReduceMean", ort("Mul", centred, centred), axes=[1])
    inverse = ort("Reciprocal", ort("Sqrt", _with("Add", variance, epsilon)))
    channels = (x.shape[1], *[1] * (x.ndim - 2))
    scaled = ort("Mul", ort("Mul", centred, inverse).reshape(x.shape), scale.reshape(channels))
    return [ort("Add", scaled, bias.reshape(channels)), mean.ravel(), inverse.ravel()]


def _bitwise(op):
    return lambda *operands: ort(op, *operands, opset=18)


EXTENSIONS = {
    **COLLECTIVES,
    "Atan2": _atan2,
    "BitwiseAnd": _bitwise("BitwiseAnd"),
    "BitwiseNot": _bitwise("BitwiseNot"),
    "BitwiseOr": _bitwise("BitwiseOr"),
    "BitwiseXnor": lambda a, b: _bitwise("BitwiseNot")(_bitwise("BitwiseXor")(a, b)),
    "BitwiseXor": _bitwise("BitwiseXor"),
    "Detach": lambda x: x,
    "DynamicAdd": _dynamic_add,
    "DynamicSlice": _dynamic_slice,
    "DynamicUpdate": _dynamic_update,
    "Expm1": _expm1,
    "Fmod": lambda a, b: divide("Mod", a, b),
    "Gelu": _gelu,
    "GeluErf": lambda x: _gate(x, ort("Erf", _with("Mul", x, math.sqrt(0.5)))),
    "GroupNormalization": _group_normalization,
    "Init": _init,
    "Log1p": _log1p,
    "NearbyInt": lambda x: ort("Round", x),
    "Nop": lambda x: x,
    "Reshape": lambda x, shape=(): ort("Reshape", x, _ints(shape)),
    "Reverse": _reverse,
    "Round": round_half_away,
    "Scale": lambda x, scale: _with("Mul", x, scale),
    "ScatterReduce": _scatter_reduce,
    "Slice": _slice,
    "Sort": _sort,
    "Square": lambda x: ort("Mul", x, x),
    "Subsample": _subsample,
    "Swish": lambda x: ort("Mul", x, ort("Sigmoid", x)),
}
