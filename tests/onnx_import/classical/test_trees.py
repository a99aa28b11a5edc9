import numpy as np
import pytest
from scipy import special

import graphc
from tests.onnx_import.classical.models import ml_model, tensor
from tests.onnx_import.models import assert_matches_runtime, run_on_onnxruntime, run_on_reference

MODES = [f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]


def feeds(dtype="float32"):
    """Few values, so that many meet a threshold."""
    random, values = np.random.default_rng(1), [-1, 0, 1, 2, 3]
    values += [np.nan, np.inf] * (np.dtype(dtype).kind == "f")
    return [{"x": random.choice(values, (batch, 4)).astype(dtype)} for batch in (1, 200)]


def listed_trees(prefix, targets_of, low=-1.0, trees=5, depth=4):
    """Random trees in the older encoding. `targets_of(tree, random)` are those of one leaf."""
    random, nodes, votes = np.random.default_rng(0), [], []

    def grow(tree, number, left):
        if not left or (number and random.random() < 0.2):
            nodes.append((tree, number, "LEAF", 0, 0.0, 0, 0, 0))
            weights = ((at, random.uniform(low, 1) / trees) for at in targets_of(tree, random))
            votes.extend((tree, number, int(at), weight) for at, weight in weights)
            return
        feature, threshold, nan = (int(random.integers(n)) for n in (4, 3, 2))
        children = 2 * number + 1, 2 * number + 2
        mode = str(random.choice(MODES))
        nodes.append((tree, number, mode, feature, float(threshold), *children, nan))
        for child in children:
            grow(tree, child, left - 1)

    for tree in range(trees):
        grow(tree, 0, depth if tree else 0)
    names = "treeids nodeids modes featureids values truenodeids falsenodeids"
    names = [f"nodes_{name}" for name in [*names.split(), "missing_value_tracks_true"]]
    names += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    return dict(zip(names, [*zip(*nodes, strict=True), *zip(*votes, strict=True)], strict=True))


LAYOUTS = {
    "all": lambda tree, random: range(3),
    "by_tree": lambda tree, random: [tree % 3],
    "some": lambda tree, random: random.permutation(3)[: 1 + random.integers(2)] if tree else [0],
}


@pytest.mark.parametrize(
    ("how", "layout"), [("SUM", "all"), ("AVERAGE", "by_tree"), ("MIN", "some"), ("MAX", "by_tree")]
)
def test_regressor(how, layout):
    trees = listed_trees("target", LAYOUTS[layout], trees=3)
    # ONNX Runtime leaves out the base value of a target that got no vote.
    base = None if layout == "some" else [1.0, 2.0, 3.0]
    options = {"n_targets": 3, "aggregate_function": how, "base_values": base}
    assert_matches_runtime(ml_model("TreeEnsembleRegressor", **trees, **options), *feeds())


@pytest.mark.parametrize(
    ("transform", "targets"), [("LOGISTIC", 1), ("LOGISTIC", 2), ("PROBIT", 1)]
)
def test_transform_of_a_regressor(transform, targets):
    trees = listed_trees("target", lambda tree, random: range(targets), low=0)
    model = ml_model("TreeEnsembleRegressor", **trees, n_targets=targets, post_transform=transform)
    # Near one half, the formula for the probit cancels most of its digits.
    assert_matches_runtime(model, *feeds(), atol=2e-3 if transform == "PROBIT" else 1e-5)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("base", "dtype"), [(None, "float32"), ([0.1, 0.0, -0.1], "int64")])
def test_classifier(layout, base, dtype):
    model = ml_model(
        "TreeEnsembleClassifier",
        {"x": (dtype, ["batch", 4])},
        outputs=2,
        **listed_trees("class", LAYOUTS[layout], low=-3, trees=3),
        classlabels_int64s=[7, -2, 5],
        base_values=base,
        post_transform="SOFTMAX_ZERO",
    )
    assert_matches_runtime(model, *feeds(dtype))


@pytest.mark.parametrize("transform", ["SOFTMAX", "LOGISTIC"])
@pytest.mark.parametrize("low", [0, -1])
@pytest.mark.parametrize(("target", "base"), [(0, None), (0, [0.1]), (1, None)])
def test_two_classes_with_one_score(transform, low, target, base):
    trees = listed_trees("class", lambda tree, random: [target], low)
    options = {"classlabels_int64s": [4, 9], "base_values": base, "post_transform": transform}
    assert_matches_runtime(
        ml_model("TreeEnsembleClassifier", outputs=2, **trees, **options), *feeds()
    )


