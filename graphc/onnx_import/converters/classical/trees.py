"""Ensembles of decision trees, in ONNX's two encodings."""

from __future__ import annotations

import numpy as np

from graphc.onnx_import.converters.classical.forest import COMPARISONS, MEMBER, Forest, Votes
from graphc.onnx_import.converters.classical.scores import (
    TRANSFORMS,
    Classes,
    transform_of,
    transformed,
    two_columns,
)
from graphc.onnx_import.converters.classical.tables import as_rows, floats, integers
from graphc.onnx_import.converters.common import widened
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.terms import Term, parameter
from graphc.onnx_import.nodes import Converter, Node
from graphc.onnx_import.refusals import Malformed
from graphc_schema.types import Array, DType

_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
_LEAF = -1
_MODES = {name: number for number, name in enumerate(COMPARISONS)} | {"LEAF": _LEAF}


def _node_lists(node: Node, thresholds: Array, *names: str) -> list[Array]:
    """The named ones, and last whether NaN takes the true branch."""
    node.ignore("nodes_hitrates", "nodes_hitrates_as_tensor")
    lists = [integers(node, f"nodes_{name}") for name in names]
    flags = integers(node, "nodes_missing_value_tracks_true")
    lists.append(flags != 0 if flags.size else np.zeros(len(thresholds), bool))
    if any(len(own) != len(thresholds) for own in lists):
        raise Malformed("the lists that describe its nodes differ in length")
    return lists


class _Listed:
    """The older encoding, in which a node goes by the number of its tree and its own. The lists on
    the leaves have names that start with `prefix`."""

    def __init__(self, node: Node, x: Term, prefix: str) -> None:
        thresholds = floats(node, "nodes_values")
        names = "treeids", "nodeids", "featureids", "truenodeids", "falsenodeids"
        trees, ids, features, *branches, nan_is_true = _node_lists(node, thresholds, *names)
        named_modes = node.attr("nodes_modes", [])
        if len(named_modes) != len(ids) or not _MODES.keys() >= set(named_modes):
            raise Malformed(f"its `nodes_modes` are not one for each node, of {', '.join(_MODES)}")
        modes = np.array([_MODES[name] for name in named_modes], np.int64)
        inner = modes != _LEAF
        numbers = np.argsort(np.argsort(inner, kind="stable"))
        pairs = zip(trees.tolist(), ids.tolist(), strict=True)
        self._numbers = dict(zip(pairs, numbers.tolist(), strict=True))
        if len(self._numbers) != len(ids):
            raise Malformed("two of its nodes have the same numbers")
        self._forest = Forest(
            int((~inner).sum()),
            numbers[np.unique(trees, return_index=True)[1]],
            modes[inner],
            features[inner],
            thresholds[inner],
            np.stack([self._find(trees[inner], own[inner]) for own in branches]),
            nan_is_true[inner],
        )
        self._trees = trees[~inner]
        leaves = self._find(
            integers(node, f"{prefix}_treeids"), integers(node, f"{prefix}_nodeids")
        )
        targets, values = integers(node, f"{prefix}_ids"), floats(node, f"{prefix}_weights")
        if not len(leaves) == len(targets) == len(values):
            raise Malformed("the lists that describe its leaves differ in length")
        # Some exporters also list values for inner nodes, which count for nothing.
        counts = leaves < self._forest.leaves
        self._leaves, self.targets = leaves[counts], targets[counts]
        self.values = values[counts].astype(np.float64 if x.dtype is DType.F64 else values.dtype)
        self.base = floats(node, "base_values").astype(self.values.dtype)
        self.leaf = self._forest.descend(as_rows(x))

    def _find(self, trees: Array, ids: Array) -> Array:
        try:
            pairs = zip(trees.tolist(), ids.tolist(), strict=True)
            return np.array([self._numbers[pair] for pair in pairs], np.int64)
        except KeyError as error:
            raise Malformed("its tree {} has no node {}".format(*error.args[0])) from None

    def votes(self, count: int) -> Votes:
        return Votes(self._forest, count, self._leaves, self.targets, self.values)

    def scores(self, count: int, how: str = "SUM") -> Term:
        if self.base.size not in (0, 1, count):
            raise Malformed(f"it has {self.base.size} `base_values` for {count} scores")
        scores = self.votes(count).combined(self.leaf, how)
        return scores + parameter(self.base, "base_values") if self.base.size else scores

    def may_skip(self, count: int) -> bool:
        """Whether some target lacks a tree that votes for it in every leaf."""
        voted = np.zeros((len(self._trees), count), bool)
        voted[self._leaves, self.targets] = True
        skipped = np.zeros((len(self._forest.roots), count), bool)
        np.logical_or.at(skipped, np.unique(self._trees, return_inverse=True)[1], ~voted)
        return bool(skipped.all(axis=0).any())


