"""Making programs, and `Program.run`."""

import json

import numpy as np
import pytest

import graphc
import graphc.program
from graphc import TensorInfo
from tests.runtime.programs import ACCUMULATOR, BACKENDS, refusal, values_of

SPEC = {
    "graphc": 1,
    "params": {"n": 2, "scale": 1.0},
    "inputs": {"a": "f32[n]", "b": "f32[n]"},
    "outputs": {"dot": "a @ b * scale", "n": "n"},
}


def feeds(size):
    return {"a": np.arange(size, dtype=np.float32), "b": np.ones(size, np.float32)}


@pytest.fixture
def builds(monkeypatch):
    """The value of `n` in each build that is made for other shapes."""
    made, build = [], graphc.program.program_of

    def counting(spec, params, optimize):
        made.append(params["n"])
        return build(spec, params, optimize)

    # Imported first, so that only the builds that `Program.run` makes are counted.
    graphc.compile(SPEC)
    monkeypatch.setattr(graphc.program, "program_of", counting)
    return made


@pytest.mark.parametrize("optimize", [False, True])
def test_every_way_to_make_a_program(tmp_path, optimize):
    path, options = tmp_path / "dot.json", {"params": {"n": 3, "scale": 2}, "optimize": optimize}
    path.write_text(json.dumps(SPEC))
    for program in (
        graphc.load(path, **options),
        graphc.load(str(path), **options),
        graphc.loads(json.dumps(SPEC), **options),
        graphc.compile(SPEC, **options),
        graphc.compile(graphc.Spec.model_validate(SPEC), **options),
    ):
        assert program.inputs == {"a": TensorInfo("f32", (3,)), "b": TensorInfo("f32", (3,))}
        assert program.outputs == {"dot": TensorInfo("f32"), "n": TensorInfo("i64")}
        outputs = program.run(feeds(3))
        assert values_of(outputs) == {"dot": 6, "n": 3}
        assert {type(array) for array in outputs.values()} == {np.ndarray}


def test_optimize_false_keeps_what_the_passes_remove():
    text = "graphc: 1\ninputs: {x: f32}\noutputs: {y: exp(x) + exp(x)}"
    assert [len(graphc.loads(text, optimize=on).ir.main.ops) for on in (False, True)] == [3, 2]


def test_a_bad_spec_raises_from_load_and_not_from_check(tmp_path):
    path = tmp_path / "bad.yaml"
    path.write_text("graphc: 1\noutputs:\n  y: nowhere\n")
    diagnostic = refusal(graphc.SpecError, graphc.load, path)
    assert (diagnostic.file, diagnostic.line, diagnostic.column) == (str(path), 3, 6)
    assert [found.to_dict() for found in graphc.check(path)] == [diagnostic.to_dict()]
    assert [found.code for found in graphc.check(tmp_path / "absent.gcir")] == ["G0501"]


def test_all_errors_derive_from_error():
    for kind in (graphc.SpecError, graphc.InputError, graphc.RunError, graphc.BackendError):
        assert issubclass(kind, graphc.Error)


def test_a_constant_from_numpy_is_copied():
    weights = np.float32([1, 2])
    program = graphc.compile({"graphc": 1, "constants": {"w": weights}, "outputs": ["w"]})
    weights[0] = 9
    assert values_of(program.run()) == {"w": [1, 2]}


def test_params_are_inferred_and_builds_are_cached(builds):
    program = graphc.compile(SPEC, {"scale": 2})
    for size in (5, 2, 0, 5, 0, 2):
        assert values_of(program.run(feeds(size))) == {"dot": size * (size - 1), "n": size}
    assert builds == [5, 0]
    assert program.inputs["a"].shape == (2,)


def test_the_cache_keeps_the_32_builds_that_were_used_last(builds):
    program, sizes = graphc.compile(SPEC), range(3, 3 + 32)
    for size in (*sizes, 3, 99, 3, 4):
        program.run(feeds(size))
    assert builds == [*sizes, 99, 4]


def test_one_build_and_one_session_serve_all_sizes(builds, monkeypatch):
    inputs = SPEC["inputs"] | {"c": "f32[m, n]"}
    outputs = {"y": "c @ (a * b)"}
    program = graphc.compile(SPEC | {"sizes": ["m"], "inputs": inputs, "outputs": outputs})
    assert program.inputs["c"].shape == ("m", 2)
    sessions, make = [], graphc.Program.session
    monkeypatch.setattr(graphc.Program, "session", lambda *x: sessions.append(x) or make(*x))
    for m, n in [(1, 2), (4, 2), (4, 3), (2, 3), (9, 2)]:
        found = program.run(feeds(n) | {"c": np.ones((m, n), np.float32)})
        assert values_of(found) == {"y": [n * (n - 1) / 2] * m}
    assert (builds, len(sessions)) == ([3], 2)


def test_params_are_inferred_from_lists():
    assert graphc.compile(SPEC).run({"a": [1, 2, 3], "b": [1, 1, 2]})["dot"] == 9


def test_inputs_that_disagree_are_both_named():
    inputs = feeds(3) | {"b": np.ones(4)}
    text = str(refusal(graphc.InputError, graphc.compile(SPEC).run, inputs))
    assert all(word in text for word in ("`n`", "`a`", "`b`", "3", "4"))


def test_a_build_for_new_shapes_needs_neither_the_spec_nor_its_folder(tmp_path, monkeypatch):
    np.save(tmp_path / "w.npy", np.float32(3))
    spec = SPEC | {"constants": {"w": {"file": "w.npy"}}, "outputs": {"y": "(a + b) * w"}}
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    monkeypatch.chdir(tmp_path)
    program = graphc.load("spec.json")
    (tmp_path / "spec.json").unlink()
    monkeypatch.chdir(tmp_path.parent)
    assert values_of(program.run(feeds(3))) == {"y": [3, 6, 9]}


@pytest.mark.parametrize("backend", BACKENDS)
def test_each_run_starts_from_the_initial_state(backend):
    program = graphc.loads(ACCUMULATOR)
    program.session(backend).run()
    assert [program.run(backend=backend)["after"].tolist() for _ in range(2)] == [[1, 2]] * 2


@pytest.mark.parametrize("backend", ["cuda", "nunpy", None])
def test_there_is_no_fallback_for_a_back_end_that_cannot_run(backend):
    program = graphc.loads(ACCUMULATOR)
    for start in (program.run, program.session):
        diagnostic = refusal(graphc.BackendError, start, backend=backend)
        assert diagnostic.code == "G0820"
        assert f"`{backend}`" in diagnostic.message
