"""`graphc run --each`, and the states, logs and checkpoints of long commands."""

import json
import re
import signal
from pathlib import Path

import numpy as np
import pytest

from tests.cli.harness import (
    failure,
    files_in,
    finished,
    graphc,
    graphc_process,
    on_terminal,
    started,
)

FIT = """\
graphc: 1
name: fit
sizes: [batch]
inputs:
  x: f32[batch, 2]
  y: f32[batch]
variables:
  w: zeros([2])
nodes:
  loss: mean((x @ w - y) ** 2)
updates:
  w: w - 0.0001 * grad(loss, w)
outputs: [loss]
"""
TRAIN = ["run", "fit.yaml", "--each", "x=t.csv:a,b", "--each", "y=t.csv", "--batch", "2"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("fit.yaml").write_text(FIT)
    Path("t.csv").write_text("when,a,b,y\nMon,1,2,3\nTue,0,1,1\nWed,2,0,2\n")


def spec(text):
    Path("spec.yaml").write_text(f"graphc: 1\n{text}")
    return ["run", "spec.yaml"]


def test_training_is_gradient_descent():
    x, y, w, losses = np.array([[1, 2], [0, 1], [2, 0]]), np.array([3, 1, 2]), np.zeros(2), []
    for rows in [[0, 1], [2]] * 2:
        error = x[rows] @ w - y[rows]
        losses.append(np.mean(error**2))
        w -= 0.0001 * 2 * error @ x[rows] / len(rows)
    result = graphc(*TRAIN, "--epochs", 2, "--json", "--save-state", "w.safetensors")
    np.testing.assert_allclose(json.loads(result.stdout)["loss"], losses, 1e-6)
    assert result.stderr.startswith(f"epoch 1/2: loss {np.average(losses[:2], 0, [2, 1]):.4g}\n")
    reading = spec("variables: {w: 'zeros([2])'}\noutputs: [w]")
    shown = graphc(*reading, "--json", "--load-state", "w.safetensors").stdout
    np.testing.assert_allclose(json.loads(shown)["w"], w, 1e-6)


def test_a_compiled_program_takes_batches():
    graphc("build", "fit.yaml", "-o", "fit.gcir")
    assert graphc("run", "fit.gcir", *TRAIN[2:]) == graphc(*TRAIN)


@pytest.mark.parametrize(("replicas", "shape"), [(1, [4, 3]), (2, [2, 3])])
def test_the_batch_and_the_rows_set_params(replicas, shape):
    np.save("x.npy", np.zeros((8, 3)))
    text = f"target: {{replicas: {replicas}}}\nparams: {{b: 1, m: 1}}\ninputs: {{x: 'f32[b, m]'}}\n"
    command = [*spec(text + "outputs: {shape: '[b, m]'}"), "--each", "x=x.npy", "--json"]
    shapes = np.reshape(json.loads(graphc(*command, "--batch", 4).stdout)["shape"], (-1, 2))
    assert shapes.tolist() == [shape] * 2 * replicas
    assert len(json.loads(graphc(*command).stdout)["shape"]) == 8 // replicas
    assert "give `--batch 4` or `--batch 8`" in failure(1, *command, "--batch", 6)
    pinned = failure(1, *command, "--batch", 8, "--set", "b=2")
    assert pinned.endswith(f"give `--batch {2 * replicas}`\n\n")


def test_long_outputs_are_abridged_and_vast_ones_cut_short():
    text = "inputs: {x: i64}\noutputs: [x, vast: 'zeros([50000], i64) + x']"
    result = graphc(*spec(text), "--each", f"x={list(range(200))}")
    assert result.stdout.startswith(
        "x: i64[200] = [  0,   1,   2, ..., 197, 198, 199]\nvast: i64[50000] = [199,"
    )
    assert "only the last run's value is shown of `vast`" in result.stderr


def test_one_run_writes_a_table_too():
    command = spec("outputs: {a: '[[1, 2], [3, 4]]', b: 0.1}")
    graphc(*command, "-o", "out.tsv")
    assert Path("out.tsv").read_text() == "a[0]\ta[1]\tb\n1\t2\t0.1\n3\t4\t0.1\n"


def test_repeated_runs_are_logged():
    command = spec("variables: {n: 0}\nupdates: {n: n + 2}\noutputs: [n]")
    assert graphc(*command, "--runs", 3, "--log", "logs/n.csv").stdout == "n: i64[] = 4\n"
    assert Path("logs/n.csv").read_text() == "run,n\n1,0\n2,2\n3,4\n"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--runs", 2], "repeat it with --epochs"),
        (["--seed", 2], "--seed needs --shuffle"),
        (["--allow-missing"], "needs --load-state or --state"),
        (["--checkpoint-every", 1], "needs --save-state or --state"),
        (["--state", "a", "--save-state", "b"], "give either"),
        (["--load-state", "a", "--save-state", "a"], "would overwrite `a`"),
        (["--log", "t.csv"], "would overwrite `t.csv`"),
        (["-o", "t.csv"], "would overwrite `t.csv`"),
        (["-o", "a.csv", "--log", "a.csv"], "would overwrite `a.csv`"),
        (["--log", "log.txt"], "must end in `.csv` or `.tsv`"),
    ],
)
def test_options_that_do_not_go_together(options, words):
    before = files_in(".")
    assert words in failure(2, *TRAIN, *options)
    assert files_in(".") == before


