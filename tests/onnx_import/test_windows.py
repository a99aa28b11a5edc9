"""Convolutions, pools and Pad, with fixed sizes and with named ones."""

import numpy as np
import pytest

import graphc
from tests.onnx_import.models import (
    assert_matches_runtime,
    node_model,
    parsed,
    random_feeds,
    run_on_onnxruntime,
    run_on_reference,
)

SIZES = [{"n": 2, "h": 7, "w": 8}, {"n": 1, "h": 9, "w": 6}, {"n": 3, "h": 8, "w": 7}]
TINY = {"n": 1, "h": 1, "w": 2}


def normal(*shape):
    return np.random.default_rng(1).normal(size=shape).astype("f4")


def check(
    op, dims, constants=None, *, dtype="f4", sizes=SIZES, reference=run_on_onnxruntime, **how
):
    """Imports it with the names in `dims`, and with the first sizes in their place."""
    constants = constants or {}
    given = {name: value for name, value in constants.items() if value is not None}
    for shape, runs in ((dims, sizes), ([sizes[0].get(dim, dim) for dim in dims], sizes[:1])):
        inputs = {"x": (dtype, shape), **dict.fromkeys(constants)}
        model = node_model(op, inputs, constants=given, **how)
        feeds = [random_feeds(model, **run) for run in runs]
        assert_matches_runtime(model, *feeds, reference=reference)


IMAGE = ["n", 4, "h", "w"]
SAME = [
    {"auto_pad": mode, "strides": strides}
    for mode in ("SAME_UPPER", "SAME_LOWER")
    for strides in ([1, 1], [2, 2], [3, 1])
]
PLACINGS = [
    {},
    {"opset": 7, "strides": [2, 2], "pads": [1, 1, 1, 1]},
    {"strides": [3, 2], "pads": [0, 1, 2, 0]},
    {"auto_pad": "VALID", "strides": [2, 3]},
    *SAME,
]
DILATED = [{"dilations": [2, 3]}, {"dilations": [2, 1], "strides": [2, 3], "pads": [1, 0, 2, 1]}]
ROUNDED_UP = [
    {"ceil_mode": 1, "strides": [2, 2]},
    {"ceil_mode": 1, "strides": [3, 3], "pads": [1, 1, 1, 1]},
    {"ceil_mode": 1, "strides": [4, 5], "pads": [0, 1, 2, 0]},
    {"ceil_mode": 1, "strides": [3, 2], "dilations": [2, 2], "pads": [1, 0, 0, 1]},
]


def sizes_for(attributes):
    return [*SIZES, TINY] if attributes in SAME else SIZES


@pytest.mark.parametrize("attributes", [*PLACINGS, *DILATED, {"pads": [4, 0, 0, 5]}], ids=str)
def test_conv(attributes):
    constants = {"filters": normal(6, 2, 3, 2), "bias": normal(6)}
    check("Conv", IMAGE, constants, sizes=sizes_for(attributes), group=2, **attributes)


@pytest.mark.parametrize("kernel", [(1, 2), (3, 2)])
def test_conv_keeps_the_size_with_dilations_and_long_strides(kernel):
    how = {"auto_pad": "SAME_LOWER", "strides": [2, 4], "dilations": [2, 1]}
    check("Conv", IMAGE, {"filters": normal(2, 4, *kernel)}, reference=run_on_reference, **how)


@pytest.mark.parametrize(
    "attributes",
    [
        *PLACINGS,
        *DILATED,
        {"strides": [2, 2], "output_padding": [1, 0], "pads": [1, 0, 1, 1]},
        {"strides": [2, 2], "output_padding": [1, 1], "auto_pad": "SAME_UPPER"},
    ],
    ids=str,
)
def test_conv_transpose(attributes):
    constants = {"filters": normal(4, 3, 3, 2), "bias": normal(6)}
    check("ConvTranspose", IMAGE, constants, sizes=sizes_for(attributes), group=2, **attributes)


