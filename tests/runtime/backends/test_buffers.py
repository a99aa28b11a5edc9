"""The simulator writes in place and frees what it can, and no result shows it."""

import tracemalloc

import numpy as np
import pytest

import graphc

SIDE = 256
BUFFER_BYTES = SIDE * SIDE * 8
BUMP = {"bump": {"inputs": ["a", "i"], "outputs": {"y": "a.at[i].add(1)"}}}


def peak_in_buffers(nodes, output):
    inputs = {"x": f"f64[{SIDE}, {SIDE}]", "n": "i64"}
    spec = {"graphc": 1, "inputs": inputs, "graphs": BUMP, "nodes": nodes, "outputs": {"y": output}}
    session, feed = graphc.compile(spec).session(), {"x": np.ones((SIDE, SIDE)), "n": 8}
    tracemalloc.start()
    try:
        session.run(feed)
        return tracemalloc.get_traced_memory()[1] / BUFFER_BYTES
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "step",
    [
        "c.at[i].set(2)",
        "c.at[i].add(c[i + 1])",
        "c.at[i].set(c[0]).at[0].set(c[i])",
        "c.at[stack([i, i + 1])].set(2)",
        "dynamic_update(c, x[:2], i)",
        "c.at[i].set(2) if i % 2 == 0 else c",
        "bump(bump(c, i), i)",
        "tanh(c * 2 + x)",
        "inner.d",
    ],
)
def test_no_trip_copies_the_carry(step):
    """A copy would stand beside its original, which makes two buffers."""
    inner = {"times": "n", "index": "j", "carry": {"d": "c"}, "next": {"d": "d.at[i, j].add(1)"}}
    loop = {"times": "n", "index": "i", "carry": {"c": "x"}, "next": {"c": step}}
    loop["nodes"] = {"inner": {"loop": inner}}
    assert 1 <= peak_in_buffers({"run": {"loop": loop}}, "run.c") < 1.5


@pytest.mark.parametrize(
    "step",
    [
        "cumsum({0}, 0)",
        "cumsum({0}.T[::-1], 0)",
        "cumsum({0}, 0) if n > 0 else {0}",
        "cumsum({0}, 0) if n > 0 else x",
        "cumsum({0} if n > 0 else x, 0)",
    ],
)
def test_chain_frees_its_buffers(step):
    nodes = {"v0": "x"} | {f"v{k + 1}": step.format(f"v{k}") for k in range(12)}
    assert 2 <= peak_in_buffers(nodes, "v12") < 3.5


def test_chain_of_loops_frees_its_buffers():
    nodes = {"v0.c": "x"}
    for k in range(12):
        loop = {"times": "n", "carry": {"c": f"v{k}.c"}, "next": {"c": "cumsum(c, 0).T[::-1]"}}
        nodes[f"v{k + 1}"] = {"loop": loop}
    assert 2 <= peak_in_buffers(nodes, "v12.c") < 4.5


@pytest.mark.parametrize(
    ("update", "target", "source"),
    [
        ("a.at[::2].set(a[:6])", np.s_[::2], np.s_[:6]),
        ("a.at[2:8].set(a[::2])", np.s_[2:8], np.s_[::2]),
        ("a.at[:].set(a[::-1])", np.s_[:], np.s_[::-1]),
        ("a.at[1:].set(a[:-1])", np.s_[1:], np.s_[:-1]),
        ("dynamic_update(a, a[::2], k)", np.s_[2:8], np.s_[::2]),
    ],
)
def test_update_from_a_view_of_its_own_target(update, target, source, configuration):
    spec = {"inputs": {"x": "i64[12]", "k": "i64"}, "nodes": {"a": "-x"}, "outputs": {"y": update}}
    x = np.arange(12)
    expected = -x
    expected[target] = (-x)[source]
    assert configuration.load(spec).run({"x": x, "k": 2})["y"].tolist() == expected.tolist()


def test_row_set_from_a_column(configuration):
    spec = {"inputs": {"x": "i64[3, 3]"}, "nodes": {"a": "-x"}}
    session = configuration.load(spec | {"outputs": {"y": "a.at[1].set(a[:, 0])"}})
    result = session.run({"x": -np.arange(9).reshape(3, 3)})["y"]
    assert result.tolist() == [[0, 1, 2], [0, 3, 6], [6, 7, 8]]


def looping(carry, following, **more):
    return {"loop": {"times": "n", "carry": carry, "next": following, **more}}


# In each, `a` is [1, 2, 3] in a buffer that the program owns, and `n` is 2.
ALIASES = {
    "a carry ends as a view of a capture": (
        {"run": looping({"c": "x"}, {"c": "a[::-1]"})},
        "a * (run.c * 10) + run.c",
        [33, 42, 31],
    ),
    "a carry ends as a scanned row": (
        {
            "m": "stack([a, a * 2])",
            "run": {"loop": {"scan": {"row": "m"}, "carry": {"c": "x"}, "next": {"c": "row"}}},
        },
        "sum(m * run.c, 0) + run.c",
        [8, 28, 60],
    ),
    "zero trips give back the initial buffer": (
        {"run": looping({"c": "a"}, {"c": "x"}, times="n - 2")},
        "a * (run.c * 10) + run.c",
        [11, 42, 93],
    ),
    "two carries start from one buffer": (
        {"run": looping({"c": "a", "d": "a"}, {"c": "c + 1", "d": "d * 2"})},
        "run.c * 100 + run.d",
        [304, 408, 512],
    ),
    "a buffer is carried and captured": (
        {"run": looping({"c": "a"}, {"c": "c + a"})},
        "run.c",
        [3, 6, 9],
    ),
    "a carry keeps another's last value": (
        {"run": looping({"c": "a", "d": "x"}, {"c": "c.at[0].add(5)", "d": "c"})},
        "run.c * 100 + run.d",
        [1106, 202, 303],
    ),
    "a branch resets a carry to a constant": (
        {"run": looping({"c": "a"}, {"c": "(zeros_like(c) if c[0] > 0 else c + x).at[0].add(1)"})},
        "run.c",
        [1, 0, 0],
    ),
    "a branch gives back its input": (
        {"b": "a if n > 0 else a + 1"},
        "a * (b * 10) + b",
        [11, 42, 93],
    ),
}


@pytest.mark.parametrize("case", ALIASES)
def test_buffer_that_something_still_sees_is_not_overwritten(case, configuration):
    nodes, output, expected = ALIASES[case]
    spec = {"inputs": {"x": "i64[3]", "n": "i64"}, "nodes": {"a": "-x", **nodes}}
    session = configuration.load(spec | {"outputs": {"y": output}})
    for _ in range(2):
        assert session.run({"x": [-1, -2, -3], "n": 2})["y"].tolist() == expected