def test_a_state_is_loaded_in_part_after_a_variable_is_added():
    graphc(*spec("variables: {a: 1}\nupdates: {a: a + 1}\noutputs: [a]"), "--state", "s")
    grown = [*spec("variables: {a: 1, b: 7}\noutputs: [a, b]"), "--json", "--state", "s"]
    assert "--allow-missing" in failure(1, *grown)
    result = graphc(*grown, "--allow-missing")
    assert result[1:] == ('{"a": 2, "b": 7}\n', "not in s, and so not loaded: `b`\n")
    assert graphc(*grown).stdout == result.stdout
    assert "G0711" in failure(1, *TRAIN, "--save-state", "s")


LONG = [
    *TRAIN,
    "--epochs",
    1500,
    "--shuffle",
    "--save-state",
    "w",
    "--log",
    "log.csv",
    "-o",
    "y.npz",
]


@pytest.mark.slow
def test_a_command_that_is_killed_again_and_again_ends_with_the_same_files():
    assert graphc_process(*LONG).status == 0
    expected = files_in(".")
    for name in ("w", "log.csv", "y.npz"):
        Path(name).unlink()
    messages = ""
    for number, options in [
        (signal.SIGKILL, ["--checkpoint-every", 0.01]),
        (signal.SIGINT, []),
    ] * 2:
        with started(*LONG, *options) as process:
            messages += "".join(process.stderr.readline() for _ in range(150))
            process.send_signal(number)
            assert finished(process).status in (-number, 128 + number)
        assert [*Path("w.checkpoints").glob("*/state.safetensors")]
        assert not Path("w").exists()
    assert messages.count("resuming from a checkpoint") == 3
    assert graphc_process(*LONG).status == 0
    assert files_in(".") == expected


def test_a_timeout_leaves_a_checkpoint():
    command = [*spec("variables: {n: 0}\nupdates: {n: n + 1}\noutputs: [n]"), "--backend", "numpy"]
    command += ["--runs", 10**12, "--state", "s", "--timeout", 0.2]
    assert "holds a checkpoint after run" in failure(3, *command)
    assert "resuming from a checkpoint" in failure(3, *command)
    assert "is of another program, state, data or options" in failure(3, *command, "--runs", 10**11)


@pytest.mark.slow
def test_the_bar_shows_the_running_loss():
    np.save("x.npy", np.ones((10**6, 2), np.float32))
    np.save("y.npy", np.ones(10**6, np.float32))
    each = ["--each", "x=x.npy", "--each", "y=y.npy", "--batch", 1, "--epochs", 99]
    with on_terminal("run", "fit.yaml", *each) as (_, terminal):
        pattern = r"epoch 1/99 .*%.* loss \d"
        assert re.search(pattern, terminal.read_until(pattern))


@pytest.mark.parametrize("option", ["--profile", "--check-nan"])
def test_a_debugging_session_joins_the_outputs_of_a_fixed_batch(option):
    command = [*spec("inputs: {x: 'i64[2]'}\noutputs: {y: x * 2}"), "--each", "x=[1, 2, 3, 4]"]
    assert graphc(*command, "--json", option).stdout == '{"y": [2, 4, 6, 8]}\n'
