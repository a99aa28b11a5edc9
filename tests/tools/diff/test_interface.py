"""The verdicts on callers and on saved states, held to what happens when they are tried."""

import itertools

import numpy as np
import pytest

import graphc


def program(text):
    return graphc.loads(f"{{graphc: 1, {text}}}")


def vectors(sizes, x, y, output="x", more=""):
    return f"sizes: {sizes}, inputs: {{x: {x}, {y}}}, outputs: {{o: '{output}'}}, {more}"


N, M = "'f32[n]'", "y: 'f32[m]'"
VERSIONS = [
    vectors("[n, m]", N, M),
    vectors("[m, n]", "'f32[m]'", "y: 'f32[n]'"),
    vectors("{n: {max: 4}, m: {}}", N, M),
    vectors("{n: {min: 2, multiple_of: 2}, m: {min: 0}}", N, M),
    vectors("[n, m]", N, M, more="assert: [n <= m]"),
    vectors("[n, m]", N, M, more="assert: [n <= 4]"),
    vectors("[n, m]", N, M, "y"),
    vectors("[n, m]", N, M, "x[:4]"),
    vectors("[n]", N, "y: 'f32[n]'"),
    vectors("[n]", N, "y: 'f32[n + 1]'"),
    vectors("[n]", N, "y: {type: 'f32[n]', default: 0}"),
    vectors("[n]", N, "y: {type: 'f32[n]', default: [1, 2]}"),
    vectors("[n]", N, ""),
    vectors("[]", "'f32[2]'", ""),
    vectors("[]", "'f32[2]'", "y: 'f32[2]'"),
    vectors("[n, m]", N, M, "cast(x, f64)"),
]


def answers(built):
    """The type of the output, for each of some calls that the program takes."""
    session, found = built.session("interpreter"), {}
    for x, y in itertools.product(range(7), [None, *range(8)]):
        lengths = {"x": x} if y is None else {"x": x, "y": y}
        try:
            output = session.run({k: np.ones(n, np.float32) for k, n in lengths.items()})["o"]
        except graphc.Error:
            continue
        found[x, y] = output.dtype, output.shape
    return found


def test_callers_break_exactly_where_an_old_call_fails_or_gives_another_type():
    tried = [(text, built := program(text), answers(built)) for text in VERSIONS]
    for (old, before, worked), (new, after, works) in itertools.product(tried, repeat=2):
        breaks = not worked.items() <= works.items()
        assert graphc.diff(before, after).breaks_callers == breaks, (old, new)


def test_a_narrowed_size_comes_with_a_call_that_fails():
    [change] = graphc.diff(program(VERSIONS[0]), program(VERSIONS[2])).interface
    assert (change.kind, change.name, change.new) == ("size", "n", "from 1 to 4")
    assert "n = 5" in change.note


STATES = [
    "a: {type: 'f32[2]', value: 0}",
    "a: {type: 'f32[2]', value: 1}",
    "a: {type: 'f16[2]', value: 0}",
    "a: {type: 'f32[3]', value: 0}",
    "b: {type: 'f32[2]', value: 0}",
    "a: {type: 'f32[2]', value: 0}, b: 0",
]


def test_states_break_exactly_where_an_old_one_cannot_be_resumed(tmp_path):
    texts = [f"variables: {{{state}}}, outputs: {{o: 1}}" for state in STATES]
    programs = [*map(program, texts), program(f"name: other, {texts[0]}")]
    for number, (old, new) in enumerate(itertools.product(programs, repeat=2)):
        old.session().save_state(path := tmp_path / f"{number}.safetensors")
        try:
            with new.session().resume(path):
                breaks = False
        except graphc.InputError:
            breaks = True
        found = graphc.diff(old, new)
        assert (found.breaks_states, found.breaks_callers) == (breaks, False), str(found)


LIBRARY = "graphs: {{f: {{inputs: {}, outputs: {}}}}}".format


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("outputs: {a: 1}", "outputs: {a: 1, b: 2}", [("output", "b", None)]),
        ("outputs: {a: 1, b: 2}", "outputs: {a: 1}", [("output", "b", "callers")]),
        ("outputs: [a: 1, b: 2]", "outputs: [b: 2, a: 1]", [("order of", "outputs", "callers")]),
        ("outputs: [a: 1, b: 2]", "outputs: {a: 1, b: 2}", [("order of", "outputs", "callers")]),
        ("outputs: [a: 1]", "outputs: [a: 1, b: 2]", [("output", "b", None)]),
        (
            "outputs: [a: 1]",
            "outputs: [b: 2, a: 1]",
            [("order of", "outputs", "callers"), ("output", "b", None)],
        ),
        (
            "inputs: [x: f32], outputs: [x]",
            "inputs: [b: {type: f32, default: 0}, x: f32], outputs: [x]",
            [("order of", "inputs", "callers"), ("input", "b", None)],
        ),
        ("outputs: {a: 1}", "variables: {a: 1}, outputs: [a]", [("variable", "a", None)]),
        ("params: {a: 1}, outputs: [a]", "params: {a: 2}, outputs: [a]", [("param", "a", None)]),
        ("params: {a: 1}, outputs: [a]", "outputs: {a: 1}", [("param", "a", "callers")]),
        (
            "params: {n: 2}, inputs: {x: 'f32[n]'}, outputs: {o: sum(x)}",
            "sizes: [n], inputs: {x: 'f32[n]'}, outputs: {o: sum(x)}",
            [("input", "x", None), ("size", "n", None), ("param", "n", None)],
        ),
        (vectors("[n]", N, "", "x[x > 0]"), vectors("[n]", N, "", "x[x>1]"), []),
        (vectors("[n]", N, ""), vectors("[n]", N, "", "x[x > 0]"), [("output", "o", "callers")]),
        (
            "outputs: {a: 1}",
            "target: {replicas: 2}, outputs: {a: 1}",
            [("output", "a", "callers"), ("target", "replicas", None)],
        ),
        (
            "variables: {a: 1}, outputs: [a]",
            "target: {remote: [a]}, variables: {a: 1}, outputs: [a]",
            [("target", "remote", None)],
        ),
        (LIBRARY("[a]", "[a]"), LIBRARY("[a, b: {default: 1}]", "[a]"), [("graph", "f", None)]),
        (LIBRARY("[a: f32]", "[a]"), LIBRARY("[a: i64]", "[a]"), [("graph", "f", "callers")]),
        (LIBRARY("[a]", "[a]"), LIBRARY("[a: f32]", "[a]"), [("graph", "f", "callers")]),
        (LIBRARY("[a: f32]", "[a]"), LIBRARY("[a]", "[a]"), [("graph", "f", None)]),
        (LIBRARY("[a: 'f32[2, 3]']", "[a]"), LIBRARY("[a: 'f32[2,3]']", "[a]"), []),
        (
            LIBRARY("[a]", "[a]"),
            LIBRARY("[a]", "[a], updates: {a: -a}"),
            [("graph", "f", "callers")],
        ),
        (LIBRARY("[a]", "[a]"), LIBRARY("[a, b]", "[a]"), [("graph", "f", "callers")]),
        (LIBRARY("[a, b]", "[a]"), LIBRARY("[b, a]", "[a]"), [("graph", "f", "callers")]),
        (LIBRARY("[a, b]", "[a]"), LIBRARY("[a, b]", "[a, b]"), [("graph", "f", "callers")]),
    ],
)
def test_what_is_listed(old, new, expected):
    changes = graphc.diff(program(old), program(new)).interface
    assert [(change.kind, change.name, change.breaks) for change in changes] == expected
