"""Computes a node by its PopART meaning, and the standard operators where that is not ONNX's.

ONNX Runtime has few kernels for the narrow types, so operands are widened and results narrowed.
"""

import functools

import numpy as np
from onnx import TensorProto, helper

from .errors import popart_exception, poplibs_exception
from .extensions import EXTENSIONS, check_steps, divide, round_half_away
from .graph import garbage
from .ort import ort
from .registry import GRAPHCORE

_FLOAT_ONLY = """Acos Acosh Asin Asinh Atan Atan2 Atanh AveragePool BatchNormalization Ceil
    Conv ConvTranspose Cos Cosh Elu Erf Exp Expm1 Floor Gelu GeluErf Gemm GlobalAveragePool
    GlobalMaxPool GroupNormalization HardSigmoid InstanceNormalization IsInf IsNaN LeakyRelu Log
    Log1p LogSoftmax MatMul MaxPool NearbyInt Reciprocal Relu Round Selu Sigmoid Sin Sinh Softmax
    Softplus Softsign Swish Tan Tanh""".split()
# The dtypes that PopLibs has kernels for, as kind and size. 64-bit integers count as 32-bit ones.
_KERNELS = {
    op: dtypes.split()
    for ops, dtypes in {
        "Add Sub Mul Div Mod Fmod Max Min ReduceMax ReduceMin": "f2 f4 i4 u4",
        "ScatterReduce Sort TopK": "f2 f4 i4 u4",
        "Abs Neg Pow Sign CumSum ReduceProd ReduceSum": "f2 f4 i4",
        "Greater Less Where": "f2 f4 i4 u4 b1",
        "Equal": "f2 f4 i2 i4 u2 u4 b1",
        "BitwiseAnd BitwiseNot BitwiseOr BitwiseXnor BitwiseXor": "i2 i4 u2 u4",
        "And Not Or": "b1",
        "DynamicSlice DynamicUpdate Gather ScatterElements": "f2 f4 i1 i4 u1 u4 b1",
    }.items()
    for op in ops.split()
}
# A double holds any 32-bit integer, and has kernels for these.
_THROUGH_DOUBLE = """Abs ArgMax ArgMin Clip Greater Less Max Min Pow ReduceMax ReduceMin Sign Sort
    Sum TopK""".split()
_LOGICAL = ("And", "Or", "Not")
_GIVES_BOOL = ("Equal", "Greater", "IsInf", "IsNaN", "Less")
_TYPED_BY = {"Where": 1, "OneHot": 2}
_NOT_MODELLED = """Dropout GRU LSTM RNN RandomNormal RandomNormalLike RandomUniform
    RandomUniformLike Scan Scatter Upsample""".split()


def numpy_dtype(code):
    # PopART would load these and fail when lowering; numpy cannot hold them that long.
    if code == TensorProto.STRING or not 0 < code < TensorProto.COMPLEX64:
        name = TensorProto.DataType.Name(code)
        raise popart_exception(f"The data type {name} is not supported in Poplar")
    return np.dtype(helper.tensor_dtype_to_np_dtype(code))


def compute(step, values):
    operands = [step.fixed.get(at, values.get(name)) for at, name in enumerate(step.inputs)]
    attributes = {
        key: value
        for key, value in step.attributes.items()
        if key[:2] != "__" or key.startswith("__collective")
    }
    domain, _, kind = step.op.rpartition(".")
    if step.op in _NOT_MODELLED or (domain == GRAPHCORE and kind not in EXTENSIONS):
        raise NotImplementedError(f"the stand-in does not model {step.op}")
    if kind == "Cast":
        numpy_dtype(attributes["to"])
        return [ort("Cast", *operands, **attributes)]
    if kind == "Init":
        return [EXTENSIONS[kind](**attributes)]
    dtype = operands[_TYPED_BY.get(kind, 0)].dtype
    _check_kinds(kind, dtype, operands)
    wide = [
        each if each is None or at in step.fixed else _widen(kind, at, each)
        for at, each in enumerate(operands)
    ]
    special = (EXTENSIONS if domain else _DEPARTURES).get(kind)
    if special:
        results = special(*wide, **attributes)
    else:
        results = ort(kind, *wide, outputs=len(step.outputs), **attributes)
    results = results if isinstance(results, list) else [results]
    return [_narrow(each, _result_dtype(kind, at, dtype)) for at, each in enumerate(results)]


def _check_kinds(kind, dtype, operands):
    held = f"{dtype.kind}{min(dtype.itemsize, 4)}"
    if held not in _KERNELS.get(kind, [held]) or (kind in _FLOAT_ONLY and dtype.kind != "f"):
        raise poplibs_exception(f"{kind} does not take {dtype}")
    if kind == "Where" and operands[0].dtype != bool:
        raise poplibs_exception(f"Where does not take {operands[0].dtype} as its condition")
    if kind == "Gather" and (operands[1].dtype.kind not in "iu" or operands[1].itemsize < 4):
        raise poplibs_exception(f"Indices of {operands[1].dtype} cannot be read as unsigned int")


