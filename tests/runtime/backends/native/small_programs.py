"""Random programs on small matrices, of the kind that becomes straight-line code."""

import random

import numpy as np

import graphc

# Each makes a matrix of the same shape from two. None lets errors grow fast.
STEPS = [
    "{a} * 0.5 - {b}",
    "{a}.T + {b}[::-1]",
    "tanh({a} @ {b})",
    "sin({a}.T @ w) * {b}[0]",
    "{a} / (2 + {b} * {b})",
    "where({a} > 0.123, {b}, -{a}.T)",
    "{a} - mean({b}, axis=1, keepdims=true) + max({a}, axis=0)",
    "{a}.at[1:, 0].set({b}[0, :-1])",
    "{a}.at[k].add({b}[:, k] * 0.5)",
    "{a}[order] + {b}[:, order]",
    "concat([{a}[1:], {b}[:1] * v]) + outer(v, {b}[-1])",
    "stack([{a}[0, 0] * {b}[1, 1], cos({a}[0, 1])])[arange(n) % 2] + {b}",
    "solve(tanh({a}) + (n + 1) * eye(n), {b})",
    "solve(roll(tanh({a}) + (n + 1) * eye(n), 1, 0), {b}[0]) + {a}",
    "cholesky(tanh({a}) @ tanh({a}).T + eye(n)) * 0.5 - {b}",
    "solve_triangular(tanh({a}) + 3 * eye(n), {b}) + det(tanh({b}) / 2)",
    "softmax({a}) + cast(cast({b} * 0, i64) + k, dtype(v))",
    "jacobian(tanh({a} @ v) * v, v) + {b}",
]


def small_program(seed, in_loop):
    """Also gives its inputs."""
    chance, rng = random.Random(seed), np.random.default_rng(seed)
    n, dtype = chance.choice([2, 3, 4, 5, 6, 8, 9]), chance.choice(["f32", "f64", "f64"])
    names, nodes = ["p", "q"], {}
    for number in range(chance.randint(3, 7)):
        step = chance.choice(STEPS).format(a=names[-1], b=chance.choice(names))
        names.append(f"m{number}")
        nodes[names[-1]] = step
    last = {"p": f"tanh({names[-1]})", "q": f"{chance.choice(names)}.T * 0.5"}
    numpy_dtype = graphc.DType.parse(dtype).numpy
    x, y, w = rng.normal(size=(3, n, n)).astype(numpy_dtype)
    inputs = {"x": x, "y": y, "v": w[0] / 2, "k": np.int64(chance.randrange(-n, n))}
    spec = {
        "graphc": 1,
        "float": dtype,
        "params": {"n": n, "trips": 3},
        "inputs": {"x": f"{dtype}[n, n]", "y": f"{dtype}[n, n]", "v": f"{dtype}[n]", "k": "i64"},
        "constants": {"w": w, "order": rng.permutation(n)},
    }
    if in_loop:
        loop = {"times": "trips", "carry": {"p": "x", "q": "y"}, "nodes": nodes, "next": last}
        loop["stack"] = {"rows": f"{chance.choice(names)}[0]"}
        return spec | {"nodes": {"run": {"loop": loop}}, "outputs": ["run"]}, inputs
    return spec | {
        "nodes": {"p": "x", "q": "y", **nodes},
        "outputs": {"a": last["p"], "b": last["q"]},
    }, inputs


def check_small_program(seed, backend, in_loop):
    spec, inputs = small_program(seed, in_loop)
    program = graphc.compile(spec)
    expected = program.run(inputs, "interpreter")
    tolerance = 2e-3 if spec["float"] == "f32" else 1e-10
    for name, found in program.session(backend).run(inputs).items():
        np.testing.assert_allclose(found, expected[name], tolerance, tolerance, err_msg=name)