@pytest.mark.parametrize("auto_pad", ["NOTSET", "SAME_UPPER", "SAME_LOWER"])
def test_conv_transpose_to_a_given_shape(auto_pad):
    sizes = [{"h": 4}, {"h": 5}, {"h": 6}]
    constants = {"filters": normal(2, 3, 3), "bias": normal(3)}
    how = {"strides": [2], "output_shape": [10], "auto_pad": auto_pad}
    check("ConvTranspose", [1, 2, "h"], constants, sizes=sizes, **how)


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("dims", [["n", 4, "h"], ["n", 4, 3, "h", "w"]], ids=len)
def test_convolutions_of_other_ranks(op, dims):
    count = len(dims) - 2
    check(op, dims, {"filters": normal(4, 4, *[3] * count)}, strides=[2] * count)


POOLINGS = [*PLACINGS, *DILATED, *ROUNDED_UP]


@pytest.mark.parametrize("attributes", POOLINGS, ids=str)
def test_max_pool(attributes):
    outputs = 1 if attributes.get("opset") == 7 else 2
    how = {"kernel_shape": [3, 2], "outputs": outputs, "sizes": sizes_for(attributes)}
    check("MaxPool", IMAGE, **how, **attributes)


@pytest.mark.parametrize("storage_order", [0, 1])
def test_max_pool_gives_the_first_of_equal_elements(storage_order):
    how = {"kernel_shape": [2, 2, 2], "pads": [1, 0, 1, 0, 1, 1], "storage_order": storage_order}
    check("MaxPool", ["n", 2, 3, "h", "w"], dtype="i1", outputs=2, **how)


def test_max_pool_never_points_into_the_padding():
    model = node_model(
        "MaxPool", {"x": ("u1", [1, 1, 2])}, outputs=2, kernel_shape=[2], pads=[1, 1]
    )
    results = graphc.compile(graphc.from_onnx(model)).run({"x": np.zeros((1, 1, 2), "u1")})
    assert results["y1"].tolist() == [[[0, 0, 1]]]


@pytest.mark.parametrize(
    ("attributes", "count_include_pad"),
    [*((each, 0) for each in POOLINGS), *((each, 1) for each in POOLINGS[:-1])],
    ids=str,
)
@pytest.mark.sampled(2)
def test_average_pool(attributes, count_include_pad):
    how = {"kernel_shape": [3, 2], "count_include_pad": count_include_pad}
    check("AveragePool", IMAGE, sizes=sizes_for(attributes), **how, **attributes)


def test_dilated_average_counts_its_overhang_as_padding():
    """As in ONNX's own tests, and unlike ONNX Runtime."""
    how = {"kernel_shape": [2], "dilations": [2], "strides": [2], "ceil_mode": 1}
    model = node_model("AveragePool", {"x": ("f4", [1, 1, 6])}, count_include_pad=1, **how)
    results = graphc.compile(graphc.from_onnx(model)).run({"x": [[[1, 2, 3, 4, 5, 6]]]})
    assert results["y0"].tolist() == [[[2, 4, 2.5]]]


@pytest.mark.parametrize("p", [1, 2, 3])
@pytest.mark.parametrize("attributes", [PLACINGS[1], SAME[1], DILATED[1], ROUNDED_UP[1]], ids=str)
@pytest.mark.sampled(2)
def test_lp_pool(attributes, p):
    check("LpPool", IMAGE, kernel_shape=[3, 2], p=p, **attributes)


@pytest.mark.parametrize("dims", [IMAGE, ["n", 2, "h"]], ids=len)
@pytest.mark.parametrize(
    ("op", "attributes"),
    [("GlobalMaxPool", {}), ("GlobalAveragePool", {}), ("GlobalLpPool", {"p": 3})],
)
def test_global_pools(op, attributes, dims):
    check(op, dims, sizes=[*SIZES, TINY], **attributes)


