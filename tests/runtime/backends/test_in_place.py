"""Large variables that a run changes in a small part. numpy, applied by hand, is the reference."""

import signal
import tracemalloc

import numpy as np
import pytest

import graphc

ROWS, WIDTH = 2048, 8
START = np.arange(ROWS * WIDTH, dtype="f4").reshape(ROWS, WIDTH) % 251
BACKENDS = ["native", "numpy"]


def looping(**loop):
    return {"loop": {"index": "k", "carry": {"m": "@"}, **loop}}


def stored(*subscripts, add=False):
    def change(cache, i, row):
        for subscript in subscripts:
            if add:
                np.add.at(cache, subscript(i), row[0])
            else:
                cache[subscript(i)] = row[0]

    return change


def cleared_or_stored(cache, i, row):
    cache[slice(None) if i == 3 else i] = 0 if i == 3 else row[0]


def swapped(cache, i, row):
    cache[[i, 0]] = cache[[0, i]]


# `@` is the variable. Each has what it does to an array.
STRAIGHT = {
    "row": ("@.at[i].set(x)", stored(lambda i: i)),
    "element": ("@.at[i, -1].add(x)", stored(lambda i: (i, -1), add=True)),
    "twice": (
        "@.at[i].add(x).at[i, 2:5].add(x)",
        stored(lambda i: i, lambda i: (i, slice(2, 5)), add=True),
    ),
    "repeated": ("@.at[stack([i, 1, i])].add(x)", stored(lambda i: [i, 1, i], add=True)),
    "column": ("@.at[::-2, i % 8].set(x)", stored(lambda i: (slice(None, None, -2), i % 8))),
    "open": (
        "@.at[i + arange(n), 1::3].set(x)",
        stored(lambda i: (i + np.arange(2), slice(1, None, 3))),
    ),
    "window": ("dynamic_update(@, full([n, 8], x), i)", stored(lambda i: slice(i, i + 2))),
    "upright": (
        "dynamic_update(@, full([2048, 1], x), i % 8, axis=1)",
        stored(lambda i: (slice(None), i % 8)),
    ),
    "swap": ("@.at[i].set(@[0]).at[0].set(@[i])", swapped),
}
NESTED = {
    "reshaped": (
        "reshape(reshape(@, [-1]).at[i].set(x), [2048, 8])",
        stored(lambda i: divmod(i, 8)),
    ),
    "branch": (
        {"if": "i % 2 == 1", "then": "@.at[i].set(x)", "else": "@"},
        stored(lambda i: slice(i, i + i % 2)),
    ),
    "reset": (
        {"if": "i == 3", "then": "zeros([2048, 8], f32)", "else": "@.at[i].set(x)"},
        cleared_or_stored,
    ),
    "loop": (
        looping(times=3, next={"m": "m.at[i + k].add(x)"}),
        stored(lambda i: slice(i, i + 3), add=True),
    ),
    # At 700, it writes more than a journal has room for.
    "long": (
        looping(times="i", next={"m": "m.at[k // 2].add(x)"}),
        stored(lambda i: np.arange(i) // 2, add=True),
    ),
}
CASES = {
    backend: {f"c_{name}": case for name, case in cases.items()}
    for backend, cases in {"native": STRAIGHT | NESTED, "numpy": STRAIGHT}.items()
}


def with_name(node, name):
    if isinstance(node, dict):
        return {key: with_name(value, name) for key, value in node.items()}
    return node.replace("@", name) if isinstance(node, str) else node


def program_of(cases):
    """After all the updates, a run fails if `j` is out of range, and never ends if it is -1."""
    new = {name: f"new_{name}" + ".m" * ("loop" in node) for name, (node, _) in cases.items()}
    seen = " + ".join(f"{text}[0, 0]" for text in new.values())
    spin = {"while": "j == -1 and s == s", "carry": {"s": seen}, "next": {"s": "s * 0.5"}}
    return graphc.compile(
        {
            "graphc": 1,
            "sizes": {"n": {"max": 64}},
            "inputs": {"i": "i64", "j": "i64", "row": "f32[n]"},
            "variables": dict.fromkeys(cases, START) | {"runs": 0},
            "nodes": {
                "x": "row[0]",
                **{f"new_{name}": with_name(node, name) for name, (node, _) in cases.items()},
                "spin": {"loop": spin},
            },
            "updates": new | {"runs": "runs + 1"},
            "outputs": {"y": "row[j + cast(spin.s != spin.s, i64)]"},
        }
    )


def feeds(i, j=0):
    return {"i": i, "j": j, "row": np.full(2, i + 0.5, "f4")}


class Followed:
    """A session, and what its variables should be."""

    def __init__(self, program, backend):
        self.session, self.cases = program.session(backend), CASES[backend]
        self.expected = {name: START.copy() for name in self.cases} | {"runs": 0}

    def run(self, i):
        self.session.run(feeds(i))
        for name, (_, change) in self.cases.items():
            change(self.expected[name], i, feeds(i)["row"])
        self.expected["runs"] += 1

    def check(self):
        np.testing.assert_equal(dict(self.session.variables), self.expected)


@pytest.fixture(scope="module", params=BACKENDS)
def built(request):
    return program_of(CASES[request.param]), request.param


@pytest.fixture
def followed(built):
    return Followed(*built)


def test_runs_change_what_they_should(followed):
    for i in 5, 3, 700, 4, 5:
        followed.run(i)
        followed.check()


def test_a_run_copies_no_variable(followed):
    followed.run(5)
    tracemalloc.start()
    followed.session.run(feeds(7))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < START.nbytes


@pytest.mark.parametrize("i", [5, 3, 700])
def test_a_failed_run_leaves_no_trace(followed, i, tmp_path):
    for _ in range(2):
        with pytest.raises(graphc.RunError, match="index 9 is out of range"):
            followed.session.run(feeds(i, 9))
        followed.check()
        followed.session.save_state(tmp_path / "state.safetensors")
        followed.run(i + 2)
    followed.session.load_state(tmp_path / "state.safetensors")
    followed.session.run(feeds(i + 2))
    followed.check()


def test_a_run_that_times_out_leaves_no_trace(followed):
    with pytest.raises(graphc.RunError, match="G0810"):
        followed.session.run(feeds(5, -1), timeout=0.05)
    followed.session.variables["runs"] = followed.expected["runs"] = 7
    followed.check()
    followed.run(9)
    followed.check()


def test_a_signals_handler_sees_the_variables_as_they_were(followed):
    def interrupt(number, frame):
        followed.check()
        raise KeyboardInterrupt

    followed.run(5)
    before = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.03)
    try:
        with pytest.raises(KeyboardInterrupt):
            followed.session.run(feeds(7, -1))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    followed.run(9)
    followed.check()


