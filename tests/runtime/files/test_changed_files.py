"""A program gives the results of its files as they were, or an error, whatever becomes of them."""

import os
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import graphc
from graphc_runtime.files.tensors import open_tensors
from tests.runtime.programs import refusal

SIZE = 5000
WRITERS = {
    ".npy": lambda path, arrays: np.save(path, arrays["a"]),
    ".npz": lambda path, arrays: np.savez(path, **arrays),
    ".safetensors": lambda path, arrays: save_file(arrays, path),
}
# Only an input of three elements has the program use `w.b`.
SPEC = """\
graphc: 1
params: {n: 1}
inputs:
  x: f32[n]
  take: {type: bool, default: true}
constants:
  w: {file: w.safetensors}
outputs:
  y: (sum(w.a * x[0]) if take else 0.0) + (sum(w.b) if n == 3 else 0.0)
"""
CHANGES = {
    "copied over": lambda path, other: shutil.copyfile(other, path),
    "replaced": lambda path, other: other.replace(path),
    "truncated": lambda path, other: os.truncate(path, 10),
    "deleted": lambda path, other: path.unlink(),
}


def write(name, value):
    path = Path(name)
    WRITERS[path.suffix](
        path, {"a": np.full(SIZE, value, "f4"), "b": np.full(SIZE, 10 * value, "f4")}
    )
    # The system's clock for files may not tick between two quick writes.
    os.utime(path, (value, value))
    return path


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("s.yaml").write_text(SPEC)


@pytest.fixture(params=["s.yaml", "s.gcir"])
def loaded(request):
    """A program whose weights are ones, their file, and a file like it that holds twos."""
    for name, value in (("other", 2), ("s", 1)):
        write("w.safetensors", value)
        graphc.load("s.yaml").save(f"{name}.gcir")
    if request.param == "s.gcir":
        return graphc.load("s.gcir"), Path("s.gcir"), Path("other.gcir")
    return graphc.load("s.yaml"), Path("w.safetensors"), write("other.safetensors", 2)


@pytest.mark.parametrize("backend", ["numpy", "interpreter", "native", "onnxruntime"])
def test_a_live_session(loaded, backend):
    program, *files = loaded
    session = program.session(backend)
    assert session.run({"x": [1], "take": False})["y"] == 0
    for change in ("copied over", "truncated", "deleted"):
        CHANGES[change](*files)
        assert session.run({"x": [1]})["y"] == SIZE


@pytest.mark.parametrize("change", CHANGES)
def test_a_program_that_has_not_run_yet(loaded, change):
    program, *files = loaded
    CHANGES[change](*files)
    program.save("saved.gcir")
    for each in (program, graphc.load("saved.gcir")):
        assert each.run({"x": [1]})["y"] == SIZE


@pytest.mark.parametrize("change", CHANGES)
def test_a_build_for_another_shape_has_the_same_weights_or_none(change):
    path = write("w.safetensors", 1)
    program = graphc.load("s.yaml")
    assert program.run({"x": [1]})["y"] == SIZE
    CHANGES[change](path, write("other.safetensors", 2))
    assert program.run({"x": [1, 1]})["y"] == SIZE
    assert refusal(graphc.SpecError, program.run, {"x": [1, 1, 1]}).code == "G0501"


@pytest.mark.parametrize("change", ["copied over", "replaced", "truncated"])
@pytest.mark.parametrize("suffix", WRITERS)
def test_a_tensor_is_never_read_from_a_later_version(suffix, change):
    path = write(f"w{suffix}", 1)
    data, *_ = open_tensors(path).values()
    CHANGES[change](path, write(f"other{suffix}", 2))
    assert "has changed" in refusal(graphc.SpecError, lambda: data.array).message


def test_a_weight_is_found_from_another_working_directory(monkeypatch):
    write("w.safetensors", 1)
    program = graphc.load("s.yaml")
    monkeypatch.chdir("..")
    assert program.run({"x": [1, 1, 1]})["y"] == 11 * SIZE


@pytest.mark.parametrize("optimize", [True, False])
def test_only_the_weights_that_are_used_are_held_and_only_once(optimize):
    weight = np.ones(1 << 21, np.float32)
    save_file({"a": weight, "b": weight}, "w.safetensors")
    tracemalloc.start()
    try:
        program = graphc.load("s.yaml", optimize=optimize)
        sessions = [program.session(), program.session("interpreter")]
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert weight.nbytes < held < 1.9 * weight.nbytes
    assert [session.run({"x": [1]})["y"] for session in sessions] == [weight.size] * 2