@pytest.mark.parametrize("pads", [[0, 0, 0, 0], [1, 0, 0, 1]])
def test_max_unpool(pads):
    inputs = {"x": ("f4", IMAGE), "indices": ("i8", IMAGE)}
    model = node_model("MaxUnpool", inputs, kernel_shape=[3, 2], strides=[2, 2], pads=pads)
    feeds = [random_feeds(model, **sizes) for sizes in SIZES]
    for feed in feeds:
        feed["indices"] = 3 * np.arange(feed["x"].size)[::-1].reshape(feed["x"].shape)
    assert_matches_runtime(model, *feeds)


@pytest.mark.parametrize(
    ("attributes", "blocks"),
    [({}, 16), ({"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 2, 1]}, 12)],
)
def test_col2im(attributes, blocks):
    constants = {"image": np.array([5, 6]), "block": np.array([2, 3])}
    check("Col2Im", ["n", 12, blocks], constants, **attributes)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
@pytest.mark.parametrize(
    "pads", [[0, 0, 0, 0], [1, 2, 3, 0], [-1, 2, 1, -2], [-1, 0, -2, 0]], ids=str
)
@pytest.mark.sampled(2)
def test_pad(mode, pads):
    constants = {"pads": np.array(pads), "value": np.float32(1.5), "axes": np.array([-1, 2])}
    check("Pad", IMAGE, constants, mode=mode)


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
def test_pad_wider_than_the_axis(mode):
    def reference(model, feeds):
        return [np.pad(feeds["x"], [(7, 0), (3, 12)], mode)]

    how = {"mode": mode, "reference": reference, "sizes": [*SIZES, TINY]}
    check("Pad", ["h", "w"], {"pads": np.array([7, 3, 0, 12])}, dtype="i4", **how)


@pytest.mark.parametrize("attributes", [{}, {"value": -2.5}, {"mode": "reflect"}], ids=str)
def test_pad_with_attributes(attributes):
    check("Pad", ["h", "w"], opset=7, pads=[1, 0, 2, 3], **attributes)


@pytest.mark.parametrize("mode", ["constant", "edge"])
def test_pad_by_widths_that_named_dimensions_decide(mode):
    model = parsed(f"""
        to_eight (float[h, w] x) => (float[a, b] y) <int64[1] eight = {{8}}> {{
            sizes = Shape(x)
            missing = Sub(eight, sizes)
            pads = Concat<axis = 0>(missing, missing)
            y = Pad<mode = "{mode}">(x, pads)
        }}""")
    assert_matches_runtime(model, *(random_feeds(model, **sizes) for sizes in [*SIZES, TINY]))


@pytest.mark.parametrize(
    ("op", "attributes", "reason"),
    [
        ("Conv", {"kernel_shape": [2, 2]}, "kernel_shape"),
        ("Conv", {"strides": [1]}, "strides"),
        ("Conv", {"auto_pad": "SAME"}, "auto_pad"),
        ("Conv", {"auto_pad": "VALID", "pads": [1, 1, 1, 1]}, "both"),
        ("ConvTranspose", {"output_shape": [4]}, "output_shape"),
        ("MaxPool", {"kernel_shape": [2, 2], "strides": [0, 1]}, "strides"),
        ("MaxPool", {"kernel_shape": [2, 2], "dilations": [5, 1]}, "does not fit"),
        ("LpPool", {"kernel_shape": [2, 2], "p": 0}, "not positive"),
        ("Pad", {"opset": 7, "pads": [1, 1]}, "two widths"),
        ("Pad", {"opset": 7, "pads": [0, 0, 0, -3] * 2}, "cuts off more"),
        ("Pad", {"opset": 7, "pads": [0] * 8, "mode": "mirror"}, "mirror"),
    ],
)
def test_invalid_nodes_are_refused(op, attributes, reason):
    inputs = {"x": ("f4", [1, 1, 5, 5]), **({"w": ("f4", [1, 1, 3, 3])} if "Conv" in op else {})}
    with pytest.raises(graphc.SpecError, match=reason):
        graphc.from_onnx(node_model(op, inputs, **attributes))
