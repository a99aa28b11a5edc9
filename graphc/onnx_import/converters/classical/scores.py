"""What becomes of a model's raw scores: their transform, and the label of the best class."""

from __future__ import annotations

import json
import math
from collections.abc import Callable

from graphc.onnx_import.expr.demands import fits
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.terms import Term, constant
from graphc.onnx_import.nodes import Converter, Node
from graphc.onnx_import.refusals import Malformed
from graphc.onnx_import.stand_ins import standing_in
from graphc_schema.types import DType

_WINITZKI = 0.147
_AS_GOOD_AS_ZERO = 1e-7


def _softmax_zero(scores: Term) -> Term:
    """A score of 0 stays 0."""
    return ops.softmax(ops.where(ops.abs(scores) > _AS_GOOD_AS_ZERO, scores, -math.inf))


def _probit(scores: Term) -> Term:
    """With Winitzki's formula for the inverse of `erf`, which is what ONNX Runtime uses."""
    centred = 2 * scores - 1
    logarithm = ops.log((1 - centred) * (1 + centred))
    middle = logarithm / 2 + 2 / (math.pi * _WINITZKI)
    square = ops.sqrt(ops.square(middle) - logarithm / _WINITZKI) - middle
    return ops.copysign(ops.sqrt(2 * square), centred)


TRANSFORMS: dict[str, Callable[[Term], Term]] = {
    "NONE": lambda scores: scores,
    "SOFTMAX": ops.softmax,
    "LOGISTIC": ops.sigmoid,
    "SOFTMAX_ZERO": _softmax_zero,
    "PROBIT": _probit,
}
"""In the order of their numbers in `TreeEnsemble`."""


def transform_of(node: Node) -> str:
    return node.choice("post_transform", TRANSFORMS)


def transformed(scores: Term, transform: str) -> Term:
    """ONNX Runtime leaves a single column as it is, except under `PROBIT`."""
    return (
        scores if scores.dims[1] == 1 and transform != "PROBIT" else TRANSFORMS[transform](scores)
    )


def two_columns(score: Term, transform: str, *, is_probability: bool) -> Term:
    """For two classes with one score, which is the second's probability or else its margin."""
    if transform == "LOGISTIC":
        return ops.sigmoid(ops.concat([-score, score], axis=1))
    if transform == "PROBIT":
        return _probit(ops.concat([1 - score, score], axis=1))
    return ops.concat([1 - score if is_probability else -score, score], axis=1)


class Classes:
    def __init__(self, node: Node) -> None:
        numbers = node.attr("classlabels_ints") or node.attr("classlabels_int64s")
        self.labels: list[int] | list[str] = node.attr("classlabels_strings") or numbers
        if not self.labels:
            raise Malformed("it has no class labels")

    def __len__(self) -> int:
        return len(self.labels)

    def __str__(self) -> str:
        return json.dumps(self.labels, ensure_ascii=False)

    def label(self, index: Term) -> Term:
        index = index.cast(DType.I64)
        if isinstance(self.labels[0], str):
            return standing_in(index, "strings", f"is the class's position in {self}")
        is_own = self.labels == list(range(len(self)))
        return index if is_own else ops.take(constant(self.labels, DType.I64, "labels"), index)


def _zip_map(node: Node, scores: Term) -> Term:
    classes = Classes(node)
    if scores.rank not in (1, 2) or not fits(scores.dims[-1:], [len(classes)]):
        raise Malformed(f"{scores.info} does not have a column for each of {len(classes)} classes")
    rows = scores[None] if scores.rank == 1 else scores
    return standing_in(rows, "maps", f"has a column for each class, in the order {classes}")


CONVERTERS: dict[str, Converter] = {"ai.onnx.ml.ZipMap": _zip_map}
