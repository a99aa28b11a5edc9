"""Every example passes its own tests, run as a user would run them."""

import json
import runpy
import subprocess
import sys

import pytest
import yaml

from tests.cli.harness import graphc
from tests.corpus import EXAMPLE_SPECS, EXAMPLES

GENERATE = EXAMPLES / "generate.py"


def python(*arguments, cwd=None):
    """The standard output of a command that must succeed."""
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, encoding="utf-8", cwd=cwd, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def cases_of(path):
    return yaml.safe_load(path.read_bytes())["tests"]


@pytest.mark.parametrize("flags", [[], ["-O0"]], ids=["optimised", "plain"])
@pytest.mark.parametrize("path", EXAMPLE_SPECS)
def test_example_passes_its_tests(path, flags):
    status, report, _ = graphc("test", path, "--backend", "numpy", *flags)
    assert status == 0, report
    assert f"{len(cases_of(path))} passed, 0 failed" in report


@pytest.mark.parametrize("path", EXAMPLE_SPECS)
def test_example_has_no_warnings(path):
    assert graphc("check", "--strict", path)[:2] == (0, "")


def test_nested_runs_from_its_gcir_file_without_inputs(tmp_path):
    python("-m", "graphc", "build", EXAMPLES / "nested.yaml", cwd=tmp_path)
    printed = python("-m", "graphc", "run", "build/nested.gcir", "--json", cwd=tmp_path)
    assert json.loads(printed) == cases_of(EXAMPLES / "nested.yaml")[0]["expect"]


def test_counter_goes_on_from_its_state_file(tmp_path):
    command = ["-m", "graphc", "run", EXAMPLES / "counter.yaml", "--json", "--state", "state"]
    firsts = [json.loads(python(*command, cwd=tmp_path))["first"] for _ in range(2)]
    assert firsts == [0, 5]


@pytest.mark.hub
def test_generate_continues_prompts_of_different_lengths():
    """The text is what greedy `generate` gives in transformers."""
    first = "My favourite thing about compilers is"
    second = "In a shocking finding, scientists discovered a herd of"
    assert python(GENERATE, first, second, "--tokens", "10").splitlines() == [
        f"{first} that they are very easy to use. They are",
        f"{second} sheep that had been bred to be more aggressive than",
    ]


@pytest.mark.hub
def test_chat_remembers_the_turn_before_with_eight_bits(tmp_path):
    model = tmp_path / "small.gcir"
    assert graphc("build", EXAMPLES / "smollm2.yaml", "--set", "bits=8", "-o", model).status == 0
    assert model.stat().st_size < 150e6
    questions = "What is the capital of France?", "And of Italy?"
    printed = python(EXAMPLES / "chat.py", *questions, "--model", model, "--tokens", "7")
    assert printed == "The capital of France is Paris.\nThe capital of Italy is Rome.\n"


def generate_fails(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [str(GENERATE), *arguments])
    with pytest.raises(SystemExit) as stop:
        runpy.run_path(str(GENERATE), run_name="__main__")
    return stop.value.code


@pytest.mark.parametrize("package", ["tokenizers", "huggingface_hub"])
def test_generate_says_what_to_install(monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)
    assert generate_fails(monkeypatch, "Hello").startswith(f"{package} is missing: run `pip")


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ([""], "the prompt is empty"),
        (["Hello", "--tokens", "0"], "at least 1"),
        pytest.param(["Hello", "--tokens", "1024"], "must fit in 1024", marks=pytest.mark.hub),
    ],
)
def test_generate_refuses_wrong_arguments(monkeypatch, capsys, arguments, reason):
    assert generate_fails(monkeypatch, *arguments) == 2
    assert reason in capsys.readouterr().err