def _widen(kind, position, array):
    if kind in _LOGICAL or (kind, position) == ("Where", 0):
        return array
    if array.dtype.kind == "f":
        return array.astype(np.float32) if array.dtype == np.float16 else array
    return array.astype(np.float64 if kind in _THROUGH_DOUBLE else np.int64)


def _result_dtype(kind, position, operand):
    if kind in ("ArgMax", "ArgMin") or (kind in ("TopK", "Sort") and position == 1):
        return np.dtype(np.int32)
    return np.dtype(bool) if kind in _GIVES_BOOL else operand


def _narrow(array, dtype):
    array = np.asarray(array)
    with np.errstate(all="ignore"):
        if array.dtype.kind == "f" and dtype.kind in "iu":
            array = array.astype(np.int64)
        return array.astype(dtype, copy=False)


def _gather(data, indices, axis=0):
    """Indices are read as unsigned and never checked, so a negative one does not count back."""
    if not -data.ndim <= axis < data.ndim:
        raise popart_exception(f"Gather: axis {axis} is outside the acceptable range")
    # The remainder is taken of an unsigned number, so a negative axis may land on another.
    axis = axis % 2**64 % data.ndim
    size = data.shape[axis]
    beyond = garbage((*data.shape[:axis], 1, *data.shape[axis + 1 :]), data.dtype)
    valid = (indices >= 0) & (indices < size)
    if not valid.all():
        data = ort("Concat", data, beyond, axis=axis)
    return ort("Gather", data, np.where(valid, indices, size), axis=axis)


def _scatter(data, indices, updates, axis=0):
    if ((indices < 0) | (indices >= data.shape[axis])).any():
        return garbage(data.shape, data.dtype)
    return ort("ScatterElements", data, indices, updates, axis=axis)


def _clip(x, *bounds):
    return ort("Clip", x, *(b if b is None else b.astype(x.dtype) for b in bounds), opset=13)


def _pad(x, pads, value=None, **attributes):
    return ort("Pad", x, pads, value if value is None else value.astype(x.dtype), **attributes)


def _one_hot(indices, depth, values, axis=-1):
    bits = ort("OneHot", np.where(indices < 0, depth, indices), np.int64(depth), [0, 1], axis=axis)
    return ort("Gather", values, bits)


def _slice(x, *bounds):
    check_steps(bounds[3] if len(bounds) > 3 else ())
    return ort("Slice", x, *(b if b is None else b.astype(np.int64) for b in bounds))


def _mod(a, b, fmod=0):
    remainder = divide("Mod", a, b)
    return remainder if fmod else divide("Mod", ort("Add", remainder, b), b)


def _in_double(op):
    """For where the float kernel of an older ONNX Runtime is rough, or wrong at the extremes."""
    return lambda x: ort(op, x.astype(np.float64))


def _sigmoid(x):
    return ort("Reciprocal", ort("Add", _in_double("Exp")(-x), np.float64(1)))


def _softplus(x):
    """Not by way of log1p, so that 1 swallows a small exponential."""
    return np.fmax(x, 0) + ort("Log", 1 + ort("Exp", -np.abs(x)))


def _atan(x):
    """The sine rounds to 1 long before the angle is a right one, and then the square overflows."""
    sine = ort("Div", x, _in_double("Sqrt")(1 + ort("Mul", x, x)).astype(x.dtype))
    return ort("Asin", sine)


def _reduce_from(start, pick):
    """PopLibs' kernels in C++ start at the last finite number, and not at an infinity."""
    return lambda x, axes=None, keepdims=1: pick.reduce(
        x, axes and tuple(axes), keepdims=bool(keepdims), initial=start
    )


def _max_pool(x, **attributes):
    """It starts at minus infinity, where ONNX Runtime may start at the least finite number."""
    has_more = ort("MaxPool", (x != -np.inf).astype(x.dtype), **attributes) > 0
    return np.where(has_more, ort("MaxPool", x, **attributes), -np.inf)


_DEPARTURES = {
    "Atan": _atan,
    "Clip": _clip,
    "Div": lambda a, b: divide("Div", a, b),
    "Erf": lambda x: np.where(np.isnan(x), x, ort("Erf", x)),
    "Expand": lambda x, shape: ort("Expand", x, shape.astype(np.int64)),
    "Gather": _gather,
    "Max": lambda *operands: functools.reduce(np.fmax, operands),
    "MaxPool": _max_pool,
    "Min": lambda *operands: functools.reduce(np.fmin, operands),
    "Mod": _mod,
    "OneHot": _one_hot,
    "Pad": _pad,
    "Pow": lambda a, b: ort("Pow", a, b, opset=13),
    "ReduceMax": _reduce_from(np.finfo(np.float32).min, np.fmax),
    "ReduceMin": _reduce_from(np.finfo(np.float32).max, np.fmin),
    "Relu": lambda x: np.where(x > 0, x, 0),
    "Round": round_half_away,
    "ScatterElements": _scatter,
    "Sigmoid": _sigmoid,
    "Sign": lambda x: (x > 0).astype(x.dtype) - (x < 0),
    "Slice": _slice,
    "Softplus": _softplus,
    "Sqrt": _in_double("Sqrt"),
    "Tanh": _in_double("Tanh"),
}