def _regressor(node: Node, x: Term) -> Term:
    how = node.choice("aggregate_function", _AGGREGATES)
    scores = _Listed(node, x, "target").scores(node.attr("n_targets", 0), how)
    return transformed(scores, transform_of(node)).cast(DType.F32)


def _classifier(node: Node, x: Term) -> list[Term]:
    classes, transform, trees = Classes(node), transform_of(node), _Listed(node, x, "class")
    voted = np.unique(trees.targets)
    if len(classes) == 2 and len(voted) == 1:
        # One score decides. It is a probability if no leaf is negative, and else a margin.
        is_probability = bool((trees.values >= 0).all())
        raw = trees.scores(2 if voted[0] or trees.base.size == 2 else 1)
        best = raw[:, int(voted[0])] > (0.5 if is_probability else 0)
        if raw.dims[1] == 1:
            scores = two_columns(raw, transform, is_probability=is_probability)
        else:
            scores = transformed(raw, transform)
    else:
        ranked = raw = trees.scores(len(classes))
        if not trees.base.size and trees.may_skip(len(classes)):
            ranked = ops.where(trees.votes(len(classes)).reach(trees.leaf), raw, -np.inf)
        best, scores = ops.argmax(ranked, axis=1), transformed(raw, transform)
    return [classes.label(best), scores.cast(DType.F32)]


def _numbered(node: Node, name: str, choices: tuple[str, ...]) -> str:
    if (number := node.attr(name)) not in range(len(choices)):
        raise Malformed(f"its `{name}` is {number}, which is not from 0 to {len(choices) - 1}")
    return choices[int(number)]


def _ensemble(node: Node, x: Term) -> Term:
    """The newer encoding, in which inner nodes and leaves each go by their position."""
    rows = widened(as_rows(x))
    thresholds, values, members = (
        np.ravel(node.attr(name, [])).astype(rows.dtype.numpy)
        for name in ("nodes_splits", "leaf_weights", "membership_values")
    )
    names = "modes", "featureids", "truenodeids", "trueleafs", "falsenodeids", "falseleafs"
    modes, features, *branches, nan_is_true = _node_lists(node, thresholds, *names)

    def numbers(ids: Array, is_leaf: Array) -> Array:
        if ((ids < 0) | (ids >= np.where(is_leaf, len(values), len(modes)))).any():
            raise Malformed("it refers to a node or leaf that it does not have")
        return np.where(is_leaf, ids, ids + len(values))

    forest = Forest(
        len(values),
        numbers(integers(node, "tree_roots"), np.array(False)),
        modes,
        features,
        thresholds,
        np.stack([numbers(*branches[:2]), numbers(*branches[2:])]),
        nan_is_true,
    )
    if (tests := np.flatnonzero(modes == MEMBER)).size:
        parts = np.split(members, np.flatnonzero(np.isnan(members)) + 1)
        sets = [part[~np.isnan(part)] for part in parts if part.size]
        if len(sets) != len(tests):
            raise Malformed(f"it has {len(sets)} sets for {len(tests)} tests of membership")
        forest.test_membership(tests, sets)
    targets = integers(node, "leaf_targetids")
    if len(targets) != len(values):
        raise Malformed("the lists that describe its leaves differ in length")
    votes = Votes(forest, node.attr("n_targets", 0), np.arange(len(values)), targets, values)
    scores = votes.combined(
        forest.descend(rows), _numbered(node, "aggregate_function", _AGGREGATES)
    )
    return transformed(scores, _numbered(node, "post_transform", (*TRANSFORMS,))).cast(x.dtype)


CONVERTERS: dict[str, Converter] = {
    "ai.onnx.ml.TreeEnsemble": _ensemble,
    "ai.onnx.ml.TreeEnsembleClassifier": _classifier,
    "ai.onnx.ml.TreeEnsembleRegressor": _regressor,
}
