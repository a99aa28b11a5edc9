import json
import math
import os
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.cli.harness import (
    ASCII_LOCALE,
    COUNTER,
    failure,
    files_in,
    finished,
    graphc,
    graphc_process,
    on_terminal,
)

KINDS = """\
graphc: 1
constants:
  half: {type: "bf16[2]", value: [1.5, -2]}
  big: {type: u64, value: 18446744073709551615}
outputs:
  - half
  - big
  - flags: "[true, false]"
  - odd: "[inf, -inf, nan]"
  - empty: zeros([0, 2])
  - net.w: eye(2, dtype=i8)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("counter.yaml").write_text(COUNTER)
    Path("kinds.yaml").write_text(KINDS)


def outputs_of(*arguments):
    status, stdout, stderr = graphc("run", *arguments, "--json")
    assert (status, stderr) == (0, "")
    return json.loads(stdout)


def test_outputs_are_printed_with_their_types():
    status, stdout, stderr = graphc("run", "kinds.yaml")
    assert (status, stderr) == (0, "")
    assert stdout.splitlines() == [
        "half: bf16[2] = [ 1.5, -2. ]",
        "big: u64[] = 18446744073709551615",
        "flags: bool[2] = [true, false]",
        "odd: f32[3] = [ inf, -inf,  nan]",
        "empty: f32[0, 2] = []",
        "net.w: i8[2, 2] =",
        "[[1, 0],",
        " [0, 1]]",
    ]


def test_json():
    outputs = outputs_of("kinds.yaml")
    assert math.isnan(outputs["odd"].pop())
    assert outputs == {
        "half": [1.5, -2],
        "big": 2**64 - 1,
        "flags": [True, False],
        "odd": [math.inf, -math.inf],
        "empty": [],
        "net.w": [[1, 0], [0, 1]],
    }


@pytest.mark.parametrize("name", ["out.npz", "new/OUT.NPZ", "out.safetensors"])
def test_outputs_go_to_a_file(name):
    assert graphc("run", "kinds.yaml", "-o", name) == (0, "", f"wrote 6 outputs to {name}\n")
    is_npz = name.lower().endswith(".npz")
    saved = dict(np.load(name)) if is_npz else load_file(name)
    assert saved["half"].dtype.name == ("float32" if is_npz else "bfloat16")
    assert (saved["half"].tolist(), saved["empty"].shape) == ([1.5, -2], (0, 2))
    np.testing.assert_array_equal(saved["net.w"], np.eye(2, dtype=np.int8), strict=True)
    np.testing.assert_array_equal(saved["big"], np.array(2**64 - 1, np.uint64), strict=True)


def test_json_and_a_file_together():
    assert outputs_of("counter.yaml", "-o", "out.npz")["y"] == [1, 1]
    assert np.load("out.npz")["y"].tolist() == [1, 1]


@pytest.mark.parametrize(
    "options", [[], ["-O0"], ["--backend", "interpreter"], ["--timeout", "60"]]
)
def test_runs_share_a_session(options):
    outputs = outputs_of("counter.yaml", "--runs", 4, *options)
    assert outputs == {"count": 4, "y": [1, 1]}


def test_state_lasts_from_command_to_command():
    graphc("build", "counter.yaml")
    counts = [
        outputs_of(program, "--state", "new/state", "--runs", 2)["count"]
        for program in ("counter.yaml", "build/counter.gcir", "counter.yaml")
    ]
    assert counts == [2, 4, 6]
    assert load_file("new/state")["runs"] == 6


def test_a_spec_is_built_for_its_inputs_and_a_gcir_names_the_param():
    assert outputs_of("counter.yaml", "-i", "x=[1, 2, 3]")["y"] == [1, 2, 3]
    graphc("build", "counter.yaml")
    assert "--set n=3" in failure(1, "run", "build/counter.gcir", "-i", "x=[1, 2, 3]")
    assert "G0521" in failure(1, "run", "build/counter.gcir", "--set", "n=3")


@pytest.mark.parametrize(
    ("status", "arguments", "words"),
    [
        (2, ["--runs", "0"], "--runs"),
        (2, ["--timeout", "0"], "--timeout"),
        (2, ["--timeout", "nan"], "--timeout"),
        (2, ["-i", "x"], "not NAME=VALUE"),
        (2, ["-i", "x=1", "-i", "x=2"], "given twice"),
        (2, ["-o", "out.txt"], "must end in"),
        (2, ["--state", "./out.npz"], "would overwrite"),
        (1, ["-i", "y=1"], "unknown input `y`"),
        (1, ["-i", "divisor=0.5"], "G0704"),
        (1, ["--set", "m=1"], "`m`"),
        (1, ["--state", "kinds.yaml"], "G0502"),
        (1, ["--state", "."], "it is a folder"),
        (1, ["--state", "n" * 300], "too long"),
        (1, ["-o", "counter.yaml/out.npz"], "not a folder"),
        (3, ["-i", "divisor=0"], "--> counter.yaml:12:10"),
        (3, ["--backend", "ipu", "--ipu-python", "missing"], "G1401"),
    ],
)
def test_a_failure_changes_no_file(status, arguments, words):
    command = ["run", "counter.yaml", "--state", "state", "-o", "out.npz"]
    assert graphc(*command).status == 0
    before = files_in(".")
    assert words in failure(status, *command, *arguments)
    assert files_in(".") == before


def test_a_failure_in_a_later_run_saves_nothing():
    Path("counter.yaml").write_text(COUNTER + "assert:\n  - runs < 3\n")
    assert "runs < 3" in failure(3, "run", "counter.yaml", "--runs", 9, "--state", "state")
    assert not Path("state").exists()


def test_a_state_that_cannot_be_saved_leaves_no_output_file():
    Path("odd.yaml").write_text("graphc: 1\nvariables: {__metadata__: 1}\noutputs: [__metadata__]")
    assert "G0530" in failure(1, "run", "odd.yaml", "--state", "state", "-o", "out.npz")
    assert {path.suffix for path in files_in(".")} == {".yaml"}


def test_the_state_of_another_program_is_left_alone():
    graphc("run", "counter.yaml", "--state", "state")
    before = files_in(".")
    assert "belongs to another program" in failure(1, "run", "kinds.yaml", "--state", "state")
    assert files_in(".") == before


def test_a_damaged_gcir():
    graphc("build", "counter.yaml", "-o", "cut.gcir")
    os.truncate("cut.gcir", 100)
    assert "truncated" in failure(1, "run", "cut.gcir")


def test_a_spec_with_its_extension_in_capitals():
    Path("SPEC.JSON").write_text('{\n\t"graphc": 1,\n\t"outputs": {"y": 1e2}\n}')
    Path("counter.yaml").rename("COUNTER.YML")
    assert (outputs_of("SPEC.JSON"), outputs_of("COUNTER.YML")["count"]) == ({"y": 100}, 1)


@pytest.mark.parametrize("arguments", [["run", "--json"], ["build", "--emit", "ir"]])
def test_a_closed_pipe_is_no_failure(arguments):
    reading, writing = os.pipe()
    os.close(reading)
    result = graphc_process(*arguments, "counter.yaml", stdout=writing)
    os.close(writing)
    assert (result.status, result.stderr) == (0, "")


def test_a_result_that_cannot_be_printed_saves_no_state():
    with Path("counter.yaml").open() as read_only:
        result = graphc_process("run", "counter.yaml", "--state", "state", stdout=read_only)
    assert result.status == 1
    assert result.stderr.startswith("error[G0530]: cannot write `<stdout>`")
    assert not Path("state").exists()


def test_names_beyond_an_ascii_locale():
    name = "gr\xf6\xdfe"
    text = f"graphc: 1\nparams: {{\xe4: a}}\ninputs: {{{name}: i8}}\noutputs: [{name}]\n"
    Path(f"{name}.yaml").write_text(text + "assert: [\xe4 == '\xf6']", encoding="utf-8")
    Path(f"{name}.csv").write_text("7")
    options = ["-i", f"{name}={name}.csv", "--set", "\xe4=\xf6", "--state", f"{name}.state"]
    result = graphc_process("run", f"{name}.yaml", *options, env=ASCII_LOCALE)
    assert result == (0, f"{name}: i8[] = 7\n", "")
    assert Path(f"{name}.state").exists()


@pytest.mark.parametrize(
    ("env", "has_colour"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_colour_on_a_terminal(env, has_colour):
    with on_terminal("build", "absent.yaml", env=env) as (process, terminal):
        shown = terminal.read_until()
        assert finished(process).status == 1
    assert "error[G0501]" in shown
    assert ("\x1b[" in shown) == has_colour


def test_no_colour_off_a_terminal():
    assert "\x1b" not in failure(1, "build", "absent.yaml")
