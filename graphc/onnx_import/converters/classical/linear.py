"""Linear classifiers and regressors."""

from __future__ import annotations

from graphc.onnx_import.converters.classical.scores import (
    Classes,
    transform_of,
    transformed,
    two_columns,
)
from graphc.onnx_import.converters.classical.tables import floats, real_rows, shaped
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.terms import Term, parameter
from graphc.onnx_import.nodes import Converter, Node
from graphc.onnx_import.refusals import Malformed


def _scores(node: Node, x: Term, count: int) -> Term:
    coefficients = parameter(shaped(node, "coefficients", count, -1), "coefficients")
    scores = real_rows(x) @ ops.transpose(coefficients)
    if not floats(node, "intercepts").size:
        return scores
    return scores + parameter(shaped(node, "intercepts", count), "intercepts")


def _classifier(node: Node, x: Term) -> list[Term]:
    node.ignore("multi_class")  # It says how the model was fitted.
    classes, transform = Classes(node), transform_of(node)
    count = floats(node, "intercepts").size or len(classes)
    scores = _scores(node, x, count)
    if (count, len(classes)) == (1, 2):
        both = two_columns(scores, transform, is_probability=True)
        return [classes.label(scores[:, 0] > 0), both]
    if count != len(classes):
        raise Malformed(f"it has {count} intercepts for {len(classes)} classes")
    return [classes.label(ops.argmax(scores, axis=1)), transformed(scores, transform)]


def _regressor(node: Node, x: Term) -> Term:
    return transformed(_scores(node, x, node.attr("targets")), transform_of(node))


CONVERTERS: dict[str, Converter] = {
    "ai.onnx.ml.LinearClassifier": _classifier,
    "ai.onnx.ml.LinearRegressor": _regressor,
}
