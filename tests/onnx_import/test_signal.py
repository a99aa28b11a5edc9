import re

import numpy as np
import pytest

import graphc
from tests.onnx_import.models import (
    assert_matches_runtime,
    node_model,
    parsed,
    random_feeds,
    run_on_reference,
)


@pytest.mark.parametrize(
    ("parts", "inverse", "onesided"), [(1, 0, 0), (2, 0, 0), (1, 0, 1), (2, 1, 0), (2, 1, 1)]
)
@pytest.mark.parametrize("length", [None, 5, 12])
@pytest.mark.parametrize("opset", [17, 20])
def test_dft(parts, inverse, onesided, length, opset):
    model = node_model(
        "DFT",
        {"x": ("float32", [2, "p", "q", parts]), "length": None},
        constants={"length": np.int64(length)} if length else {},
        opset=opset,
        inverse=inverse,
        onesided=onesided,
    )
    feeds = [random_feeds(model, p=7, q=8), random_feeds(model, p=2, q=3)]
    assert_matches_runtime(model, *feeds, reference=run_on_reference)


def test_a_long_dft_keeps_its_digits():
    model = node_model("DFT", {"x": ("float64", [1, 600, 2])})
    assert_matches_runtime(model, reference=run_on_reference, rtol=0, atol=1e-12)


@pytest.mark.parametrize(("parts", "onesided"), [(1, 0), (1, 1), (2, 0)])
@pytest.mark.parametrize("has_window", [False, True])
def test_stft(parts, onesided, has_window):
    inputs = {
        "x": ("float32", ["n", "samples", parts]),
        "step": None,
        "window": ("float32", [7]) if has_window else None,
        "length": None,
    }
    constants = {"step": np.int64(3)} | ({} if has_window else {"length": np.int64(8)})
    model = node_model("STFT", inputs, constants=constants, onesided=onesided)
    feeds = [random_feeds(model, n=2, samples=31), random_feeds(model, n=1, samples=8)]
    assert_matches_runtime(model, *feeds, reference=run_on_reference)


@pytest.mark.parametrize(("bands", "length"), [(8, 16), (80, 400), (1, 33)])
def test_mel_weight_matrix(bands, length):
    constants = {"bands": np.int64(bands), "length": np.int64(length), "rate": np.int64(16000)}
    inputs = dict.fromkeys(constants) | {"low": ("float32", []), "high": ("float32", [])}
    model = node_model("MelWeightMatrix", inputs, constants=constants)
    assert_matches_runtime(model, {"low": np.array(20, "f"), "high": np.array(7600, "f")})


@pytest.mark.parametrize(
    ("text", "transform"),
    [
        ("y = DFT(x)", "fft"),
        ("y = DFT<onesided=1>(x)", "rfft"),
        ("y = DFT<inverse=1>(x, n)", "ifft"),
        ("twice = Add(n, n)  y = DFT<onesided=1>(x, twice)", "rfft"),
        ("window = HannWindow(frame)  y = STFT(x, hop, window)", "rfft"),
        ('y = STFT<onesided=0>(x, hop, "", n)', "fft"),
    ],
)
def test_open_lengths_go_through_the_fft(text, transform):
    model = parsed(f"""g (float[batch, samples, 1] x) => (y)
        <int64 one = {{1}}, int64 hop = {{4}}, int64 frame = {{16}}> {{
        dims = Shape(x)  n = Gather(dims, one)  {text} }}""")
    spec = graphc.from_onnx(model).to_dict()
    assert "params" not in spec
    assert re.search(rf"\b{transform}\(", str(spec))
    feeds = [random_feeds(model, batch=2, samples=37), random_feeds(model, batch=1, samples=64)]
    assert_matches_runtime(model, *feeds, atol=1e-4)
