"""The readers of `.npy`, `.npz` and `.safetensors`, through constants that name such files."""

import json
import random

import numpy as np
import pytest
from safetensors.numpy import save_file

import graphc
from tests.runtime.programs import refusal

WEIGHTS = np.arange(6, dtype=np.float32).reshape(2, 3)
WRITERS = {
    "w.npy": np.save,
    "w.npz": lambda path, array: np.savez(path, w=array),
    "compressed.npz": lambda path, array: np.savez_compressed(path, w=array),
    "w.safetensors": lambda path, array: save_file({"w": array}, path),
}


def program_reading(path):
    source = {"file": str(path)} | ({} if path.suffix.lower() == ".npy" else {"key": "w"})
    return graphc.compile({"graphc": 1, "constants": {"w": source}, "outputs": ["w"]})


def read(path):
    return program_reading(path).run(backend="interpreter")["w"]


def written(folder, name, array=WEIGHTS):
    WRITERS[name](folder / name, array)
    return folder / name


def safetensors_file(folder, header, data=b"", misalignment=0):
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8 + misalignment)
    (folder / "w.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    return folder / "w.safetensors"


@pytest.mark.parametrize("name", WRITERS)
def test_a_true_bool_is_read_as_one(tmp_path, name):
    path = written(tmp_path, name, np.uint8([255, 0, 2]).view(bool))
    assert read(path).tobytes() == bytes([1, 0, 1])


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_every_dtype(tmp_path, name, shape):
    for dtype in graphc.DType:
        if dtype != "bf16" or name.endswith(".safetensors"):
            array = np.arange(1, 1 + np.prod(shape)).reshape(shape).astype(dtype.numpy)
            np.testing.assert_array_equal(read(written(tmp_path, name, array)), array, strict=True)


@pytest.mark.parametrize("name", ["w.npy", "w.npz"])
@pytest.mark.parametrize("array", [np.asfortranarray(WEIGHTS), WEIGHTS.astype(">f4")])
def test_fortran_order_and_big_endian(tmp_path, name, array):
    np.testing.assert_array_equal(read(written(tmp_path, name, array)), WEIGHTS, strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_npy_version_under_a_name_in_capitals(tmp_path, version):
    with (tmp_path / "W.NPY").open("wb") as stream:
        np.lib.format.write_array(stream, WEIGHTS, version)
    np.testing.assert_array_equal(read(tmp_path / "W.NPY"), WEIGHTS)


def test_unaligned_safetensors_data_is_aligned(tmp_path):
    header = {"w": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}}
    path = safetensors_file(tmp_path, header, WEIGHTS.tobytes(), misalignment=1)
    data = program_reading(path).ir.main.tensors["w"].data
    assert data.flags.aligned
    np.testing.assert_array_equal(data, WEIGHTS)


@pytest.mark.parametrize("array", [np.complex64([1]), np.array(["a"]), np.array([{}], object)])
def test_a_dtype_that_graphc_lacks_matters_only_if_it_is_used(tmp_path, array):
    assert refusal(graphc.SpecError, read, written(tmp_path, "w.npy", array)).code == "G0505"
    np.savez(tmp_path / "both.npz", w=WEIGHTS, other=array)
    np.testing.assert_array_equal(read(tmp_path / "both.npz"), WEIGHTS)


@pytest.mark.parametrize(
    "entry",
    [
        None,
        {"dtype": "F32", "shape": [2]},
        {"dtype": "F32", "shape": [2], "data_offsets": [0, 4]},
        {"dtype": "F32", "shape": [2], "data_offsets": [-8, 0]},
        {"dtype": "F32", "shape": [2], "data_offsets": [8, 16]},
        {"dtype": "F32", "shape": [2.0], "data_offsets": [0, 8]},
        {"dtype": "F32", "shape": [-2], "data_offsets": [8, 0]},
        {"dtype": ["F32"], "shape": [2], "data_offsets": [0, 8]},
    ],
)
def test_a_malformed_safetensors_entry(tmp_path, entry):
    path = safetensors_file(tmp_path, {"w": entry}, bytes(8))
    assert refusal(graphc.SpecError, read, path).code == "G0502"


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file(tmp_path, name):
    path = written(tmp_path, name)
    whole = path.read_bytes()
    for length in [*range(0, len(whole), 7), len(whole) - 1]:
        path.write_bytes(whole[:length])
        assert refusal(graphc.SpecError, read, path).code == "G0502", length


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
@pytest.mark.parametrize("name", WRITERS)
def test_changed_bytes_are_read_or_refused(tmp_path, name):
    path, rng = written(tmp_path, name), random.Random(0)
    whole, codes = path.read_bytes(), set()
    for _ in range(150):
        changed = bytearray(whole)
        changed[rng.randrange(len(whole))] = rng.choice([rng.randrange(256), 0, 12, 14, 255])
        path.write_bytes(changed)
        try:
            read(path)
        except graphc.SpecError as error:
            codes.add(error.diagnostics[0].code)
    assert {"G0502"} <= codes <= {"G0502", "G0504", "G0505"}


@pytest.mark.parametrize("name", WRITERS)
def test_a_git_lfs_pointer(tmp_path, name):
    (tmp_path / name).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n")
    assert "Git LFS pointer" in refusal(graphc.SpecError, read, tmp_path / name).message
