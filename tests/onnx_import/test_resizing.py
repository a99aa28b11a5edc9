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

IMAGE = ("float32", ["n", 2, "h", "w"])
SIZES = [{"n": 2, "h": 7, "w": 10}, {"n": 1, "h": 2, "w": 3}, {"n": 1, "h": 13, "w": 4}]
TRANSFORMATIONS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
TARGETS = [
    {"scales": np.float32([1, 1, 2, 3])},
    {"scales": np.float32([1, 1, 0.75, 1.75])},
    {"sizes": np.int64([1, 8])},
]


def resize(constants, x=IMAGE, opset=19, **attributes):
    if len(constants.get("scales", constants.get("sizes"))) == 2:
        attributes.setdefault("axes", [2, 3])
    inputs = {"x": x, "roi": None, "scales": None, "sizes": None}
    return node_model("Resize", inputs, constants=constants, opset=opset, **attributes)


def check(model, sizes=SIZES, **how):
    assert_matches_runtime(model, *(random_feeds(model, **each) for each in sizes), **how)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("transformation", TRANSFORMATIONS)
@pytest.mark.sampled(3)
def test_transformations(target, mode, transformation):
    model = resize(target, mode=mode, coordinate_transformation_mode=transformation)
    # The reference is a whole element out at a position a rounding error short of a whole number.
    is_symmetric = transformation == "half_pixel_symmetric"
    check(model, reference=run_on_onnxruntime if is_symmetric else run_on_reference)


@pytest.mark.parametrize("target", [*TARGETS, {"scales": np.float32([1, 1, 0.6, 0.7])}])
@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
@pytest.mark.parametrize("transformation", ["half_pixel", "asymmetric"])
@pytest.mark.sampled(3)
def test_nearest_modes(target, rounding, transformation):
    model = resize(target, nearest_mode=rounding, coordinate_transformation_mode=transformation)
    # ONNX Runtime rounds a ratio of sizes such as 1 / 7 to f32, and so misses exact positions.
    check(model, reference=run_on_reference if "sizes" in target else run_on_onnxruntime)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("dims", [[1, 2, 1, 1], [1, 2, 5, 3]])
def test_fixed_sizes(mode, dims):
    check(resize({"sizes": np.int64([1, 2, 4, 1])}, ("float32", dims), mode=mode), [{}])


@pytest.mark.parametrize("target", TARGETS[1:])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize(("antialias", "exclude"), [(0, 1), (1, 0), (1, 1)])
def test_filters(target, mode, antialias, exclude):
    model = resize(
        target, mode=mode, antialias=antialias, exclude_outside=exclude, cubic_coeff_a=-0.5
    )
    check(model, reference=run_on_reference)


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
@pytest.mark.parametrize("axes", [[2, 3], [-1, -2]])
def test_aspect_ratio(policy, axes):
    target = {"sizes": np.int64([6, 9])}
    model = resize(target, mode="linear", keep_aspect_ratio_policy=policy, axes=axes)
    check(model, reference=run_on_reference)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("sizes", [[4, 5], [1, 3]])
def test_a_crop_that_is_an_input(mode, sizes):
    model = node_model(
        "Resize",
        {"x": IMAGE, "roi": ("float32", [4]), "scales": None, "sizes": None},
        constants={"sizes": np.int64(sizes)},
        mode=mode,
        axes=[2, 3],
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=9.0,
    )
    roi = {"roi": np.float32([0.125, -0.25, 1.25, 0.75])}
    feeds = (random_feeds(model, **each) | roi for each in SIZES)
    assert_matches_runtime(model, *feeds, reference=run_on_reference)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(
    ("op", "opset", "scale"), [("Upsample", 7, 1.5), ("Upsample", 9, 2.5), ("Resize", 10, 0.6)]
)
def test_old_opsets(mode, op, opset, scale):
    scales = [1.0, 1.0, 2.0, scale]
    if opset == 7:
        check(node_model(op, {"x": IMAGE}, opset=opset, mode=mode, scales=scales))
    else:
        inputs, constants = {"x": IMAGE, "scales": None}, {"scales": np.float32(scales)}
        check(node_model(op, inputs, constants=constants, opset=opset, mode=mode))


def test_opset_11_with_empty_inputs():
    constants = {"roi": np.float32([]), "scales": np.float32([]), "sizes": np.int64([1, 2, 5, 7])}
    check(
        resize(constants, opset=11, coordinate_transformation_mode="tf_half_pixel_for_nn"),
        SIZES[1:],
    )


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("inputs", ["x, , , sizes", "x, , scales"])
def test_a_target_computed_from_another_input(mode, inputs):
    model = parsed(f"""
        g (float[n, 2, h, w] x, float[n, 3, p, q] like) => (float[] y) {{
            own = Shape(x)
            front = Shape<end = 2>(x)
            back = Shape<start = 2>(like)
            sizes = Concat<axis = 0>(front, back)
            new = Cast<to = 1>(sizes)
            old = Cast<to = 1>(own)
            scales = Div(new, old)
            y = Resize<mode = "{mode}">({inputs})
        }}""")
    check(model, [SIZES[0] | {"p": 14, "q": 5}, SIZES[1] | {"p": 1, "q": 9}])


@pytest.mark.parametrize(
    ("dtype", "mode"), [("uint8", "linear"), ("float16", "cubic"), ("int32", "nearest")]
)
def test_dtypes(dtype, mode):
    model = resize({"scales": np.float32([1, 2])}, (dtype, [2, 5]), mode=mode, axes=[0, 1])
    check(model, [{}], reference=run_on_reference, rtol=2e-3)


@pytest.mark.parametrize(
    ("constants", "attributes", "reason"),
    [
        ({"scales": np.float32([1, 1, 0, 2])}, {}, "positive"),
        ({"scales": np.float32([1, 1, 2])}, {}, "for each of its axes"),
        (TARGETS[0] | {"sizes": np.int64([1, 1, 2, 2])}, {}, "either"),
        (TARGETS[0], {"mode": "area"}, "area"),
        (TARGETS[0], {"coordinate_transformation_mode": "tf_crop_and_resize"}, "roi"),
    ],
)
def test_invalid_nodes(constants, attributes, reason):
    with pytest.raises(graphc.Error, match=reason):
        graphc.from_onnx(resize(constants, **attributes))


def test_scales_joined_from_constants_and_shapes():
    model = parsed("""
        g (float[n, 2, h, w] x) => (float[] y) <float[2] ones = {1, 1}, float[2] new = {8, 6}> {
            own = Shape<start = 2>(x)
            old = Cast<to = 1>(own)
            ratios = Div(new, old)
            scales = Concat<axis = 0>(ones, ratios)
            y = Resize<mode = "linear">(x, , scales)
        }""")
    check(model)
