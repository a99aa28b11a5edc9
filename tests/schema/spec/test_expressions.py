"""The expression parser, against Python's own as the reference."""

import random

import pytest

import graphc

OPERATORS = ["+", "-", "*", "//", "%", "**", "&", "|", "^", "<<", ">>"]


def random_arithmetic(rng, depth):
    if not depth:
        return rng.choice(["", "", "-", "~", "+"]) + rng.choice(["1", "2", "3", "0x2", "1_0"])
    text = (
        f"{random_arithmetic(rng, depth - 1)} {rng.choice(OPERATORS)} {random_arithmetic(rng, 0)}"
    )
    return f"({text})" if rng.random() < 0.2 else text


def test_precedence_is_pythons():
    rng, expected = random.Random(0), {}
    while len(expected) < 300:
        sides = [random_arithmetic(rng, rng.randrange(4)) for _ in range(5)]
        if any(side.count("**") + side.count("<<") > 1 for side in sides):
            continue
        text = "{} if not {} < {} or 1 > 2 and {} != 0 else {}".format(*sides)
        try:
            values = [eval(side) for side in sides]
        except (ArithmeticError, ValueError, TypeError):
            continue
        if all(type(value) is int and abs(value) < 2**62 for value in values):
            expected[text] = eval(text)
    outputs = {f"y{number}": text for number, text in enumerate(expected)}
    found = graphc.compile({"graphc": 1, "outputs": outputs}).run()
    assert {text: found[label] for label, text in outputs.items()} == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1 < x < 3", "a < b and b < c"),
        ("x && x", "`and`"),
        ("!x", "not x"),
        ("x ? 1 : 2", "a if c else b"),
        ("x.sum()", "sum(x, ...)"),
        ("(x + 1).sum()", "sum(x, ...)"),
        ("np.exp(x)", "exp(x, ...)"),
        ("f32(x)", "cast(x, f32)"),
        ("sum(x, dim=0)", "`axis`"),
        ("sum(axis=0, x)", "by position follows"),
        ("x.0", "[0]"),
        ("x.at[0].mul(2)", ".set"),
        ("x if true", "`else`"),
        ("x[]", "no index"),
        ("exp(x", "`)`"),
        ("2x", "an operator"),
        ("1__0", "not a number"),
        ("'a", "never closed"),
        ("__import__('os').getcwd()", "methods"),
        ("", "a value"),
    ],
)
def test_a_habit_from_elsewhere_gets_its_translation(text, words):
    with pytest.raises(graphc.SpecError) as caught:
        graphc.compile({"graphc": 1, "inputs": {"x": "f32[2]"}, "outputs": {"y": text}})
    [error] = caught.value.diagnostics
    assert words in f"{error.message} {error.help}"


def test_a_sum_of_thousands_of_terms_is_not_nesting():
    spec = {"graphc": 1, "inputs": {"x": "i64"}, "outputs": {"y": " + ".join(["x"] * 5000)}}
    assert graphc.compile(spec).run({"x": 2})["y"] == 10_000


def test_names_are_compared_after_nfkc():
    spec = {"graphc": 1, "nodes": {"\ufb01t": 3}, "outputs": {"y": "fit + \ufb01t"}}
    assert graphc.compile(spec).run()["y"] == 6


def test_an_attribute_takes_a_word_beside_its_numbers():
    node = {"op": "conv", "inputs": ["ones([1, 1, 3])"] * 2, "attrs": {"padding": "same"}}
    found = graphc.compile({"graphc": 1, "nodes": {"y": node}, "outputs": ["y"]}).run()
    assert found["y"].tolist() == [[[2, 3, 2]]]
