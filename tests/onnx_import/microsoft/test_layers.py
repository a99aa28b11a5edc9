"""Fused layers, against ONNX Runtime."""

import numpy as np
import pytest

import graphc
from tests.onnx_import.microsoft.nodes import check, fed, model_of, scales, values

X, ROW, IDS = fed("b", "s", 8), values(8), fed("b", "s", dtype="int32")
IMAGE, FILTERS = fed("b", 2, "t", 5), values(3, 2, 3, 3)
TABLES = values(9, 8), values(6, 8), values(2, 8)
BYTES = [values(*x.shape, dtype="uint8") for x in (*TABLES, ROW, ROW)]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Gelu", [X], {}),
        ("BiasGelu", [X, ROW], {}),
        ("FastGelu", [X, ROW], {}),
        ("QuickGelu", [X], {}),
        ("QuickGelu", [X], {"alpha": 1.0}),
        ("FusedConv", [IMAGE, FILTERS], {"activation": "Clip", "activation_params": [-1.0, 2.0]}),
        (
            "FusedConv",
            [IMAGE, FILTERS, values(3), fed("b", 3, "t", 5)],
            {"activation": "HardSigmoid", "activation_params": [0.3, 0.4], "pads": [1] * 4},
        ),
        ("FusedGemm", [fed("s", 8), values(3, 8), values(3)], {"activation": "Tanh", "transB": 1}),
        (
            "FusedGemm",
            [fed("s", 8), values(8, 3)],
            {"activation": "Selu", "activation_alpha": 1.5, "activation_gamma": 0.7, "alpha": 0.5},
        ),
        ("FusedMatMul", [X, X], {"transB": 1, "alpha": 0.25}),
        (
            "FusedMatMul",
            [fed("s", "b", 2, 8), fed("s", "b", 2, 3)],
            {"transA": 1, "transBatchA": 1, "transBatchB": 1},
        ),
        ("SkipLayerNormalization", [X, fed("s", 8), ROW, ROW + 1, -ROW], {"epsilon": 0.1}),
        ("SkipSimplifiedLayerNormalization", [X, X, ROW], {}),
        ("SimplifiedLayerNormalization", [fed("b", 3, 8), values(3, 8)], {"domain": "", "axis": 1}),
        ("LayerNormalization", [X, ROW, -ROW], {"domain": "", "opset": 11}),
        ("EmbedLayerNormalization", [IDS, IDS, *TABLES, ROW, -ROW, IDS], {"outputs": 3}),
        (
            "EmbedLayerNormalization",
            [IDS, None, *TABLES[:2], None, ROW, -ROW, None, fed(1, "s", dtype="int32")],
            {"outputs": 2},
        ),
        (
            "QEmbedLayerNormalization",
            [IDS, IDS, *BYTES, IDS, *scales(5), *values(5, dtype="uint8")],
            {"outputs": 2},
        ),
    ],
)
def test_layer(op, inputs, attributes):
    check(model_of(op, *inputs, **attributes), high=2)


@pytest.mark.parametrize("op", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
def test_the_sum_before_a_norm(op):
    model = model_of(op, X, X, ROW, -ROW, outputs=4)
    model.graph.node[0].output[1:3] = "", ""
    del model.graph.output[1:3]
    check(model)


def test_what_is_trained_is_told_from_what_is_not():
    q, scale = values(3, 1, 8, dtype="uint8"), scales(3, 1)
    model = model_of(
        "MatMulNBits", fed("s", 16), q, scale, None, None, values(3), K=16, N=3, block_size=16
    )
    constants = graphc.from_onnx(model).to_dict()["constants"]
    assert [name for name in constants if name.startswith("weights")] == ["weights.x5"]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "words"),
    [
        ("Gelu", [X], {"approximate": "tanh"}, "attribute `approximate` is not supported"),
        ("Gelu", [X, ROW], {}, "input number 1 is not supported"),
        ("BiasGelu", [X], {}, "lacks its input `bias`"),
        ("FusedConv", [IMAGE, FILTERS], {"activation": "Mish"}, "activation Mish"),
        ("FusedConv", [IMAGE, FILTERS], {"activation": "Clip"}, "lacks a parameter"),
        ("SkipLayerNormalization", [X, X, ROW], {"outputs": 2}, "output `y1` is not supported"),
        ("Attention", [X, values(8, 24)], {}, "`num_heads` must be a positive integer"),
        ("Attention", [X, values(8, 24)], {"num_heads": 2, "do_rotary": 1}, "`do_rotary`"),
        ("Attention", [X, values(8, 24), *[None] * 4, np.int32(1)], {}, "`past_sequence_length`"),
        ("MultiHeadAttention", [fed("b", "s", 2, 3, 4)], {"num_heads": 2}, "packed"),
        ("MatMulNBits", [X, ROW, ROW, None, ROW], {}, "`g_idx`"),
    ],
)
def test_refusal(op, inputs, attributes, words):
    with pytest.raises(graphc.Error, match=words):
        graphc.from_onnx(model_of(op, *inputs, **attributes))
