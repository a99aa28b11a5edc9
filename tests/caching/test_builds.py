"""A cached build is like a new one, and never outlives what it was made from."""

import json
import os
import shutil
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

import graphc
from graphc.api import load_lazily
from tests import ROOT
from tests.cli import harness
from tests.mock_hub import mock_hub, npy
from tests.onnx_import.models import node_model
from tests.runtime.programs import refusal

SPEC = """\
graphc: 1
imports: {lib: lib.yaml, nn: "std:nn"}
params: {n: 2, scale: 1}
inputs:
  x: {type: "f32[n]", default: "ones([n])"}
  divisor: {type: i64, default: 1}
constants:
  w: {file: w.npy}
nodes:
  spare: x + 1
outputs:
  y: lib.grown(x) * (w + 1) * scale
  q: 6 // divisor
tests:
  - inputs: {x: {file: case.npy}}
"""
LIBRARY = "{graphc: 1, graphs: {grown: {inputs: [v], outputs: {u: v * 2}}}}"


@pytest.fixture(autouse=True)
def project(cache):
    Path("spec.yaml").write_text(SPEC)
    Path("lib.yaml").write_text(LIBRARY)
    np.save("w.npy", np.float32(4))


def y(path="spec.yaml", *arguments, **options):
    return graphc.load(path, *arguments, **options).run()["y"].tolist()


def run(*arguments):
    result = harness.graphc("run", "spec.yaml", "--json", *arguments)
    assert result.status == 0, result.stderr
    return json.loads(result.stdout)["y"]


def edit(name, old, new):
    """In place, and keeping the file's size and time."""
    path, before = Path(name), Path(name).stat()
    assert len(old) == len(new)
    path.write_bytes(path.read_bytes().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def cached(path, builds):
    graphc.load(path)
    builds.clear()
    program = graphc.load(path)
    assert builds == []
    return program


def bytes_of(cache):
    return sum(path.stat().st_size for path in cache.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "path", ["spec.yaml", ROOT / "tests/frozen/tour.yaml", ROOT / "tests/frozen/sizes.yaml"]
)
def test_it_is_like_a_new_build(path, builds):
    def facts(program):
        program.save("saved.gcir")
        program.draw("drawn.dot")
        files = [Path(name).read_bytes() for name in ("saved.gcir", "drawn.dot")]
        return files, [(str(x), x.fixes) for x in program.warnings], program.compilation.path

    assert facts(cached(path, builds)) == facts(load_lazily(path))


def test_warnings_and_failures_show_the_text(builds):
    program = cached("spec.yaml", builds)
    assert "10 |   spare: x + 1" in "\n".join(map(str, program.warnings))
    failure = refusal(graphc.RunError, program.run, {"divisor": 0})
    assert "13 |   q: 6 // divisor" in str(failure)


def test_it_rebuilds_and_is_debugged_as_it_was_loaded(builds, tmp_path, monkeypatch):
    program = cached("spec.yaml", builds)
    monkeypatch.chdir(tmp_path)
    shutil.rmtree("project")
    assert program.run({"x": [1, 2]})["y"].tolist() == [10, 20]
    assert builds == []
    assert program.run({"x": [1, 2, 3]})["y"].tolist() == [10, 20, 30]
    session = program.debug("spare")
    session.run()
    assert [x.value.tolist() for x in session.watched] == [[2, 2]]


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("spec.yaml", b"w + 1", b"w + 2", 12),
        ("lib.yaml", b"v * 2", b"v * 3", 15),
        ("w.npy", np.float32(4).tobytes(), np.float32(9).tobytes(), 20),
    ],
    ids=["spec", "import", "folded weight"],
)
@pytest.mark.parametrize("result", [y, run])
def test_any_edit_is_noticed(result, name, old, new, expected):
    assert result() == [10, 10]
    edit(name, old, new)
    assert result() == [expected] * 2


def test_a_file_that_is_gone_or_has_another_type():
    y()
    np.save("w.npy", np.float32([1, 2, 3]))
    assert refusal(graphc.SpecError, y).code == "G0301"
    Path("w.npy").unlink()
    assert "w.npy" in refusal(graphc.SpecError, y).message


def test_params_and_optimize_have_builds_of_their_own(builds):
    for _ in range(2):
        assert [y("spec.yaml", {"scale": x}) for x in (2, np.int64(3))] == [[20, 20], [30, 30]]
        assert y("spec.yaml", {"scale": 2}, optimize=False) == [20, 20]
        assert run("--set", "scale=1") == [10, 10]
        for wrong in (True, "1", object()):
            refusal(graphc.SpecError, y, "spec.yaml", {"scale": wrong})
    assert len(builds) == 4 + 2 * 3


def test_the_shapes_of_inputs_choose_the_build(builds):
    for _ in range(2):
        assert [run("-i", f"x={x}") for x in ([1], [1, 2, 3], [4])] == [[10], [10, 20, 30], [40]]
        assert run() == y() == [10, 10]
    assert builds == [{"n": 1}, {"n": 3}, {}]


def test_one_build_serves_all_sizes(builds):
    Path("spec.yaml").write_text('{graphc: 1, sizes: [n], inputs: {x: "f32[n]"}, outputs: {y: -x}}')
    assert [run("-i", f"x={x}") for x in ([1], [1, 2])] == [[-1], [-1, -2]]
    assert len(builds) == 1


