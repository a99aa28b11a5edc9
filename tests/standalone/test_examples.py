"""The examples of exported C, each built and run by its make target."""

import json
import re
import shutil
import sys
from itertools import accumulate
from pathlib import Path

import numpy as np
import pytest

from tests import ROOT
from tests.cli.harness import graphc
from tests.corpus import EXAMPLES
from tests.needs import need
from tests.standalone.targets import run

GRAPHC = Path(sys.executable).with_name("graphc")
BOARD_TOOLS = "arm-none-eabi-gcc", "qemu-system-arm"
MINILM = "Xenova/all-MiniLM-L6-v2"


def make_command(name, folder):
    return [shutil.which("make"), "-s", f"example-{name}", f"GRAPHC={GRAPHC}", f"BUILD={folder}"]


def output(command, cwd=None):
    done = run(command, cwd)
    assert done.returncode == 0, (done.stdout + done.stderr)[-3000:]
    return done.stdout


def make(name, folder, *tools):
    for tool in tools:
        need(tool)
    return output(make_command(name, folder), ROOT)


def numbers(pattern, text):
    return np.array(re.findall(pattern, text, re.MULTILINE), float)


@pytest.mark.parametrize("name", ["kalman/tracker", "gestures/learner", "wasm/regression"])
def test_spec_passes_its_tests_without_warnings(name):
    path = EXAMPLES / "c" / f"{name}.yaml"
    assert graphc("check", "--strict", path)[:2] == (0, "")
    status, report, _ = graphc("test", path)
    assert status == 0, report


def board_noise(*shape):
    """What `normal` of noise.h gives from the seed 1."""
    draws = range(12 * np.prod(shape))
    seeds = list(accumulate(draws, lambda s, _: (s * 1664525 + 1013904223) % 2**32, initial=1))
    return ((np.array(seeds[1:]) >> 8) / 2**24 - 0.5).reshape(*shape, 12).sum(axis=-1)


def tracking_errors(dt=0.1):
    """The flight of kalman/main.c, through the textbook's filter."""
    push = [dt**2 / 2, dt]
    a, h, q = (np.kron(m, np.eye(3)) for m in ([[1, dt], [0, 1]], [[1, 0]], np.outer(push, push)))
    position, velocity = np.array([20.0, 0, 5]), np.array([0, 3, 0.5])
    x, p, squares = np.zeros(6), 1e4 * np.eye(6), []
    for noise in 2 * board_noise(1000, 3):
        velocity[:2] -= dt * 0.02 * position[:2]
        position += dt * velocity
        x, p = a @ x, a @ p @ a.T + q
        gain = p @ h.T @ np.linalg.inv(h @ p @ h.T + 4 * np.eye(3))
        x, p = x + gain @ (position + noise - h @ x), p - gain @ h @ p
        squares.append([noise @ noise, np.sum((h @ x - position) ** 2)])
    return np.sqrt(np.mean(squares, axis=0))


def test_kalman_filter_tracks_as_numpy_does_in_16_kb(tmp_path):
    printed = make("kalman", tmp_path, *BOARD_TOOLS)
    raw, filtered = numbers(r"^RMS error .* (\S+) m$", printed)
    assert [raw, filtered] == pytest.approx(tracking_errors(), abs=1e-3)
    assert filtered < raw / 2

    firmware, image = tmp_path / "kalman" / "firmware.elf", tmp_path / "image"
    output(["arm-none-eabi-objcopy", "-O", "binary", firmware, image])
    [flash] = numbers(r"^flash: (\d+)", printed)
    assert flash == pytest.approx(image.stat().st_size, abs=8)
    assert flash < 16_000
    assert not re.search("malloc|printf", output(["arm-none-eabi-nm", firmware]))


def test_classifier_learns_on_the_board(tmp_path):
    printed = make("gestures", tmp_path, *BOARD_TOOLS)
    accuracies, steps = numbers(r"^held-out accuracy (\S+) after (\d+)", printed).T
    # These are Adam's own counts, so no held-out example was learnt from.
    assert steps.tolist() == [0, 400, 800, 1200, 1600, 2000]
    assert accuracies[0] < 0.4
    assert accuracies[-1] > 0.9


def test_webassembly_module_matches_scikit_learn(tmp_path):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    printed = make("wasm", tmp_path, "clang", "wasm-ld", "node")
    model, expected = GaussianProcessRegressor(kernels.RBF(1.5), alpha=0.1**2, optimizer=None), []
    for length in 4, 10, 300:
        x = np.linspace(0, 6, length)
        model.fit(x[:, None], np.sin(x))
        expected += zip(*model.predict([[1], [4], [8]], return_std=True), strict=True)
    np.testing.assert_allclose(numbers(r"= (\S+) \+- (\S+)$", printed), expected, atol=1e-4)
    assert re.search(r"regression\.yaml:\d+: assertion failed: scale > 0\n", printed)


def minilm_tokenizer():
    """The model's own, but with no padding, and cut where minilm/main.c cuts."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    settings = json.loads(Path(hf_hub_download(MINILM, "tokenizer.json")).read_bytes())
    settings["padding"], settings["truncation"]["max_length"] = None, 256
    tokenizer = Tokenizer.from_str(json.dumps(settings))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def assert_similarities(printed, count):
    """Each row of the table ends with its sentence."""
    import onnxruntime
    from huggingface_hub import hf_hub_download

    tokenizer = minilm_tokenizer()
    model = onnxruntime.InferenceSession(hf_hub_download(MINILM, "onnx/model.onnx"))
    rows = re.findall(rf"^((?:[ -]\d\.\d+ ){{{count}}}) (.*)$", printed, re.MULTILINE)
    assert len(rows) == count
    embeddings = []
    for _, sentence in rows:
        ids = np.array([tokenizer.encode(sentence).ids])
        feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        pooled = model.run(None, feeds)[0][0].mean(axis=0)
        embeddings.append(pooled / np.linalg.norm(pooled))
    found = np.array([cosines.split() for cosines, _ in rows], float)
    np.testing.assert_allclose(found, np.inner(embeddings, embeddings), atol=1e-4)


@pytest.mark.hub
def test_minilm_matches_tokenizers_and_onnxruntime(tmp_path):
    assert_similarities(make("minilm", tmp_path, "gcc"), 4)

    command = [tmp_path / "minilm" / name for name in ("similar", "minilm.weights", "vocab.txt")]
    awkward = [
        "",
        "  Don't\tUNTOKENIZABLE snake_case ##ing, $3.50 (e-mail)!",
        f"{'x' * 100} {'y' * 101} end",
        "more than it has room for " * 50,
    ]
    assert_similarities(output([*command, *awkward]), len(awkward))
    refused = run([*command, "café"])
    assert (refused.returncode, refused.stderr) == (1, "café: only printable ASCII is handled\n")


@pytest.mark.parametrize(
    ("name", "package"),
    [
        ("kalman", "gcc-arm-none-eabi"),
        ("gestures", "gcc-arm-none-eabi"),
        ("wasm", "clang"),
        ("minilm", "gcc"),
    ],
)
def test_missing_tool_is_named_with_its_package(name, package, tmp_path, monkeypatch):
    command = make_command(name, tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    done = run(command, ROOT)
    assert done.returncode != 0
    assert re.search(f"needs .*: run `apt install {package}", done.stderr)
