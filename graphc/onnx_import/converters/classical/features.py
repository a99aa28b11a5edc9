"""The steps that prepare a model's features."""

from __future__ import annotations

import math

import numpy as np

from graphc.onnx_import.converters.classical.tables import (
    floats,
    integers,
    looked_up,
    refuse_strings,
    shaped,
)
from graphc.onnx_import.converters.common import reshaped
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.terms import Term, constant
from graphc.onnx_import.nodes import Converter, Node
from graphc.onnx_import.refusals import Malformed
from graphc_schema.types import Array, DType, product
from graphc_schema.types.arrays import info_of
from graphc_schema.types.sizes import maximum


def _scaler(node: Node, x: Term) -> Term:
    real = x if x.dtype is DType.F64 else x.cast(DType.F32)
    offset, scale = (
        constant(shaped(node, name, -1), real.dtype, f"scaler_{name}")
        for name in ("offset", "scale")
    )
    return ((real - offset) * scale).cast(DType.F32)


def _normalizer(node: Node, x: Term) -> Term:
    """`MAX` is the greatest element, and not the greatest magnitude."""
    real, norm = x.cast(DType.F32), node.choice("norm", ("MAX", "L1", "L2"))
    if norm == "MAX":
        size = ops.max(real, axis=-1, keepdims=True)
    elif norm == "L1":
        size = ops.sum(ops.abs(real), axis=-1, keepdims=True)
    else:
        size = ops.sqrt(ops.sum(ops.square(real), axis=-1, keepdims=True))
    return real / ops.where(ops.equal(size, 0), 1, size)


def _binarizer(node: Node, x: Term) -> Term:
    real = x if x.dtype.is_float else x.cast(DType.F64)
    return ops.greater(real, node.attr("threshold")).cast(x.dtype)


def _imputer(node: Node, x: Term) -> Term:
    kind = "float" if x.dtype.is_float else "int64"
    node.ignore("replaced_value_float", "replaced_value_int64")
    missing, values = node.attr(f"replaced_value_{kind}"), node.attr(f"imputed_value_{kind}s")
    if not values:
        raise Malformed(f"it has no `imputed_value_{kind}s` for {x.info}")
    is_missing = ops.isnan(x) if math.isnan(missing) else ops.equal(x, missing)
    return ops.where(is_missing, constant(values, x.dtype, "imputed_values"), x)


def _array_feature_extractor(node: Node, x: Term, indices: Term) -> Term:
    picked = ops.take(x, reshaped(indices, [product(indices.dims)]), axis=-1)
    return picked[None] if x.rank == 1 else picked


def _feature_vectorizer(node: Node, *inputs: Term) -> Term:
    widths, parts = integers(node, "inputdimensions").tolist(), []
    if len(widths) != len(inputs):
        raise Malformed(f"it has {len(widths)} `inputdimensions` for {len(inputs)} inputs")
    for x, width in zip(inputs, widths, strict=True):
        rows = x[None] if x.rank == 1 else reshaped(x, [x.dims[0], product(x.dims[1:])])
        if rows.dims[1] != width:
            rows = ops.pad(rows, [[0, 0], [0, maximum(width - rows.dims[1], 0)]])[:, :width]
        parts.append(rows.cast(DType.F32))
    return ops.concat(parts, axis=1) if len(parts) > 1 else parts[0]


def _one_hot_encoder(node: Node, x: Term) -> Term:
    refuse_strings(node, "cats_strings")
    categories = constant(integers(node, "cats_int64s"), hint="categories")
    matches = ops.equal(x.cast(DType.I64)[..., None], categories)
    if not node.attr("zeros"):
        node.require(ops.all(ops.any(matches, axis=-1)))
    return matches.cast(DType.F32)


def _column(node: Node, name: str) -> Array:
    """A label encoder's keys or values, in whichever form it has them."""
    if (tensor := node.attr(f"{name}_tensor")) is not None:
        return np.ravel(tensor)
    real = floats(node, f"{name}_floats")
    return real if real.size else integers(node, f"{name}_int64s")


def _label_encoder(node: Node, x: Term) -> Term:
    refuse_strings(node, "classes_strings", "keys_strings", "values_strings")
    node.ignore("default_float", "default_int64", "default_string")
    keys, values = _column(node, "keys"), _column(node, "values")
    if info_of(keys).dtype is not x.dtype:
        raise Malformed(f"its keys are {info_of(keys)}, and its input is {x.info}")
    plain = node.attr("default_float" if info_of(values).dtype.is_float else "default_int64")
    return looked_up(x, keys, values, np.ravel(node.attr("default_tensor", plain))[0], "encoder")


CONVERTERS: dict[str, Converter] = {
    "ai.onnx.ml.ArrayFeatureExtractor": _array_feature_extractor,
    "ai.onnx.ml.Binarizer": _binarizer,
    "ai.onnx.ml.FeatureVectorizer": _feature_vectorizer,
    "ai.onnx.ml.Imputer": _imputer,
    "ai.onnx.ml.LabelEncoder": _label_encoder,
    "ai.onnx.ml.Normalizer": _normalizer,
    "ai.onnx.ml.OneHotEncoder": _one_hot_encoder,
    "ai.onnx.ml.Scaler": _scaler,
}
