"""What the header promises of runs: statuses, memory and variables."""

import itertools

import numpy as np
import pytest

import graphc
from tests.runtime.backends.native.small_programs import check_small_program
from tests.standalone.loaded import Loaded, as_backend, guarded, is_intact
from tests.standalone.targets import HERE

ACCOUNT = """\
graphc: 1
sizes:
  n: {min: 2, max: 4096, multiple_of: 2}
inputs:
  x: f32[n]
  at: i64
  rate: {type: f32, default: 2}
variables:
  balance: {type: f32, value: 10}
nodes:
  ordered: sort(x)
assert:
  - sum(x) < 100
updates:
  balance: balance + rate * ordered[at]
outputs:
  y: cumsum(ordered)
"""
FEEDS = {"x": [4, 3, 2, 1], "at": 1}


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    (path := tmp_path_factory.mktemp("spec") / "account.yaml").write_text(ACCOUNT)
    return Loaded(graphc.load(path))


@pytest.fixture
def account(compiled):
    assert compiled.open(compiled.memory(n=4))
    return compiled


def test_variables_last_from_run_to_run(account):
    assert account.run(FEEDS, n=4)["y"].tolist() == [1, 3, 6, 10]
    assert account.variables["balance"] == 14
    account.variables["balance"][...] = 0
    account.run(FEEDS | {"rate": 5}, n=4)
    assert account.variables["balance"] == 10


@pytest.mark.parametrize(
    ("feeds", "n", "start"),
    [
        ({"x": [50, 50]}, 2, "account.yaml:13: assertion failed: sum(x) < 100"),
        ({"at": 4}, 4, "account.yaml:15: "),
        ({"at": -5}, 4, "account.yaml:15: "),
        ({"x": []}, 0, "account.yaml:5: the size `n` must be"),
        ({"x": [1, 2, 3]}, 3, "account.yaml:5: the size `n` must be"),
        ({"x": np.zeros(4098)}, 4098, "account.yaml:5: the size `n` must be"),
        ({"x": np.zeros(4096)}, 4096, "the session has too little memory"),
    ],
)
def test_a_failed_run_gives_a_status_and_changes_no_variable(account, feeds, n, start):
    assert account.run(FEEDS | feeds, n=n).startswith(start)
    assert account.variables["balance"] == 10
    assert account.run(FEEDS, n=4)["y"].tolist() == [1, 3, 6, 10]


@pytest.mark.parametrize("n", [-2, 2**62, -(2**63)])
def test_absurd_sizes_touch_nothing(account, n):
    y = guarded((0,), "f4")
    given = {"x": np.zeros(2, "f4"), "at": np.zeros((), "i8")}
    assert "the size `n` must be" in account.call({"n": n}, given, {"y": y})
    assert is_intact(y)


def test_null_and_overlapping_pointers(account):
    x, at = np.zeros(6, "f4"), np.zeros((), "i8")
    assert account.call({"n": 2}, {"at": at}, {"y": x}).endswith("the input `x` is null")
    assert account.call({"n": 2}, {"x": x, "at": at}, {}) == "the output `y` is null"
    assert "overlaps" in account.call({"n": 2}, {"x": x, "at": at}, {"y": x[1:]})
    assert account.call({"n": 2}, {"x": x, "at": at}, {"y": x[2:]}) is None
    assert "null" in account.library.it_error(account.library.it_run(None, None, None)).decode()


def test_too_little_memory_opens_no_session():
    fixed = Loaded(graphc.loads(ACCOUNT, {"n": 512}))
    assert not fixed.open(fixed.memory() - 1)
    assert (fixed.buffer == 0xA5).all()
    assert fixed.open(fixed.memory())


def test_the_memory_for_some_sizes_serves_all_smaller_ones():
    """Here a small size takes a branch that needs more, as the FFT of a prime length does."""
    spec = {
        "graphc": 1,
        "sizes": ["m", "n"],
        "inputs": {"x": "f32[m, n]"},
        "nodes": {"re, im": "rfft(x)"},
        "outputs": {"y": "sum(re) + (sum(sort(tile(x, [40, 1]), 0)[-1]) if m < 3 else 0.0)"},
    }
    loaded = Loaded(graphc.compile(spec))
    assert loaded.open(loaded.memory(m=4, n=70))
    for m, n in itertools.product(range(1, 5), range(1, 71)):
        x = np.random.default_rng(0).random((m, n))
        expected = np.fft.rfft(x).real.sum() + x.max(0).sum() * (m < 3)
        np.testing.assert_allclose(loaded.run({"x": x}, m=m, n=n)["y"], expected, 1e-4, 1e-4)


def test_weights_of_another_program_are_refused():
    def scaling(factor):
        spec = {"graphc": 1, "inputs": {"x": "f32[99]"}, "outputs": {"y": "x * w"}}
        spec["constants"] = {"w": factor * np.arange(99, dtype="f4")}
        return Loaded(graphc.compile(spec), weights="file")

    first, second = scaling(1), scaling(2)
    assert second.open(second.memory())
    assert second.run({"x": np.ones(99)})["y"].tolist() == [*range(0, 198, 2)]
    for second.weights in (first.weights, None):
        assert not second.open(second.memory())


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_threads_share_the_work_and_report_the_first_failure(compiler):
    spec = {
        "graphc": 1,
        "inputs": {"a": "f32[300, 300]", "at": "i64[300]"},
        "outputs": {"y": "vmap(pick, tanh(a @ a), at)"},
        "graphs": {"pick": {"inputs": ["row", "i"], "outputs": {"y": "row[i]"}}},
    }
    loaded = Loaded(graphc.compile(spec), HERE[f"{compiler}-sse2"], threads=3)
    assert loaded.open(loaded.memory())
    a, at = np.random.default_rng(0).normal(size=(300, 300)) / 17, np.arange(300)
    found = loaded.run({"a": a, "at": at})["y"]
    np.testing.assert_allclose(found, np.tanh(a @ a).diagonal(), atol=1e-5)
    assert "index" in loaded.run({"a": a, "at": at + 1})


@pytest.mark.parametrize(
    ("seed", "target"), [*enumerate(["gcc-none", "clang-sse2", "gcc-avx2", "clang-avx512"] * 2, 12)]
)
def test_straight_line_code(seed, target):
    check_small_program(seed, as_backend(HERE[target]), in_loop=False)
