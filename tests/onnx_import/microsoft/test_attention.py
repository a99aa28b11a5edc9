"""Attention and rotary embeddings, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

import graphc
from tests.onnx_import.microsoft.nodes import check, fed, feeds_of, model_of, scales, values
from tests.onnx_import.models import assert_matches_runtime

X, WEIGHTS, BIAS = fed("b", "s", 8), values(8, 24) / 2, values(24)
PAST, BOTH = fed("b", 2, "p", 4), fed(2, "b", 2, "p", 4)


def flags(*dims):
    return fed(*dims, dtype="int32")


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Attention", [X, WEIGHTS, BIAS, flags("b", "s")], {"mask_filter_value": -2.0}),
        ("Attention", [X, WEIGHTS, BIAS, None, None, fed(1, 2, "s", "s")], {}),
        ("Attention", [X, WEIGHTS, BIAS, flags("b")], {"qkv_hidden_sizes": [6, 6, 12]}),
        (
            "Attention",
            [X, WEIGHTS, BIAS, flags("b", "s", "t"), BOTH],
            {"unidirectional": 1, "scale": 0.3, "outputs": 2},
        ),
        (
            "QAttention",
            [
                *(fed("b", "s", 8, dtype="uint8"), values(8, 24, dtype="uint8"), BIAS),
                *(np.float32(0.1), scales(24), None, np.uint8(1), values(24, dtype="uint8"), BOTH),
            ],
            {"unidirectional": 1, "outputs": 2},
        ),
        ("MultiHeadAttention", [X, fed("b", "t", 8), fed("b", "t", 8), BIAS, flags("b", "t")], {}),
        ("MultiHeadAttention", [X, PAST, PAST, BIAS], {}),
        ("MultiHeadAttention", [X, fed("b", "t", 8), fed("b", "t", 4)], {"unidirectional": 1}),
        (
            "MultiHeadAttention",
            [X, X, X, None, None, fed("b", 1, "s", "t"), PAST, PAST],
            {"unidirectional": 1, "outputs": 3},
        ),
    ],
)
def test_attention(op, inputs, attributes):
    check(model_of(op, *inputs, num_heads=2, **attributes), high=4)


def test_a_mask_of_ends_and_starts():
    model = model_of("Attention", fed(2, 5, 8), WEIGHTS, BIAS, np.int32([5, 4, 2, 1]), num_heads=2)
    check(model)


@pytest.mark.parametrize(
    ("x", "places", "attributes"),
    [
        (fed("b", "s", 16), fed("b", "s", dtype="int64"), {}),
        (fed("b", 3, "s", 8), fed(1, dtype="int64"), {"interleaved": 1}),
        (
            fed("b", "s", 24),
            fed("b", "s", dtype="int64"),
            {"num_heads": 2, "rotary_embedding_dim": 8, "interleaved": 1},
        ),
    ],
)
def test_rotary_embedding(x, places, attributes):
    check(model_of("RotaryEmbedding", x, places, *values(2, 12, 4), **attributes), high=6)


QUERY, KEY, CACHE = fed("b", "s", 64), fed("b", "s", 32), fed("b", 2, "p", 16)
TABLES = values(2, 20, 8)


def group_query(*rest, first=(QUERY, KEY, KEY), total=flags(), **attributes):  # noqa: B008
    inputs = *first, CACHE, CACHE, flags("b"), total, *rest
    return model_of(
        "GroupQueryAttention", *inputs, num_heads=4, kv_num_heads=2, outputs=3, **attributes
    )


def step(model, lengths, s, p):
    feeds = feeds_of(model, {"b": len(lengths), "s": s, "p": p, "t": max(lengths)}, high=9)
    feeds["x5"] = np.int32(lengths) - 1
    return feeds | ({"x6": np.array(max(lengths), np.int32)} if "x6" in feeds else {})


@pytest.mark.parametrize(
    ("rest", "attributes"),
    [
        ([], {"local_window_size": 2, "softcap": 1.5, "smooth_softmax": 1}),
        (TABLES, {"do_rotary": 1, "first": [fed("b", "s", 128), None, None], "scale": 0.1}),
        (
            [*TABLES, fed("b", "s", dtype="int64"), fed(1, 4, "s", "t"), values(4)],
            {"do_rotary": 1, "rotary_interleaved": 1},
        ),
    ],
)
def test_a_cache_that_grows(rest, attributes):
    model = group_query(*rest, **attributes)
    steps = ([4, 4], 4, 0), ([6, 3], 1, 5), ([7], 3, 4)
    assert_matches_runtime(model, *(step(model, *each) for each in steps))


def test_a_cache_with_room_to_spare():
    """The total length is that of a mask, as exporters write it."""
    model = group_query(*TABLES, do_rotary=1)
    graph = onnx.parser.parse_graph("""g (float[t] mask) => (int32 x6) {
        length = Shape(mask)
        total = Squeeze(length)
        x6 = Cast<to=6>(total)
    }""")
    model.graph.input[-1].CopyFrom(graph.input[0])
    model.graph.node.extend([*graph.node, model.graph.node.pop()])
    steps = ([3], 3, 9), ([6, 3], 1, 9), ([7], 3, 4), ([2], 2, 0)
    assert_matches_runtime(model, *(step(model, *each) for each in steps))


def test_a_total_length_that_would_change_a_shape_stops_the_run():
    model = group_query()
    with pytest.raises(graphc.RunError):
        graphc.compile(graphc.from_onnx(model)).run(step(model, [3], 1, 9))


def test_a_quantised_cache_is_refused():
    with pytest.raises(graphc.Error, match="k_quant_type"):
        graphc.from_onnx(group_query(k_quant_type="PER_TENSOR"))