def test_an_inputs_inner_name_does_not_spoil_the_cache():
    Path("spec.yaml").write_text(f"{SPEC}external_names: {{inputs: {{x: outer}}}}")
    assert "unknown input" in harness.graphc("run", "spec.yaml", "-i", "x=[1, 2, 3]").stderr
    assert y() == [10, 10]


def test_links_and_the_working_directory_are_followed(tmp_path, monkeypatch):
    other = shutil.copytree(".", tmp_path / "other")
    edit(other / "lib.yaml", b"v * 2", b"v * 3")
    for folder, expected in ((Path.cwd(), 10), (other, 15)):
        (link := tmp_path / "link").unlink(missing_ok=True)
        link.symlink_to(folder)
        monkeypatch.chdir(folder)
        assert y() == y(link / "spec.yaml") == [expected] * 2


def test_root_confines_a_cached_build(tmp_path):
    assert y() == y(root=".") == [10, 10]
    Path("lib.yaml").rename(tmp_path / "lib.yaml")
    Path("lib.yaml").symlink_to(tmp_path / "lib.yaml")
    assert y() == [10, 10]
    assert "outside" in refusal(graphc.SpecError, y, root=".").message


@pytest.mark.parametrize("name", ["lib.yaml", "w.npy", "case.npy"])
def test_no_file_of_a_cached_build_is_overwritten(name, builds):
    np.save("case.npy", np.float32([1, 2]))
    run()
    Path("out.npz").symlink_to(name)
    assert "would overwrite" in harness.failure(2, "run", "spec.yaml", "-o", "out.npz")
    if name != "case.npy":
        refusal(graphc.InputError, graphc.load("spec.yaml").save, name)
    assert len(builds) == 1


def test_weights_stay_in_their_shards(cache, builds):
    text = "{graphc: 1, constants: {w: {file: m.safetensors.index.json}}, outputs: {y: sum(w.a)}}"
    Path("spec.yaml").write_text(text)
    Path("m.safetensors.index.json").write_text('{"weight_map": {"a": "one.safetensors"}}')
    for value in (1, 2):
        save_file({"a": np.full(100_000, value, np.float32)}, "one.safetensors")
        assert y() == 100_000 * value
    assert len(builds) == 1
    assert bytes_of(cache) < 10_000


def test_a_value_that_is_computed_from_weights_follows_them():
    constants = {"w": {"file": "w.npy"}, "total": "sum(w)"}
    Path("s.json").write_text(
        json.dumps({"graphc": 1, "constants": constants, "outputs": {"y": "total"}})
    )
    for value in (1, 2):
        np.save("w.npy", np.full(100_000, value, np.float32))
        assert y("s.json") == 100_000 * value


def test_large_computed_values_are_not_kept(cache):
    Path("spec.yaml").write_text(
        '{graphc: 1, variables: {v: "ones([3000000])"}, outputs: {y: "v[0]"}}'
    )
    assert y() == y() == 1
    assert bytes_of(cache) < 10_000


@pytest.mark.parametrize("is_external", [False, True])
def test_an_onnx_model(is_external, cache, builds):
    random = np.random.default_rng(0)
    x = random.normal(size=(3, 100)).astype("f4")
    for w in random.normal(size=(2, 100, 200)).astype("f4"):
        model = node_model("MatMul", {"x": ("f4", ["n", 100]), "w": None}, constants={"w": w})
        Path("m.data").unlink(missing_ok=True)
        onnx.save(model, "m.onnx", save_as_external_data=is_external, location="m.data")
        program = cached("m.onnx", builds)
        np.testing.assert_allclose(program.run({"x": x})["y0"], x @ w, atol=1e-4)
    assert bytes_of(cache) < 10_000
    Path("m.data" if is_external else "m.onnx").write_bytes(bytes(w.nbytes))
    assert "has changed" in str(refusal(graphc.SpecError, program.draw, "m.dot"))


def test_a_file_of_the_hub_follows_its_cache(builds, tmp_path, monkeypatch):
    Path("spec.yaml").write_text(SPEC.replace("w.npy", '"hf://acme/tiny/w.npy"'))
    with mock_hub(monkeypatch, tmp_path / "home") as hub:
        for value, expected in ((4, 10), (9, 20)):
            shutil.rmtree(tmp_path / "home", ignore_errors=True)
            hub.publish("acme/tiny", {"w.npy": npy(np.float32(value))})
            assert y() == y() == [expected] * 2
    assert len(builds) == 2


def test_changed_thresholds_bypass_it(builds, monkeypatch):
    y()
    monkeypatch.setattr("graphc_runtime.thresholds.MOST_INLINED_OPS", 0)
    y()
    assert len(builds) == 2


@pytest.mark.parametrize("fault", ["truncated", "altered", "not a folder", "shared"])
def test_a_broken_cache_is_passed_over_in_silence(fault, cache, builds):
    y()
    [entry] = (cache / "programs").iterdir()
    if fault == "truncated":
        entry.write_bytes(entry.read_bytes()[:100])
    elif fault == "altered":
        edit(entry, b"multiply", b"subtract")
    elif fault == "shared":
        entry.parent.chmod(0o777)
    else:
        shutil.rmtree(cache)
        cache.touch()
    with warnings.catch_warnings(action="error"):
        assert y() == [10, 10]
    assert len(builds) == 2