def test_of_two_scores_the_greater_wins():
    trees = listed_trees("class", lambda tree, random: [0, 1], low=0)
    model = ml_model("TreeEnsembleClassifier", outputs=2, **trees, classlabels_int64s=[4, 9])
    _, scores = run_on_onnxruntime(model, feeds()[1])
    found = graphc.compile(graphc.from_onnx(model)).run(feeds()[1])
    np.testing.assert_allclose(found["y1"], scores, rtol=1e-5)
    np.testing.assert_array_equal(found["y0"], np.array([4, 9])[scores.argmax(1)])


def test_thresholds_in_f64_are_not_rounded():
    trees = listed_trees("target", lambda tree, random: [0])
    trees["nodes_values_as_tensor"] = tensor(np.add(trees.pop("nodes_values"), 1e-12), "f8")
    model = ml_model("TreeEnsembleRegressor", {"x": ("f8", ["batch", 4])}, **trees, n_targets=1)
    assert_matches_runtime(model, *feeds("f8"))


def ensemble(dtype="f4", **changes):
    attributes = {
        "tree_roots": [0, 3],
        "nodes_modes": tensor([6, 1, 6, 5], "u1"),
        "nodes_featureids": [0, 1, 2, 3],
        "nodes_splits": tensor([np.nan, 1, 0, 2], dtype),
        "nodes_truenodeids": [1, 0, 2, 4],
        "nodes_trueleafs": [0, 1, 1, 1],
        "nodes_falsenodeids": [2, 1, 3, 5],
        "nodes_falseleafs": [0, 1, 1, 1],
        "nodes_missing_value_tracks_true": [1, 1, 0, 0],
        "membership_values": tensor([3, -1, 1, 8, 9, np.nan, 2, np.nan], dtype),
        "leaf_targetids": [0, 1, 0, 1, 1, 0],
        "leaf_weights": tensor([1, 2, 4, 8, -16, 32], dtype),
        "n_targets": 2,
    }
    return ml_model("TreeEnsemble", {"x": (dtype, ["batch", 4])}, 5, **attributes | changes)


@pytest.mark.parametrize(
    ("how", "transform", "function", "dtype"),
    [
        (0, 1, lambda x: special.softmax(x, axis=1), "f4"),
        (1, 0, np.positive, "f8"),
        (2, 2, special.expit, "f8"),
        (3, 0, np.positive, "f4"),
    ],
)
def test_ensemble_with_sets(how, transform, function, dtype):
    """ONNX Runtime has the numbers of SOFTMAX and LOGISTIC the wrong way round."""

    def reference(model, feed):
        return map(function, run_on_onnxruntime(ensemble(dtype, aggregate_function=how), feed))

    model = ensemble(dtype, aggregate_function=how, post_transform=transform)
    assert_matches_runtime(model, *feeds(dtype), reference=reference)


def test_ensemble_in_f16():
    assert_matches_runtime(ensemble("f2"), *feeds("f2"), reference=run_on_reference)


def test_a_larger_forest_is_only_more_data():
    def spec(**size):
        trees = listed_trees("target", LAYOUTS["all"], **size)
        return graphc.from_onnx(ml_model("TreeEnsembleRegressor", **trees, n_targets=3)).to_dict()

    small, large = spec(trees=20, depth=3), spec(trees=60, depth=6)
    assert len(str(large["nodes"])) == len(str(small["nodes"]))
    assert large["sizes"] == {"batch": {"min": 0}}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"nodes_trueleafs": [0, 0, 1, 1]}, "cycle"),
        ({"nodes_truenodeids": [1, 0, 2, -1]}, "does not have"),
        ({"nodes_featureids": [0, 1, 2, 4]}, "reads feature 4"),
        ({"nodes_featureids": [0, 1, 2, -1]}, "negative feature"),
        ({"nodes_featureids": [0]}, "differ in length"),
        ({"leaf_targetids": [0, 1, 0, 1, 1, 2]}, "not one of its 2"),
        ({"membership_values": tensor([1, np.nan], "f4")}, "1 sets for 2"),
        ({"aggregate_function": -1}, "not from 0 to 3"),
    ],
)
def test_malformed_trees(changes, words):
    with pytest.raises(graphc.SpecError, match=f"G1003.*{words}"):
        graphc.from_onnx(ensemble(**changes))
