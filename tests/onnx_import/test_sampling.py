import numpy as np
import pytest

from tests.onnx_import.models import (
    assert_matches_runtime,
    node_model,
    random_feeds,
    run_on_reference,
)

IMAGE = ("float32", ["n", 4, "h", "w"])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("aligned", [0, 1])
def test_grid_sample(mode, padding, aligned):
    inputs = {"x": IMAGE, "grid": ("float32", ["n", "p", 6, 2])}
    model = node_model("GridSample", inputs, mode=mode, padding_mode=padding, align_corners=aligned)
    feeds = [random_feeds(model, n=2, h=5, w=4, p=7), random_feeds(model, n=1, h=2, w=7, p=1)]
    assert_matches_runtime(model, *feeds)


@pytest.mark.parametrize(
    ("opset", "mode", "sizes"),
    [
        (16, "bicubic", [3, 4]),
        (16, "bilinear", [1, 4]),
        (22, "linear", [3, 4, 2]),
        (20, "linear", [5]),
    ],
)
def test_grid_sample_at_other_ranks_and_opsets(opset, mode, sizes):
    inputs = {"x": ("float32", [2, 2, *sizes]), "grid": ("float32", [2, *sizes, len(sizes)])}
    model = node_model("GridSample", inputs, mode=mode, opset=opset)
    assert_matches_runtime(model, reference=run_on_reference)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("ratio", [0, 1, 2])
@pytest.mark.parametrize("opset", [10, 16])
def test_roi_align(mode, ratio, opset):
    model = node_model(
        "RoiAlign",
        {"x": IMAGE, "rois": ("float32", ["r", 4]), "images": ("int64", ["r"])},
        opset=opset,
        mode=mode,
        sampling_ratio=ratio,
        output_height=2,
        output_width=3,
        spatial_scale=0.5,
    )
    rois = np.float32([[1, 2, 15, 9], [-7, -5, 30, 21], [3, 3, 3, 3], [4.5, 1, 5, 12.5]])
    feeds = [
        random_feeds(model, n=n, h=h, w=9, r=r) | {"rois": rois[:r], "images": np.arange(r) % n}
        for n, h, r in [(2, 7, 4), (1, 1, 1), (1, 3, 0)]
    ]
    assert_matches_runtime(model, *feeds)


@pytest.mark.parametrize(("groups", "offset_groups"), [(1, 1), (2, 1), (1, 2), (2, 4)])
@pytest.mark.parametrize("has_mask", [False, True])
def test_deform_conv(groups, offset_groups, has_mask):
    inputs = {
        "x": IMAGE,
        "w": ("float32", [6, 4 // groups, 2, 3]),
        "offset": ("float32", ["n", offset_groups * 12, "p", "q"]),
        "bias": ("float32", [6]) if has_mask else None,
        "mask": ("float32", ["n", offset_groups * 6, "p", "q"]) if has_mask else None,
    }
    model = node_model(
        "DeformConv",
        inputs,
        group=groups,
        offset_group=offset_groups,
        strides=[2, 1],
        dilations=[2, 1],
        pads=[1, 0, 1, 2],
    )
    feeds = [
        random_feeds(model, n=n, h=h, w=w, p=(h + 1) // 2, q=w)
        for n, h, w in [(2, 5, 4), (1, 2, 3)]
    ]
    assert_matches_runtime(model, *feeds)


@pytest.mark.parametrize("aligned", [0, 1])
def test_reflection_in_a_single_pixel(aligned):
    inputs = {"x": ("float64", [1, 1, 1, 1]), "grid": ("float32", [1, 2, 3, 2])}
    model = node_model("GridSample", inputs, padding_mode="reflection", align_corners=aligned)
    assert_matches_runtime(model, reference=lambda model, feeds: [np.tile(feeds["x"], [2, 3])])
