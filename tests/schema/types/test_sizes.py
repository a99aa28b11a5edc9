"""The arithmetic of sizes and its proofs, against plain integers."""

import itertools
import operator
import random

import pytest

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ops.indexing import run_of
from graphc_schema.types.sizes import (
    Bounds,
    Condition,
    Sizes,
    equal,
    fold_formula,
    implies,
    maximum,
    minimum,
    opaque,
    pinned,
)
from graphc_schema.types.sizes.polynomial import Polynomial
from graphc_schema.types.sizes.proofs import witness
from graphc_schema.types.sizes.solver import Solver

ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
ARITHMETIC |= {"//": operator.floordiv, "%": operator.mod}
ON_INTEGERS = ARITHMETIC | {"minimum": min, "maximum": max}
ON_SIZES = ARITHMETIC | {"minimum": minimum, "maximum": maximum}


def random_formula(chance, depth, names, has_products):
    if not depth or chance.random() < 0.15:
        return chance.choice(names) if chance.random() < 0.7 else chance.randint(0, 9)
    symbol = chance.choice([*ON_SIZES])
    left, right = (random_formula(chance, depth - 1, names, has_products) for _ in range(2))
    if symbol in ("//", "%") or (symbol == "*" and not has_products):
        right = chance.choice([-3, 2, 3, 4, 5])
    return symbol, left, right


def computed(formula, values, table):
    leaf = lambda leaf: values[leaf] if isinstance(leaf, str) else leaf  # noqa: E731
    return fold_formula(formula, leaf, lambda symbol, *pair: table[symbol](*pair))


@pytest.mark.parametrize("has_products", [False, True])
@pytest.mark.parametrize("first", range(0, 160, 40))
def test_answers_are_exact_where_every_size_can_be_listed(first, has_products):
    for seed in range(first, first + 40):
        chance = random.Random(seed)
        names = ["a", "b"][: chance.randint(1, 2)]
        bounds = {
            name: Bounds(chance.choice([0, 1, 3]), chance.choice([9, 20]), chance.choice([1, 1, 4]))
            for name in names
        }
        sizes = Sizes(bounds)
        formulas = [random_formula(chance, 3, names, has_products) for _ in range(2)]
        x, y = (computed(formula, sizes, ON_SIZES) for formula in formulas)
        allowed = itertools.product(*(own.allowed for own in bounds.values()))
        points = [dict(zip(names, values, strict=True)) for values in allowed]
        pairs = [[computed(formula, at, ON_INTEGERS) for formula in formulas] for at in points]
        assert [[pinned(x, at), pinned(y, at)] for at in points] == pairs, seed
        assert (x == y) == all(a == b for a, b in pairs), seed
        for claim, holds in ((x >= y, operator.ge), (equal(x, y), operator.eq)):
            failing = [at for at, pair in zip(points, pairs, strict=True) if not holds(*pair)]
            if 0 < len(failing) < len(points):
                assert witness(True, claim) == failing[0], seed
            else:
                assert claim is (not failing), seed


def test_the_solver_finds_integers_exactly_where_there_are_some():
    names, box = "xyz", range(-4, 5)
    variables = [Polynomial.of(name) for name in names]
    walls = [wall for variable in variables for wall in (variable + 4, -variable + 4)]
    points = [dict(zip(names, at, strict=True)) for at in itertools.product(box, repeat=3)]
    solved = 0
    for seed in range(150):
        chance, system = random.Random(seed), list(walls)
        for _ in range(2):
            plane = sum((v * chance.randint(-9, 9) for v in variables), Polynomial())
            low = chance.randint(-12, 12)
            system += [plane - low, -plane + low + chance.randint(0, 2)]
        model = Solver(10**6).solve(system)
        if model is None:
            assert not any(all(p.at(at) >= 0 for p in system[::-1]) for at in points), seed
        else:
            assert all(p.at(model) >= 0 for p in system), seed
            solved += 1
    assert 20 < solved < 130


