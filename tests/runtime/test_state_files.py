import os

import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file, save_file

import graphc
from tests.runtime.programs import ACCUMULATOR, refusal, values_of

INITIAL = {"runs": 0, "total": [0, 0]}
OTHER_VALUES = {"runs": np.array(7), "total": np.float32([8, 9])}


@pytest.fixture
def session():
    return graphc.loads(ACCUMULATOR).session()


@pytest.fixture
def path(tmp_path):
    """The state after one run."""
    with graphc.loads(ACCUMULATOR).session() as session:
        session.run()
    session.save_state(tmp_path / "state.safetensors")
    return tmp_path / "state.safetensors"


def session_with(variables):
    return graphc.compile({"graphc": 1, "variables": variables, "outputs": {"y": 1}}).session()


def refused_load(session, path):
    diagnostic = refusal(graphc.InputError, session.load_state, path)
    assert values_of(session.variables) == INITIAL
    return diagnostic


def test_another_session_goes_on_from_the_file(session, path):
    session.load_state(str(path))
    path.write_bytes(b"")
    assert session.run()["after"].tolist() == [2, 4]


def test_the_safetensors_library_reads_it(path):
    assert values_of(load_file(path)) == {"runs": 1, "total": [1, 2]}


def test_a_safetensors_file_from_elsewhere_serves(session, path):
    save_file(OTHER_VALUES, path)
    session.load_state(path)
    assert values_of(session.variables) == {"runs": 7, "total": [8, 9]}


@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5)])
def test_a_round_trip_keeps_every_bit_in_every_dtype(path, shape):
    rng, arrays = np.random.default_rng(0), {}
    for dtype in graphc.DType:
        bits = rng.integers(0, 2 if dtype == "bool" else 256, (*shape, dtype.itemsize), np.uint8)
        arrays[f"r\xe9seau.of_{dtype}"] = bits.view(dtype.numpy)[..., 0]
    zeros = {name: np.zeros_like(array) for name, array in arrays.items()}
    saving, loading = session_with(zeros), session_with(zeros)
    for name, array in arrays.items():
        saving.variables[name] = np.array(array, order="F")
    saving.save_state(path)
    loading.load_state(path)
    for name, array in arrays.items():
        loaded = loading.variables[name]
        assert (loaded.dtype, loaded.shape) == (array.dtype, shape)
        assert loaded.tobytes() == array.tobytes()


def test_a_program_without_variables_has_an_empty_state(path):
    session = session_with({})
    session.save_state(path)
    session.load_state(path)
    assert load_file(path) == {}


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"runs": 7}, "it lacks `total`"),
        (OTHER_VALUES | {"extra": 1}, "it holds `extra`"),
        (OTHER_VALUES | {"total": [1.0]}, "`total` is f32[1] there, and f32[2] here"),
        (OTHER_VALUES | {"total": np.ones(2)}, "`total` is f64[2] there, and f32[2] here"),
    ],
)
def test_the_state_of_another_program(session, path, variables, words):
    session_with(variables).save_state(path)
    diagnostic = refused_load(session, path)
    assert diagnostic.code == "G0710"
    assert words in diagnostic.message


def test_a_file_truncated_to_any_length(session, path):
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        assert "truncated" in refused_load(session, path).message


def test_a_changed_byte_never_gives_other_values(path):
    whole, program = path.read_bytes(), graphc.loads(ACCUMULATOR)
    refused = []
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        session = program.session("interpreter")
        try:
            session.load_state(path)
        except graphc.InputError:
            refused.append(at)
        expected = INITIAL if at in refused else {"runs": 1, "total": [1, 2]}
        assert values_of(session.variables) == expected
    assert refused[-16:] == list(range(len(whole) - 16, len(whole)))


def test_a_newer_file(session, path):
    with safetensors.safe_open(path, "np") as file:
        [(key, stamp)] = file.metadata().items()
    save_file({"laid out": np.ones(1)}, path, {key: f"2{stamp[1:]}"})
    diagnostic = refused_load(session, path)
    assert diagnostic.code == "G0520"
    assert "format version 2" in diagnostic.message


@pytest.mark.parametrize("name", ["absent", ".", "null\0"])
def test_a_path_that_is_no_file(session, tmp_path, name):
    assert refused_load(session, tmp_path / name).code == "G0501"


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(OSError(28, "No space left"), graphc.InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_save_that_fails_leaves_the_old_file(session, path, monkeypatch, failure, raised):
    def fail(descriptor):
        raise failure

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        session.save_state(path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == before


def test_a_save_keeps_a_link_and_the_permissions(session, path):
    link = path.with_name("link")
    link.symlink_to(path)
    path.chmod(0o600)
    session.save_state(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
    assert values_of(load_file(path)) == INITIAL


@pytest.mark.parametrize("name", ["new/folders/state", "\U0001f600" * 63])
def test_a_save_makes_folders_and_takes_long_names(session, tmp_path, name):
    session.save_state(tmp_path / name)
    assert values_of(load_file(tmp_path / name)) == INITIAL


@pytest.mark.parametrize("name", [".", "state.safetensors/inside", "loop", "n" * 300, "null\0"])
def test_a_path_that_cannot_be_written(session, path, name):
    path.with_name("loop").symlink_to("loop")
    assert refusal(graphc.InputError, session.save_state, path.parent / name).code == "G0530"


def test_the_name_that_the_format_reserves(tmp_path):
    save = session_with({"__metadata__": 1}).save_state
    assert "reserves the name" in refusal(graphc.InputError, save, tmp_path / "state").message
    assert not list(tmp_path.iterdir())
