"""The normalisations, at several values of their named dimensions."""

import numpy as np
import pytest

import graphc
from tests.onnx_import.models import (
    assert_matches_runtime,
    node_model,
    random_feeds,
    run_on_reference,
)

SIZES = [{"n": 2, "h": 3, "w": 4}, {"n": 3, "h": 5, "w": 1}, {"n": 1, "h": 1, "w": 7}]
IMAGE = ["n", 6, "h", "w"]


def model_of(op, dims, *others, dtype="f4", **how):
    inputs = {f"p{number}": ("f4", shape) for number, shape in enumerate(others)}
    return node_model(op, {"x": (dtype, dims), **inputs}, **how)


def check(model, **how):
    feeds = [random_feeds(model, **sizes) for sizes in SIZES]
    for feed in feeds:
        if "p3" in feed:  # A variance.
            feed["p3"] = abs(feed["p3"])
    assert_matches_runtime(model, *feeds, **how)


@pytest.mark.parametrize("opset", [7, 9, 14, 15])
@pytest.mark.parametrize("dims", [IMAGE, ["n", 6]], ids=len)
def test_batch_normalization(dims, opset):
    check(model_of("BatchNormalization", dims, *[[6]] * 4, opset=opset, epsilon=0.01))


def test_batch_normalization_of_one_axis():
    check(model_of("BatchNormalization", ["n"], *[[1]] * 4))


def test_batch_normalization_of_each_element():
    check(model_of("BatchNormalization", ["n", 2, 3], *[[2, 3]] * 4, opset=7, spatial=0))


def test_batch_normalization_with_wider_statistics():
    model = model_of("BatchNormalization", IMAGE, *[[6]] * 4, dtype="f2")
    check(model, reference=run_on_reference, rtol=2e-3)


def test_batch_normalization_in_training():
    how = {"training_mode": 1, "momentum": 0.7, "outputs": 3}
    check(model_of("BatchNormalization", IMAGE, *[[6]] * 4, **how))


@pytest.mark.parametrize("dims", [IMAGE, ["n", 6, "w"]], ids=len)
def test_instance_normalization(dims):
    check(model_of("InstanceNormalization", dims, [6], [6], opset=7, epsilon=0.01))


@pytest.mark.parametrize("groups", [1, 2, 6])
def test_group_normalization(groups):
    check(model_of("GroupNormalization", IMAGE, [6], [6], num_groups=groups, epsilon=0.01))


def test_group_normalization_once_scaled_each_group():
    def reference(model, feeds):
        x, scale, bias = feeds.values()
        groups = x.reshape(len(x), 2, -1)
        y = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
        return [(y * scale[:, None] + bias[:, None]).reshape(x.shape)]

    model = model_of("GroupNormalization", IMAGE, [2], [2], num_groups=2, opset=18)
    check(model, reference=reference)


@pytest.mark.parametrize(
    ("axis", "affine"),
    [
        (-1, [[6], [6]]),
        (-1, [[6]]),
        (-1, [[1], [1]]),
        (-1, [["h", 6], [6]]),
        (1, [["h", 6], ["h", 6]]),
        (1, [[6], [6]]),
        (0, [[1, 1, 6]]),
    ],
    ids=str,
)
def test_layer_normalization(axis, affine):
    model = model_of("LayerNormalization", ["n", "h", 6], *affine, axis=axis, outputs=3)
    check(model, reference=run_on_reference)


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("axis", [0, -1])
def test_lp_normalization(p, axis):
    model = model_of("LpNormalization", ["h", "w"], p=p, axis=axis)
    check(model)
    assert_matches_runtime(model, {"x": np.array([[0, 0], [0, -3]], "f4")})


@pytest.mark.parametrize("size", [1, 3, 4, 9])
@pytest.mark.parametrize("dims", [IMAGE, ["n", "w", "h"]], ids=len)
def test_local_response_normalization(dims, size):
    def reference(model, feeds):
        x, y = feeds["x"], np.empty_like(feeds["x"])
        for channel in range(x.shape[1]):
            near = x[:, max(0, channel - (size - 1) // 2) : channel + size // 2 + 1]
            y[:, channel] = x[:, channel] / (2 + 0.3 / size * (near**2).sum(1)) ** 0.6
        return [y]

    check(model_of("LRN", dims, size=size, alpha=0.3, beta=0.6, bias=2.0), reference=reference)


@pytest.mark.parametrize(
    ("op", "others", "attributes", "reason"),
    [
        ("GroupNormalization", [[6], [6]], {"num_groups": 4}, "4 groups"),
        ("InstanceNormalization", [[1], [6]], {}, "each channel"),
        ("BatchNormalization", [[6]] * 4, {"opset": 9, "outputs": 5}, "saved_var"),
    ],
)
def test_refusals(op, others, attributes, reason):
    with pytest.raises(graphc.SpecError, match=reason):
        graphc.from_onnx(model_of(op, [2, 6, 3], *others, **attributes))
