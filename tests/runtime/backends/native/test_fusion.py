"""Stores that are brought together, or cut apart, give what they gave one by one."""

import tracemalloc

import numpy as np
import pytest

import graphc
from graphc_runtime.backends.native.generator import generate
from graphc_runtime.backends.native.kernels.kernel import Machine
from tests.runtime.backends.native.random_stores import check_seed
from tests.runtime.backends.native.support import EAGER, native_session, program_of

INPUTS = {
    "x": "f32[a, b, c]",
    "y": "f32[a, b, c]",
    "row": "f32[c]",
    "mask": "f32[a, 1, c]",
    "labels": "i32[a, b]",
}
CHAINS = [
    *(f"softmax(x + mask, {axis})" for axis in range(3)),
    "layer_norm(x + y, row, row)",
    "batch_norm(x, mean(x, [0, 2]), var(x, [0, 2]))",
    "grad(sum(layer_norm(x, row) * y), x) + grad(sum(layer_norm(x, row) * y), row)",
    "grad(cross_entropy(x, labels), x)",
    "log_softmax(reshape(tanh(x), [a * b, c]))",
    "softmax(y, 1)[:, ::-1] - max(softmax(y, 1), 0)",
    "softmax(x)[::-1] + softmax(x)",
    "argmax(cumsum(round(x * 4), 1), 2) + argmin(round(y), 0)[:, 0]",
    "cumsum(cast(x * 9, i32), 2) - cumsum(cast(y * 9, i32), 0)",
]
PIECES = [
    "roll(x, 1, 0) + roll(x, -2, 1) * roll(x, [1, 3], [1, 2]) - roll(y, -1, 2)",
    "pad(x * 2, [[0, 0], [2, 1], [0, 3]], 7)[::-1, ::-2, 1::3].T + 1",
    "sum(concat([x, -y, x[:, :1]], 1), 1)",
    "concat([x[:, :, 5:], y[:, :, :5]], 2)[1, 2, 3:4] * 2",
    "concat([row[labels], x[:, :, 0]], 0)[2:] > 0",
    "transpose(x, [2, 0, 1]) * transpose(y, [2, 0, 1])",
    "transpose(cast(x, f64) * 1, [0, 2, 1]) + 1",
    "repeat(x + 1, 2) * 2",
    "reshape(x[:, 1:-2, 1:], [a * (b - 3) * (c - 1) // 3, 3]) * row[:3]",
    "stack([x, y, x * y], 3)",
    "zeros([c], i32).at[labels].add(labels) + zeros([2], i32).at[labels % 2].add(1)[0]",
    "zeros([2]).at[sort(reshape(cast(x > 1, i32), [a * b * c]))].add(reshape(y, [a * b * c]))",
    "x.at[:, labels[0] % b].add(y)",
]
LOOPS = {
    "moments": {
        "carry": {"w": "x", "m": "y", "v": "cast(y * y, f64)", "seen": "y > 0"},
        "nodes": {"g": "sin(w) + y", "m1": "0.9 * m + g", "v1": "0.9 * v + cast(g * g, f64)"},
        "next": {"w": "w - m1 / cast(v1 + 1, f32)", "m": "m1", "v": "v1", "seen": "seen ^ (g > 0)"},
    },
    "wave": {
        "carry": {"u": "x", "old": "y"},
        "nodes": {"new": "u - old + 0.1 * (roll(u, 1, 2) + roll(u, -1, 1))"},
        "next": {"u": "new", "old": "u * 0.5"},
        "stack": {"peaks": "max(new, 2)"},
    },
    "balancing": {
        "carry": {"p": "exp(x)", "q": "y"},
        "nodes": {"rows": "p / sum(p, 2, true)"},
        "next": {"p": "rows / sum(rows, 1, true)", "q": "q[::-1] + rows"},
    },
}


def check(outputs, nodes, sizes, is_open):
    spec = {"graphc": 1, "sizes": [*"abc"], "inputs": INPUTS, "nodes": nodes, "outputs": outputs}
    pinned, chance = graphc.compile(spec, sizes), np.random.default_rng(0)
    feeds = {
        name: chance.standard_normal(eval(text[3:], dict(sizes)), np.float32)
        for name, text in INPUTS.items()
    }
    feeds["labels"] = chance.integers(sizes["c"], size=feeds["labels"].shape, dtype=np.int32)
    found = native_session(graphc.compile(spec) if is_open else pinned, EAGER).run(feeds)
    for label, wanted in pinned.run(feeds, "interpreter").items():
        np.testing.assert_allclose(
            found[label], wanted, 1e-4, 1e-4, err_msg=outputs.get(label, label)
        )


@pytest.fixture(autouse=True)
def quick_compiles(monkeypatch):
    monkeypatch.setenv("GRAPHC_CFLAGS", "-O0")


@pytest.mark.parametrize("is_open", [False, True], ids=["fixed", "open"])
def test_chains_of_reductions(is_open):
    outputs = {f"y{number}": text for number, text in enumerate(CHAINS)}
    check(outputs, {}, {"a": 3, "b": 7, "c": 19}, is_open)