@pytest.fixture(scope="module")
def sizes():
    return Sizes({"n": Bounds(), "b": Bounds(min=0), "w": Bounds(multiple_of=8)})


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("n // 2 + (n + 1) // 2", "n"),
        ("minimum(n, 3) + maximum(n - 3, 0)", "n"),
        ("(w // 4) * b * 4", "b * w"),
        ("(n + b) * (n - b)", "n * n - b * b"),
        ("n * (n + 1) % 2", "0"),
        ("n * w * b % 8", "0"),
        ("((n + 1) // 2 + 1) // 2", "(n + 3) // 4"),
        ("w * n // n", "w"),
        ("w // (w // 4)", "4"),
        ("maximum(n * b, b)", "b * n"),
        ("minimum(n, 2 ** 63 - 1)", "n"),
    ],
)
def test_formulas_that_are_equal_for_all_sizes_are_one(sizes, first, second):
    scope = ON_SIZES | {name: sizes[name] for name in sizes}
    assert eval(first, scope) == eval(second, scope)


def test_a_difference_far_from_any_sample_is_found(sizes):
    n = sizes["n"]
    assert minimum(n, 10**9) != n
    assert witness(True, equal(minimum(n, 10**9), n))["n"] == 10**9 + 1
    assert witness(True, ~equal(n * n, 113 * n))["n"] == 113


def test_a_guard_is_known(sizes):
    n, b = sizes["n"], sizes["b"]
    assert implies((n > b) & (b > 2), n > 3)
    assert not implies((n > b) & (b > 2), n > 4)
    assert implies(equal(n % 6, 0) | equal(n, 2), equal(b * n % 2, 0))


def test_a_condition_is_never_taken_for_a_bool(sizes):
    assert isinstance(sizes["n"] > 3, Condition)
    with pytest.raises(TypeError, match="n > 3"):
        max(3, sizes["n"])


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_a_slice_is_cut_as_python_cuts_it(step):
    sizes = Sizes({"n": Bounds(min=0), "k": Bounds(min=0)})
    for start, stop in itertools.product([None, 2, -2, sizes["k"], 2 - sizes["k"]], repeat=2):
        run = run_of(slice(start, stop, step), sizes["n"])
        for n, k in itertools.product(range(6), repeat=2):
            first, count, stride = pinned(run, {"n": n, "k": k})
            bounds = slice(*pinned([start, stop, step], {"n": n, "k": k}))
            assert [first + at * stride for at in range(count)] == [*range(n)[bounds]]


def test_a_long_chain_of_slices_keeps_a_short_formula(sizes):
    length = sizes["n"]
    for _ in range(100):
        length = run_of(slice(1, None), length)[1]
    assert str(length) == "maximum(n - 100, 0)"


def test_the_last_rows_have_a_plain_formula(sizes):
    assert str(run_of(slice(-3, None), sizes["w"] - 8)[1]) == "minimum(w - 8, 3)"


def test_the_positions_of_a_window_have_a_plain_formula():
    assert str((Sizes({"n": Bounds()})["n"] - 3) // 4 + 1) == "(n + 1) // 4"


@pytest.mark.parametrize(("kernel", "stride"), [(3, 2), (5, 2), (7, 4), (3, 3)])
def test_padding_up_to_a_stride_keeps_a_plain_formula(kernel, stride):
    length = Sizes({"n": Bounds()})["n"]
    for _ in range(6):
        padded = length + kernel - 1 - (length - 1) % stride
        length = (padded - kernel) // stride + 1
    assert str(length) == f"(n + {stride**6 - 1}) // {stride**6}"


def test_a_formula_cannot_grow_without_bound(sizes):
    total = sizes["n"] + sizes["b"] + sizes["w"]
    with pytest.raises(Fault, match="G0610"):
        for _ in range(6):
            total *= total


def test_an_opaque_dimension_has_its_value_and_asks_no_solver(monkeypatch):
    sizes = Sizes({"n": Bounds(), "m": Bounds()})
    n, m = sizes["n"], sizes["m"]
    whole = n + m
    monkeypatch.setattr(sizes.theory, "find", None)
    rest = n % maximum(100 // opaque(whole), 1)
    assert (rest * m).at({"n": 23, "m": 2}) == 6
    assert rest * m == m * rest != n * m
    assert (rest >= 0) is True
    assert isinstance(rest <= n, Condition)