def test_no_array_of_the_user_or_of_another_session_changes(built, followed):
    program, backend = built
    program.run(feeds(5), backend)
    followed.run(5)
    read, given = followed.session.variables["c_row"], np.ones_like(START)
    followed.session.variables["c_twice"], followed.expected["c_twice"] = given, given.copy()
    kept = read.copy()
    followed.run(7)
    followed.check()
    assert (read == kept).all()
    assert (given == 1).all()
    Followed(program, backend).check()


def counting(**sections):
    variables = {"c": "zeros([8192], i64)"}
    spec = {"graphc": 1, "inputs": {"i": "i64"}, "variables": variables}
    return graphc.compile(spec | {"updates": {"c": "c.at[i].add(1)"}} | sections)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_old_value_and_the_new_can_be_outputs(backend):
    session = counting(outputs={"old": "c", "new": "c.at[i].add(1)"}).session(backend)
    runs = [session.run({"i": 4}) for _ in range(3)]
    assert [(run["old"].sum(), run["new"][4]) for run in runs] == [(0, 1), (1, 2), (2, 3)]


def test_a_run_that_starts_again_with_more_room_counts_once():
    found = {"all": "nonzero(arange(3000) >= c.at[i].add(1)[i])"}
    session = counting(outputs=found).session("native")
    assert [session.run({"i": 4})["all.axis0"].size for _ in range(2)] == [2999, 2998]


@pytest.mark.parametrize("backend", BACKENDS)
def test_replicas_each_change_their_own(backend):
    session = counting(target={"replicas": 2}, outputs={"y": "i"}).session(backend)
    for _ in range(2):
        session.run({"i": [3, 5]})
    assert np.argwhere(session.variables["c"] == 2).tolist() == [[0, 3], [1, 5]]