def test_pieces_transposes_and_sums_by_index():
    outputs = {f"y{number}": text for number, text in enumerate(PIECES)}
    check(outputs, {}, {"a": 5, "b": 21, "c": 37}, is_open=False)


def test_carries_that_change_in_place():
    nodes = {name: {"loop": {"times": 3, **loop}} for name, loop in LOOPS.items()}
    check({name: name for name in nodes}, nodes, {"a": 3, "b": 6, "c": 21}, is_open=False)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(16))
def test_random_programs(seed):
    check_seed(seed)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_softmax_needs_memory_for_a_few_rows_only(axis):
    x = np.zeros((2048, 2048), np.float32)
    program = program_of({"outputs": {"y": f"max(softmax(x, {axis}), {axis})"}}, {"x": x})
    native_session(program, threads=2)
    tracemalloc.start()
    try:
        found = native_session(program, threads=2).run({"x": x})["y"]
        assert tracemalloc.get_traced_memory()[1] < x.nbytes // 2
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(found, np.full(2048, 1 / 2048))


def test_adam_passes_over_each_weight_once():
    fields = {"first": "f32[300, 400]", "second": "f32[500, 200]"}
    groups = "weights", "grads", "m", "v"
    inputs = {f"{group}.{name}": kind for group in groups for name, kind in fields.items()}
    step = "optim.adam(weights, grads, record(step=cast(3, i32), m=m, v=v), 0.01)"
    spec = {"graphc": 1, "imports": {"optim": "std:optim"}, "inputs": inputs}
    program = graphc.compile(spec | {"outputs": {"new": step}})
    entry = generate(program.ir, Machine(32, 16, 2)).code[-1]
    assert entry.count("share_out") == len(fields)


@pytest.mark.parametrize("index", [-301, 300])
def test_the_first_bad_index_of_many_is_reported_where_it_is_used(index):
    x, at = np.ones(300, "f4"), np.arange(-300, 300, dtype="i2")
    loop = {"times": "n", "carry": {"v": "x"}, "next": {"v": "x.at[at].add(v[at])"}}
    feeds = {"x": x, "at": at, "n": np.int64(1)}
    session = native_session(
        program_of({"nodes": {"run": {"loop": loop}}, "outputs": ["run"]}, feeds)
    )
    assert (session.run(feeds)["run.v"] == 3).all()
    at[[431, 599]] = index, 1000
    assert (session.run(feeds | {"n": 0})["run.v"] == 1).all()
    with pytest.raises(graphc.RunError, match=f"index {index} is out of range"):
        session.run(feeds)


@pytest.mark.parametrize(
    ("index", "bad"),
    [
        ("i % 11", 10),
        ("clip(i, 0, 10)", 10),
        ("minimum(i, 9)", -11),
        ("i & 10", 10),
        ("where(i > 3, 10, 0)", 10),
        ("(i % 10 + 1) // 1", 9),
        ("minimum(cast(i % 10 + 120, i8), 9)", 8),
        ("(i % 22) >> 1", 20),
    ],
)
def test_an_index_that_can_just_pass_the_end_is_still_checked(index, bad):
    feeds = {"x": np.ones(10, "f4"), "i": np.full(3, bad)}
    with pytest.raises(graphc.RunError, match="out of range"):
        native_session(program_of({"outputs": {"y": f"x[{index}]"}}, feeds)).run(feeds)


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_few_greatest_of_many(dtype):
    x = np.random.default_rng(0).integers(-900, 900, (3, 3000)).astype(dtype)
    x[1].sort()
    outputs = {
        "few": "topk(x, 3)[1]",
        "more": "topk(x, 70)[1]",
        "least": "topk(x, 70, 1, false)[1]",
    }
    found = native_session(program_of({"outputs": outputs}, {"x": x})).run({"x": x})
    falling, rising = (np.argsort(sign * x, stable=True) for sign in (-1, 1))
    np.testing.assert_equal(
        dict(found), {"few": falling[:, :3], "more": falling[:, :70], "least": rising[:, :70]}
    )


@pytest.mark.parametrize("count", [0, 5, 64, 333])
def test_trips_in_lockstep_end_each_in_its_own_time(count):
    walk = {
        "while": "x > 1",
        "times": "i % 90",
        "index": "steps",
        "carry": {"x": "i + 1", "halved": "cast(1, f32)"},
        "next": {"x": "x // 2 if x % 2 == 0 else 3 * x + 1", "halved": "halved / 2"},
    }
    each = {"index": "i", "nodes": {"walk": {"loop": walk}}}
    total = {"times": "n", "carry": {"sum": 7}, "next": {"sum": "sum + (walk.steps + walk.x)"}}
    rows = {"scan": {"scale": "scales"}, "stack": {"left": "walk.halved * scale"}}
    nodes = {"total": {"loop": each | total}, "rows": {"loop": each | rows}}
    feeds = {"n": np.int64(count), "scales": np.arange(77, dtype="f4")}
    program = program_of({"nodes": nodes, "outputs": ["total.sum", "rows.left"]}, feeds)
    np.testing.assert_equal(native_session(program).run(feeds), program.run(feeds, "numpy"))
