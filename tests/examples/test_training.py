"""The examples that train, on their real data."""

import json
import re
import runpy
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from safetensors.numpy import load_file

import graphc
from graphc.cli import main
from tests.corpus import EXAMPLES

on_each_backend = pytest.mark.parametrize("backend", ["numpy", "native"])


def make_digits(path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["make_digits.py", str(path)])
        runpy.run_path(str(EXAMPLES / "make_digits.py"), run_name="__main__")


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    make_digits(path := tmp_path_factory.mktemp("digits") / "build" / "digits.npz")
    return path


def run(name, *options):
    arguments = ["run", EXAMPLES / f"{name}.yaml", "--json", *options]
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def feeding(digits):
    return ["-i", f"train={digits}", "-i", f"held_out={digits}"]


def test_no_held_out_image_is_trained_on(digits):
    with np.load(digits) as data:
        train, held_out = (set(map(bytes, data[f"{p}.images"])) for p in ("train", "held_out"))
    assert (len(train), len(held_out), train & held_out) == (1437, 360, set())


def test_the_classifier_of_the_readme(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(EXAMPLES)
    make_digits("build")
    readme = (EXAMPLES.parent / "README.md").read_text(encoding="utf-8").replace("\\\n", "")
    for command in re.findall(r"(?m)^graphc (run examples/classifier/.*)", readme):
        result = CliRunner().invoke(main, shlex.split(command, comments=True))
        assert result.exit_code == 0, result.output
    found, true = (
        np.genfromtxt(f"build/{name}.csv", delimiter=",", names=True)["digit"]
        for name in ("predictions", "held_out")
    )
    assert np.mean(found == true) > 0.97


def test_make_digits_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "sklearn.datasets", None)
    with pytest.raises(SystemExit, match="pip install scikit-learn"):
        make_digits(tmp_path / "digits.npz")


@on_each_backend
def test_digits_gets_95_percent_of_held_out_rows(digits, backend, tmp_path):
    state = tmp_path / "state"
    outputs = run("digits", *feeding(digits), "--runs", 20, "--backend", backend, "--state", state)
    net = load_file(state)
    with np.load(digits) as data:
        hidden = data["held_out.images"] @ net["net.hidden.weight"].T + net["net.hidden.bias"]
        logits = np.maximum(hidden, 0) @ net["net.last.weight"].T + net["net.last.bias"]
        accuracy = np.mean(logits.argmax(axis=1) == data["held_out.labels"])
    assert accuracy >= 0.95
    assert outputs["accuracy"] == pytest.approx(accuracy)


@on_each_backend
@pytest.mark.parametrize("name", ["digits", "digits_replicas"])
def test_resuming_equals_not_stopping(digits, name, backend, tmp_path):
    def train(state, runs):
        options = ["--backend", backend, "--runs", runs, "--state", tmp_path / state]
        return run(name, *feeding(digits), *options)

    halfway, resumed, whole = train("resumed", 1), train("resumed", 1), train("whole", 2)
    assert halfway != resumed == whole
    np.testing.assert_equal(load_file(tmp_path / "resumed"), load_file(tmp_path / "whole"))


@on_each_backend
def test_four_replicas_reach_the_weights_of_one_with_four_times_the_batch(digits, backend):
    def trained(name, batch):
        program = graphc.load(EXAMPLES / f"{name}.yaml", {"batch": batch})
        with program.session(backend) as session, np.load(digits) as data:
            session.run(dict(data))
            return {k: x for k, x in session.variables.items() if k.startswith("net.")}

    one, four = trained("digits", 32), trained("digits_replicas", 8)
    assert len(one) == 4
    for name, weights in one.items():
        np.testing.assert_array_equal(four[name], [four[name][0]] * 4)
        np.testing.assert_allclose(four[name][0], weights, rtol=0, atol=1e-4)


@on_each_backend
def test_recurrent_learns_to_add(backend):
    """No constant answer has a loss below 1 / 6, the variance of the sum."""
    assert run("recurrent", "--runs", 10, "--backend", backend)["loss"] < 0.02
