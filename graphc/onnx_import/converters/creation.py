"""Constants, ranges and shapes."""

from __future__ import annotations

import numpy as np

from graphc.onnx_import.converters.common import ceil_div, scalar, widened
from graphc.onnx_import.expr.demands import one_of
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.run_values import counted, integers, lengths, natural_part
from graphc.onnx_import.expr.terms import Term, constant, sized
from graphc.onnx_import.nodes import Converter, Node, dtype_for
from graphc.onnx_import.refusals import Unsupported
from graphc_schema.types import DType, Size, product
from graphc_schema.types.sizes import maximum

_CONSTANT_FORMS = {
    "value": None,
    "sparse_value": None,
    "value_float": DType.F32,
    "value_floats": DType.F32,
    "value_int": DType.I64,
    "value_ints": DType.I64,
}


def _constant(node: Node) -> Term:
    for form, dtype in _CONSTANT_FORMS.items():
        if (value := node.attr(form)) is not None:
            array = np.asarray(value, dtype and dtype.numpy)
            return constant(array, hint=node.output_names[0])
    raise Unsupported("it holds strings, which a spec does not have")


def _constant_of_shape(node: Node, shape: Term) -> Term:
    value = node.attr("value", np.zeros(1, np.float32)).reshape(())
    fill, sizes = constant(value), lengths(shape, "shape")
    if value.tobytes() in (bytes(value.nbytes), np.ones_like(value).tobytes()):
        return (ops.ones if value else ops.zeros)(sizes, fill.dtype)
    return ops.full(sizes, fill)


def _range(node: Node, *bounds: Term) -> Term:
    node.ignore("stash_type")
    start, stop, step = map(scalar, bounds)
    if start.dtype.is_integer:
        first, last, stride = (integers(bound, "length")[0] for bound in (start, stop, step))
        if isinstance(first, Term) or isinstance(last, Term) or isinstance(stride, Term):
            return counted(first, last, stride).cast(start.dtype)
        if isinstance(stride, Size):
            sign = 1 if one_of(stride > 0, stride < 0) == 0 else -1
            counter = ops.arange(maximum(ceil_div((last - first) * sign, stride * sign), 0))
            return (counter * stride + first).cast(start.dtype)
        counted_from_zero = [last] if (first, stride) == (0, 1) else [first, last, stride]
        return ops.arange(*counted_from_zero).cast(start.dtype)
    wide = [widened(bound) for bound in (start, stop, step)]
    [length] = integers(ops.ceil((wide[1] - wide[0]) / wide[2]).cast(DType.I64), "length")
    counter = ops.arange(natural_part(length)).cast(wide[0].dtype)
    return (counter * wide[2] + wide[0]).cast(start.dtype)


def _eye_like(node: Node, x: Term) -> Term:
    dtype = dtype_for(node.attr("dtype")) if node.attr("dtype") else x.dtype
    rows, columns = x.dims
    return ops.eye(rows, columns, k=node.attr("k"), dtype=dtype)


CONVERTERS: dict[str, Converter] = {
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Range": _range,
    "EyeLike": _eye_like,
    "Shape": lambda node, x: sized(list(x.dims[node.attr("start") : node.attr("end")])),
    "Size": lambda node, x: sized(product(x.dims)),
}
