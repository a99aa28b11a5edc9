"""Whole networks, imported once, take the sizes that ONNX Runtime takes."""

import itertools

import numpy as np
import pytest

import graphc
from tests.onnx_import import networks
from tests.onnx_import.models import node_model, sizes_taken


def grid(**values):
    return [dict(zip(values, own, strict=True)) for own in itertools.product(*values.values())]


def assert_takes(model, choices, condition):
    """Gives the spec."""
    spec = graphc.from_onnx(model)
    taken = sizes_taken(model, graphc.compile(spec).session().run, choices)
    assert taken == [sizes for sizes in choices if condition(**sizes)]
    return spec.to_dict()


def test_a_stack_of_convolutions_has_a_least_image():
    choices = grid(batch=[1, 3], h=[7, 8, 13], w=[8, 18, 31])
    spec = assert_takes(networks.classifier(), choices, lambda h, **_: h >= 8)
    assert spec["sizes"] == {"batch": {"min": 0}, "h": {"min": 8}, "w": {"min": 8}}


def test_a_dense_layer_takes_any_image_with_its_number_of_features():
    text = "g (float[batch, 2, h, w] x) => (y) { f = Flatten(x)  y = Gemm(f, dense) }"
    model, choices = networks.with_weights(text, dense=(12, 5)), grid(batch=[2], h=[1, 2], w=[3, 6])
    assert assert_takes(model, choices, lambda h, w, **_: h * w == 6)["assert"] == ["h * w == 6"]


@pytest.mark.parametrize(
    "down",
    [
        "MaxPool<kernel_shape=[2, 2], strides=[2, 2]>({})",
        "Conv<strides=[2, 2], pads=[1, 1, 1, 1]>({}, halve)",
    ],
)
def test_a_u_net_takes_multiples(down):
    choices = grid(batch=[1], h=[8, 12, 15, 24], w=[8, 16])
    spec = assert_takes(networks.u_net(down), choices, lambda h, **_: h % 8 == 0)
    assert (spec["sizes"]["h"]["multiple_of"], spec.get("assert")) == (8, None)


def test_recurrent_layers_take_any_length():
    choices = grid(batch=[1, 3], rows=[1, 3], time=[1, 2, 9])
    spec = assert_takes(networks.tagger(), choices, lambda batch, rows, time: batch == rows)
    assert [*spec["sizes"]] == ["batch", "time"]


def test_a_decoder_starts_from_an_empty_cache():
    choices = grid(batch=[1, 2], past=[0, 1, 20], seq=[1, 4, 5, 24])
    choices = [sizes | {"total": sizes["past"] + sizes["seq"]} for sizes in choices]
    spec = assert_takes(networks.decoder(), choices, lambda total, **_: total <= 24)
    assert (spec["sizes"]["past"], spec["assert"]) == ({"min": 0}, ["past + seq <= 24"])
    assert {"mask": "i64[batch, past + seq]"} in spec["inputs"]


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("scales", [(2, 3), (1.5, 2.5), (0.5, 0.6)])
def test_resizing_takes_any_image(scales, mode):
    inputs = {"x": ("float32", [1, 2, "h", "w"]), "roi": None, "scales": None}
    constants = {"scales": np.array([1, 1, *scales], np.float32)}
    model = node_model("Resize", inputs, constants=constants, mode=mode)
    assert_takes(model, grid(h=[2, 3, 10], w=[2, 5, 16]), lambda **_: True)
