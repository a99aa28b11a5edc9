"""`Spec.load` and `Spec.save`."""

import json
import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file

import graphc
from graphc import InputError, Spec, SpecError

TEXT = """\
# A model.
graphc: 1
x-owner: {team: vision}
imports:
  lib: lib.yaml   # ours
  nn: "std:nn"
params: {k: 2, which: w}

inputs:
  x: f32[2]
constants:
  w: {file: "data/{which}.npy"}
nodes:
outputs:
  # The result.
  y: lib.double(x) * w * k
  z: x[0]
tests:
  - inputs: {x: [1, 1]}
    expect: {y: {file: data/y.npy}}
    rtol: 0  # exact
"""
X = {"x": [1, 1]}


@pytest.fixture(autouse=True)
def spec(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("src/data").mkdir(parents=True)
    Path("src/lib.yaml").write_text(
        "{graphc: 1, graphs: {double: {inputs: [x], outputs: {y: 2 * x}}}}"
    )
    Path("src/model.yaml").write_text(TEXT)
    np.save("src/data/w.npy", np.float32([1, 2]))
    np.save("src/data/y.npy", np.float32([4, 8]))
    return Spec.load("src/model.yaml")


def y_of(program):
    return program.run(X)["y"].tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_keeps_its_bytes_but_for_the_change(encoding):
    path, text = Path("src/model.yaml"), TEXT.replace("\n", "\r\n")
    path.write_bytes(text.encode(encoding))
    (spec := Spec.load(path)).save(path)
    assert path.read_bytes() == text.encode(encoding)
    spec.params["k"] = 3
    spec.save(path)
    assert path.read_bytes() == text.replace("k: 2", "k: 3").encode(encoding)


def test_changes_in_place_and_by_copy(spec):
    spec.nodes["h"] = {"if": "x[0] > 0", "then": 1.0, "else": 2.0}
    spec.outputs["z"] = "h"
    spec.tests.insert(0, {"inputs": {"x": [0, 0]}})
    spec.model_copy(update={"name": "other"}).save("src/new.yaml")
    expected = (
        TEXT.replace("nodes:\n", "nodes:\n  h:\n    if: x[0] > 0\n    then: 1.0\n    else: 2.0\n")
        .replace("z: x[0]", "z: h")
        .replace("tests:\n", "tests:\n  - inputs:\n      x: [0, 0]\n")
    )
    assert Path("src/new.yaml").read_text() == expected + "name: other\n"
    assert graphc.compile(spec).run({"x": [-1, 1]})["z"] == 2


def test_paths_start_at_the_file_wherever_we_are(spec, monkeypatch):
    monkeypatch.chdir("src/data")
    program = graphc.compile(pickle.loads(pickle.dumps(spec)))
    assert (program.name, y_of(program)) == ("model", [4, 8])
    assert graphc.check(spec, root=".")[0].code == graphc.check("../model.yaml", root=".")[0].code


@pytest.mark.parametrize("name", ["model.yaml", "a/b/model.json", "link/model.yml"])
def test_saved_elsewhere_it_names_the_same_files(spec, name):
    Path("far/away").mkdir(parents=True)
    Path("link").symlink_to("far/away")
    spec.save(name)
    assert y_of(graphc.load(name)) == [4, 8]
    assert yaml.safe_load(Path(name).read_text())["x-owner"] == {"team": "vision"}
    Spec.load(name).save("src/back.yaml")
    assert Spec.load("src/back.yaml") == spec
    assert name.endswith("json") or Path("src/back.yaml").read_text() == TEXT


def test_paths_that_start_elsewhere_stay():
    files = "/abs/w.npy", "hf://a/b/w.npy", "{hub}/w.npy", "w.npy"
    constants = {f"c{i}": {"file": file} for i, file in enumerate(files)}
    Spec(graphc=1, params={"hub": "hf://a/b"}, constants=constants).save("out/a.json")
    saved = json.loads(Path("out/a.json").read_text())["constants"].values()
    assert [source["file"] for source in saved] == [*files[:3], "../w.npy"]


def test_json_keeps_its_layout():
    text = '{"graphc": 1,\n    "params": {"k": 1.50},\n    "outputs": {"y": "k"}}'
    Path("a.json").write_text(text)
    (spec := Spec.load("a.json")).outputs["y"] = "2 * k"
    spec.save("a.json")
    assert Path("a.json").read_text() == text.replace('"y": "k"', '"y": "2 * k"')


def test_errors_are_placed_in_the_file_unless_python_made_them(spec):
    spec.inputs["x"] = "f32[]"
    spec.outputs["w"] = "1 + oops"
    places = {(found.file, found.line) for found in graphc.check(spec)}
    assert places == {("<spec> outputs.w", 1), ("src/model.yaml", 17)}


@pytest.mark.parametrize(
    ("text", "line"), [("graphc: 1\nnodse: {}", 2), ("graphc: 1\n\na: [", 3), (None, 1)]
)
def test_a_wrong_file_is_not_loaded(text, line):
    if text:
        Path("a.yaml").write_text(text)
    with pytest.raises(SpecError) as caught:
        Spec.load("a.yaml")
    assert [(x.file, x.line) for x in caught.value.diagnostics] == [("a.yaml", line)]


def test_a_refused_save_writes_nothing(spec):
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    for name, words in ("a.txt", "ends in"), ("src/lib.yaml", "imports it"):
        with pytest.raises(InputError, match=words):
            spec.save(name)
    with pytest.raises(SpecError, match="did you mean `nodes`"):
        spec.model_copy(update={"nodse": {}}).save("src/model.yaml")
    spec.constants.update(big=np.zeros(100), bad=np.array(["a"]))
    with pytest.raises(SpecError, match=r"constants\.bad"):
        spec.save("src/model.yaml")
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


@pytest.mark.parametrize("name", ["a.yaml", "a.json"])
def test_arrays_keep_their_bits(name):
    rng = np.random.default_rng(0)
    constants = {
        "small": np.float32([0.1, -0.0, np.inf, np.nan, 1e-40]),
        "half": rng.normal(size=(2, 3)).astype(np.float16),
        "brain": rng.normal(size=3).astype(ml_dtypes.bfloat16),
        "scalar": np.float64(0.1),
        "flags": np.array([True, False]),
        "wide": np.uint64([2**64 - 1]),
        "empty": np.zeros((0, 3), np.int32),
        "large": rng.normal(size=(9, 9)).T,
        "converted": {"type": "f32[100]", "value": np.arange(100)},
    }
    spec = Spec(graphc=1, constants=constants, outputs=list(constants))
    spec.save(name)
    expected, found = graphc.compile(spec).run(), graphc.load(name).run()
    for key, array in expected.items():
        np.testing.assert_array_equal(found[key], array, strict=True)
        assert found[key].tobytes() == array.tobytes()
    assert load_file("a.safetensors").keys() == {"empty", "large"}


def test_no_weight_file_is_replaced():
    for value in 1, 1, 2:
        Spec(graphc=1, constants={"w": np.full(99, value)}, outputs=["w"]).save("a.yaml")
        assert graphc.load("a.yaml").run()["w"][0] == value
    stored = {path.name: load_file(path)["w"][0] for path in Path().glob("*.safetensors")}
    assert stored == {"a.safetensors": 1, "a_2.safetensors": 2}


def test_keys_are_set_as_attributes_and_checked_when_saved(spec):
    spec.doc, spec.tests[0].rtol = "Doubles.", 0.5
    spec.save("src/model.yaml")
    expected = TEXT.replace("rtol: 0 ", "rtol: 0.5 ") + "doc: Doubles.\n"
    assert Path("src/model.yaml").read_text() == expected
    spec.tests[0].runs = 0
    with pytest.raises(SpecError, match="runs"):
        spec.save("src/model.yaml")


def test_the_scalars_of_numpy_keep_their_kind(spec):
    spec.params |= {"k": np.int64(3), "flag": np.True_, "dims": [np.uint8(1), np.float32(0.5)]}
    spec.save("src/model.yaml")
    assert "{k: 3, which: w, flag: true, dims: [1, 0.5]}" in Path("src/model.yaml").read_text()
    data = {"graphc": 1, "outputs": {"y": [np.int64(2**60 + 1)]}}
    assert graphc.compile(data).run()["y"].tolist() == [2**60 + 1]


def test_a_changed_spec_is_compared_with_its_file(spec):
    assert graphc.diff("src/model.yaml", spec, {"k": 5}).is_same
    del spec.outputs["z"]
    [change] = graphc.diff("src/model.yaml", spec).interface
    assert (change.name, change.breaks) == ("z", "callers")
