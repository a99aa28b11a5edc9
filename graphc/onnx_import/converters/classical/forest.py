"""Decision trees as tables, and the loop that takes every example down every tree."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

import numpy as np

from graphc.onnx_import.converters.common import positions
from graphc.onnx_import.expr.blocks import Loop
from graphc.onnx_import.expr.demands import holds
from graphc.onnx_import.expr.operations import ops, updated
from graphc.onnx_import.expr.terms import Term, constant, parameter
from graphc.onnx_import.refusals import Malformed
from graphc_schema.types import Array, DType
from graphc_schema.types.arrays import info_of

COMPARISONS = {
    "BRANCH_LEQ": operator.le,
    "BRANCH_LT": operator.lt,
    "BRANCH_GTE": operator.ge,
    "BRANCH_GT": operator.gt,
    "BRANCH_EQ": operator.eq,
    "BRANCH_NEQ": operator.ne,
}
"""In the order of their numbers in `TreeEnsemble`."""
MEMBER = len(COMPARISONS)
_OUTCOMES = (-1, 0, 1, math.nan)
_HOLDS = np.array(
    [[test(x, 0) for x in _OUTCOMES] for test in [*COMPARISONS.values(), operator.eq]]
)


class Forest:
    """The nodes of all trees, leaves first. Each has a feature, a threshold, and four `children`:
    for a value that is less, equal, greater or NaN. So one step serves every kind of comparison.
    A leaf is its own child."""

    def __init__(
        self,
        leaves: int,
        roots: Array,
        modes: Array,
        features: Array,
        thresholds: Array,
        branches: Array,
        nan_is_true: Array,
    ) -> None:
        """Takes the inner nodes. `branches` has a row for the true ones and one for the false."""
        if not roots.size or (features < 0).any() or not np.isin(modes, range(MEMBER + 1)).all():
            raise Malformed("it has no trees, a negative feature or an unknown comparison")
        is_true = _HOLDS[modes]
        is_true[:, 0] = np.where(np.isnan(thresholds), is_true[:, -1], is_true[:, 0])
        is_true[:, -1] |= nan_is_true
        own = np.arange(leaves).repeat(len(_OUTCOMES)).reshape(leaves, len(_OUTCOMES))
        self.leaves, self.roots = leaves, roots
        self._children = np.concatenate([own, np.where(is_true, *branches[..., None])])
        self._features, self._thresholds = (np.pad(x, (leaves, 0)) for x in (features, thresholds))

    def test_membership(self, nodes: Array, sets: Sequence[Array]) -> None:
        """Makes each of these inner nodes the root of a binary search through its set."""
        children, features = self._children.tolist(), self._features.tolist()
        thresholds = self._thresholds.tolist()

        def search(node: int, members: Array) -> int:
            outside, inside, _, missing = children[node]
            if not members.size:
                return int(outside)
            middle = len(members) // 2
            less, greater = search(node, members[:middle]), search(node, members[middle + 1 :])
            children.append([less, inside, greater, missing])
            features.append(features[node])
            thresholds.append(members[middle])
            return len(children) - 1

        for node, members in zip((nodes + self.leaves).tolist(), sets, strict=True):
            children[node] = [search(node, np.unique(members))] * 3 + children[node][3:]
        self._children, self._features = np.array(children), np.array(features)
        self._thresholds = np.array(thresholds, self._thresholds.dtype)

    def _depth(self) -> int:
        level, depth = self.roots, 0
        while (level := level[level >= self.leaves]).size:
            level, depth = np.unique(self._children[level]), depth + 1
            if depth > len(self._children):
                raise Malformed("one of its trees has a cycle")
        return depth

    def descend(self, x: Term) -> Term:
        """The leaf that each row of `x` reaches in each tree."""
        is_wide = DType.F64 in (x.dtype, info_of(self._thresholds).dtype)
        x = x.cast(DType.F64 if is_wide else DType.F32)
        roots = constant(self.roots, DType.I32, "tree_roots")
        start = ops.broadcast_to(roots, [x.dims[0], len(self.roots)])
        if not (depth := self._depth()):
            return start
        if not holds(x.dims[1] > (last := int(self._features.max()))):
            raise ValueError(f"it reads feature {last} of {x.info}")
        loop = Loop([("node", start)], times=constant(depth, DType.I64))
        [node] = loop.carries
        feature = ops.take(constant(self._features, DType.I32, "tree_features"), node)
        value = ops.take_along_axis(x, feature, axis=1)
        threshold = ops.take(constant(self._thresholds, x.dtype, "tree_thresholds"), node)
        order = (value >= threshold).cast(DType.I32) + (value > threshold).cast(DType.I32)
        outcome = ops.where(ops.isnan(value), len(_OUTCOMES) - 1, order)
        value.expr.hint, threshold.expr.hint, order.expr.hint = "value", "threshold", "order"
        children = constant(self._children.ravel(), DType.I32, "tree_children")
        [leaf] = loop.close([ops.take(children, node * len(_OUTCOMES) + outcome)])
        return leaf


class Votes:
    """What the leaves give: vote `i` is `values[i]`, from `leaves[i]` for `targets[i]`."""

    def __init__(
        self, forest: Forest, count: int, leaves: Array, targets: Array, values: Array
    ) -> None:
        if count < 1 or ((targets < 0) | (targets >= count)).any():
            raise Malformed(f"a leaf's target is not one of its {count}")
        self._shape = forest.leaves, count
        self._leaves, self._targets, self._values = leaves, targets, values

    def _table(self, combine: np.ufunc, start: float) -> Array:
        table = np.full(self._shape, start, self._values.dtype)
        combine.at(table, (self._leaves, self._targets), self._values)
        return table

    def reach(self, leaf: Term) -> Term:
        """Whether any tree votes for each target."""
        table = np.zeros(self._shape, bool)
        table[self._leaves, self._targets] = True
        return ops.any(ops.take(constant(table, hint="leaf_votes"), leaf), axis=1)

    def combined(self, leaf: Term, how: str) -> Term:
        """A column for each target, which is 0 if no tree votes for it."""
        if how in ("SUM", "AVERAGE"):
            return self._sum(leaf) if how == "SUM" else self._sum(leaf) / leaf.dims[1]
        table = (
            self._table(np.minimum, np.inf) if how == "MIN" else self._table(np.maximum, -np.inf)
        )
        values = ops.take(constant(table, hint="leaf_values"), leaf)
        return ops.where(
            self.reach(leaf), (ops.min if how == "MIN" else ops.max)(values, axis=1), 0
        )

    def _sum(self, leaf: Term) -> Term:
        leaves, count = self._shape
        if count == 1 or not np.array_equal(np.sort(self._leaves), np.arange(leaves)):
            return ops.sum(ops.take(parameter(self._table(np.add, 0), "leaf_values"), leaf), axis=1)
        # Boosting grows trees for each class, whose full table would be nearly all zeros.
        order = np.argsort(self._leaves)
        values = ops.take(parameter(self._values[order], "leaf_values"), leaf)
        targets = ops.take(constant(self._targets[order], DType.I32, "leaf_targets"), leaf)
        empty = ops.zeros([leaf.dims[0], count], values.dtype)
        return updated(empty, (positions(leaf.dims[0], 0, 2), targets), values, add=True)
