import os
import zlib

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
    save_file({"laid out": np.ones(1)}, path, {key: f"3{stamp[1:]}"})
    diagnostic = refused_load(session, path)
    assert diagnostic.code == "G0520"
    assert "format version 3" in diagnostic.message
    assert refusal(graphc.InputError, session.save_state, path).code == "G0520"


@pytest.mark.parametrize("name", ["main", "a:b", "z\xe4hler"])
def test_the_stamp_is_as_documented(tmp_path, name):
    session = graphc.loads(f"name: {name}\n{ACCUMULATOR}").session()
    session.save_state(tmp_path / "state")
    with safetensors.safe_open(tmp_path / "state", "np") as file:
        assert file.metadata() == {"graphc_state": f"2:{zlib.crc32(bytes(16)):08x}:{name}"}
    with session.resume(tmp_path / "state"):
        assert values_of(session.variables) == INITIAL


def test_another_program_may_load_a_state_but_not_resume_or_replace_it(path):
    other, before = graphc.loads("name: other\n" + ACCUMULATOR).session(), path.read_bytes()
    assert refusal(graphc.InputError, other.resume(path).__enter__).code == "G0711"
    assert values_of(other.variables) == INITIAL
    other.load_state(path)
    assert values_of(other.variables) == {"runs": 1, "total": [1, 2]}
    assert refusal(graphc.InputError, other.save_state, path).code == "G0711"
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "f64"])
@pytest.mark.parametrize("initial", ["0", "inf", "-inf", "nan"])
def test_a_variable_is_saved_with_only_the_non_finite_values_that_it_was_given(
    tmp_path, dtype, initial
):
    program = graphc.loads(
        f"graphc: 1\ninputs:\n  x: {dtype}[2]\nupdates: {{v: x}}\noutputs: [v]\n"
        f"variables:\n  v: {{type: '{dtype}[2]', value: {initial}}}\n"
    )
    for made in ("inf", "-inf", "nan"):
        session, path = program.session("interpreter"), tmp_path / made
        session.run({"x": [1, 2]})
        session.save_state(path)
        session.load_state(path)
        before = path.read_bytes()
        session.run({"x": [1, float(made)]})
        if made != initial:
            diagnostic = refusal(graphc.RunError, session.save_state, path)
            assert diagnostic.message.endswith(f"`v` has come to hold `{made}`")
            assert path.read_bytes() == before
        session.save_state(path, allow_non_finite=made != initial)
        assert str(float(load_file(path)["v"][1])) == made


def test_an_assigned_infinity_is_saved(session, path):
    session.variables["total"] = [-np.inf, 0]
    session.run()
    session.save_state(path)
    assert load_file(path)["total"].tolist() == [-np.inf, 2]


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
