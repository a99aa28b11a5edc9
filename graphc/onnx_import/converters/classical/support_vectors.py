"""Support vector machines, in the layout of LIBSVM."""

from __future__ import annotations

import numpy as np

from graphc.onnx_import.converters.classical.scores import (
    Classes,
    transform_of,
    transformed,
    two_columns,
)
from graphc.onnx_import.converters.classical.tables import floats, integers, real_rows, shaped
from graphc.onnx_import.expr.blocks import Loop
from graphc.onnx_import.expr.operations import ops, updated
from graphc.onnx_import.expr.terms import Term, constant, parameter
from graphc.onnx_import.nodes import Converter, Node
from graphc.onnx_import.refusals import Malformed
from graphc_schema.types import DType

_LEAST_PROBABILITY = 1e-7
_MOST_SWEEPS = 100
_TOLERANCE = 0.005


def _kernel(node: Node, x: Term, count: int) -> Term:
    """Of each row with each of `count` support vectors."""
    kind = node.choice("kernel_type", ("LINEAR", "POLY", "RBF", "SIGMOID"))
    gamma, offset, degree = node.attr("kernel_params") or (0, 0, 0)
    vectors = constant(shaped(node, "support_vectors", count, -1), hint="support_vectors")
    if kind == "RBF":
        # A product is far cheaper than all differences, but its terms cancel, hence f64.
        rows, others = x.cast(DType.F64), vectors.cast(DType.F64)
        squares = ops.vecdot(rows, rows)[:, None] + ops.vecdot(others, others)
        distances = squares - 2 * ops.einsum("bf,vf->bv", rows, others)
        return ops.exp(distances.cast(DType.F32) * -gamma)
    products = ops.einsum("bf,vf->bv", x, vectors)
    if kind == "LINEAR":
        return products
    shifted = products * gamma + offset
    return shifted**degree if kind == "POLY" else ops.tanh(shifted)


def _weighted(node: Node, features: Term, count: int) -> Term:
    """`count` scores that share one intercept."""
    coefficients = parameter(shaped(node, "coefficients", count, -1), "coefficients")
    return features @ ops.transpose(coefficients) + parameter(shaped(node, "rho", -1)[:1], "rho")


def _without_vectors(node: Node, x: Term) -> Term:
    node.ignore("kernel_type", "kernel_params", "support_vectors", "prob_a", "prob_b")
    return real_rows(x)


def _regressor(node: Node, x: Term) -> Term:
    node.ignore("post_transform")  # As ONNX Runtime does.
    count = node.attr("n_supports")
    features = _kernel(node, real_rows(x), count) if count else _without_vectors(node, x)
    score = _weighted(node, features, 1)
    return ops.where(score > 0, constant(1, DType.F32), -1) if node.attr("one_class") else score


def _classifier(node: Node, x: Term) -> list[Term]:
    classes, transform = Classes(node), transform_of(node)
    if not integers(node, "vectors_per_class").any():
        scores = _weighted(node, _without_vectors(node, x), len(classes))
        return [classes.label(ops.argmax(scores, axis=1)), transformed(scores, transform)]
    margins = _margins(node, real_rows(x), len(classes))
    wins = _by_pair((margins > 0).cast(DType.F32), len(classes))
    label = classes.label(ops.argmax(ops.sum(wins, axis=2), axis=1))
    if floats(node, "prob_a").size + floats(node, "prob_b").size:
        slope, shift = (
            constant(shaped(node, name, len(classes) * (len(classes) - 1) // 2), hint=name)
            for name in ("prob_a", "prob_b")
        )
        chances = ops.sigmoid(-(margins * slope + shift))
        chances = ops.clip(chances, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        return [label, transformed(_coupled(_by_pair(chances, len(classes))), transform)]
    if len(classes) > 2:
        return [label, transformed(margins, transform)]
    return [label, two_columns(margins, transform, is_probability=transform != "NONE")]


def _pairs(classes: int) -> list[Term]:
    first, second = np.triu_indices(classes, 1)
    return [constant(first, DType.I64, "first_class"), constant(second, DType.I64, "second_class")]


def _margins(node: Node, x: Term, classes: int) -> Term:
    """A column for each pair of classes, positive for the first. A support vector has a
    coefficient against each class but its own."""
    counts = integers(node, "vectors_per_class")
    if len(counts) != classes or classes < 2 or counts.min() < 0:
        raise Malformed(f"its `vectors_per_class` are not the counts for {classes} classes")
    total, (first, second) = int(counts.sum()), _pairs(classes)
    coefficients = parameter(shaped(node, "coefficients", classes - 1, total), "coefficients")
    members = constant(np.repeat(np.eye(classes), counts, axis=1), DType.F32, "class_members")
    sums = ops.einsum("rv,cv,bv->brc", coefficients, members, _kernel(node, x, total))
    rho = parameter(shaped(node, "rho", classes * (classes - 1) // 2), "rho")
    return sums[:, second - 1, first] + sums[:, first, second] + rho


def _by_pair(shares: Term, classes: int) -> Term:
    """Element `[b, i, j]` is the share of class `i` against `j`, and 0 against itself."""
    first, second = _pairs(classes)
    empty = ops.zeros([shares.dims[0], classes, classes])
    upper = updated(empty, (slice(None), first, second), shares)
    return updated(upper, (slice(None), second, first), 1 - shares)


def _coupled(chances: Term) -> Term:
    """Class probabilities from those of pairs, by the second method of Wu, Lin and Weng: minimise
    `p @ q @ p`, a class at a time. LIBSVM stops early, so to agree with it each row does too."""
    batch, classes, _ = chances.dims
    against = ops.matrix_transpose(chances)
    q = ops.eye(classes) * ops.sum(ops.square(against), axis=2, keepdims=True) - chances * against
    uniform = ops.ones([batch, classes]) / classes
    sweeps = Loop([("estimate", uniform)], times=constant(_MOST_SWEEPS, DType.I64))
    [start] = sweeps.carries
    slopes = ops.vecdot(q, start[:, None])
    errors = ops.abs(slopes - ops.vecdot(start, slopes)[:, None])
    goes_on = ops.max(errors, axis=1, keepdims=True) * classes >= _TOLERANCE

    steps = Loop([("p", start), ("qp", slopes)], [("unit", ops.eye(classes))])
    (p, qp), i = steps.carries, steps.index
    step = ((ops.vecdot(p, qp) - qp[:, i]) / q[:, i, i])[:, None]
    scale = step + 1
    improved, _ = steps.close([(p + step * steps.rows[0]) / scale, (qp + step * q[:, i]) / scale])

    is_done = ops.logical_not(ops.any(goes_on))
    return sweeps.close([ops.where(goes_on, improved, start)], until=is_done)[0]


CONVERTERS: dict[str, Converter] = {
    "ai.onnx.ml.SVMClassifier": _classifier,
    "ai.onnx.ml.SVMRegressor": _regressor,
}
