"""Seeded programs with loops and branches, under each transform and each pair of them.

`python -m tests.transforms.test_random_compositions 0 500 native` tries further seeds.
"""

import pprint
import random
import sys

import jax
import numpy as np
import pytest

from graphc_schema.ir.verifier import verify
from tests.transforms.differences import build
from tests.transforms.in_jax import function_of
from tests.transforms.smooth_specs import smooth_case

BACKENDS = ["numpy", "interpreter", "numpy", "onnxruntime", "numpy", "native"]
ROWS = 4


class Case:
    """A program as the graph `f(a, b, m, k)`, which gives three numbers."""

    def __init__(self, seed, backend=None):
        chooser, self.random = random.Random(seed), np.random.default_rng(seed)
        sections, self.inputs, loss = smooth_case(chooser)
        result = f"sin(a * ({loss})) + b"
        self.graphs = {"f": {"inputs": [*"abmk"], **sections, "outputs": {"y": result}}}
        self.backend = backend or BACKENDS[seed % len(BACKENDS)]
        self.optimize, self.note = bool(seed % 5), pprint.pformat(sections)
        self.function = function_of(sections, result)
        self.mapped = chooser.choice(["a", "ak", "b", "k", "am", "abmk"])
        draws = {name: self.random.normal(size=(ROWS, *x.shape)) for name, x in self.inputs.items()}
        draws["k"] = self.random.integers(0, 3, ROWS)
        self.rows = {name: draws[name] for name in self.mapped}

    def run(self, outputs, graphs=None, **inputs):
        inputs = self.inputs | inputs
        sections = {"graphs": self.graphs | (graphs or {})}
        program = build(sections, inputs, outputs, optimize=self.optimize)
        verify(program.ir)
        return program.run(inputs, self.backend)

    def of(self, name, **others):
        """The function of one input, in JAX."""
        return lambda x: self.function(**self.inputs | others | {name: x})

    def each_row(self):
        return [{name: x[at] for name, x in self.rows.items()} for at in range(ROWS)]

    def mapping(self, result):
        """A graph `g` for one row, and the call that maps it."""
        shared = [name for name in "abmk" if name not in self.mapped]
        graph = {"inputs": [*self.mapped, *shared], "outputs": {"y": result}}
        arguments = [*self.mapped, *(f"{name}={name}" for name in shared)]
        return {"g": graph}, f"vmap(g, {', '.join(arguments)})"

    def check(self, found, expected):
        for label, value in expected.items():
            scale = 1e-9 * (1 + np.max(np.abs(value)))
            np.testing.assert_allclose(
                found[label], value, 0, scale, err_msg=f"{label} {self.note}"
            )


Y = "f(a, b, m, k)"


def derivatives(case):
    a, m, dy, dm = case.inputs["a"], case.inputs["m"], *case.random.normal(size=(2, 3, 3))
    outputs = {
        "jvp": f"jvp({Y}, m, dm)",
        "vjp": f"vjp({Y}, m, dy)",
        "forward": f"jacobian({Y}, a)",
        "reverse": f"jacobian({Y}, m)",
    }
    expected = {
        "jvp": jax.jvp(case.of("m"), [m], [dm])[1],
        "vjp": jax.vjp(case.of("m"), m)[1](dy[0])[0],
        "forward": jax.jacfwd(case.of("a"))(a),
        "reverse": jax.jacrev(case.of("m"))(m),
    }
    case.check(case.run(outputs, dm=dm, dy=dy[0]), expected)


def second_derivatives(case):
    v, loss = case.random.normal(size=3), f"sum({Y})"
    outputs = {
        "hessian": f"hessian({loss}, a)",
        "reverse_of_forward": f"grad(jvp({loss}, a, v), a)",
        "reverse_of_reverse": f"vjp(grad({loss}, a), a, v)",
        "forward_of_forward": f"jvp(sum(jacobian({Y}, a), axis=0), a, v)",
    }
    hessian = jax.hessian(lambda a: case.of("a")(a).sum())(case.inputs["a"])
    case.check(case.run(outputs, v=v), dict.fromkeys(outputs, hessian @ v) | {"hessian": hessian})


def vmap_of_derivatives(case):
    results = f"y={Y}, reverse=grad(sum({Y}), b), forward=jacobian({Y}, b)"
    graphs, call = case.mapping(f"record({results})")
    ys, slopes = [], []
    for row in case.each_row():
        ys.append(case.function(**case.inputs | row))
        slopes.append(jax.jacfwd(case.of("b", **row))((case.inputs | row)["b"]))
    expected = {"z.y": ys, "z.forward": slopes, "z.reverse": np.sum(slopes, axis=1)}
    case.check(case.run({"z": call}, graphs, **case.rows), expected)


def derivatives_of_vmap(case):
    graphs, call = case.mapping(Y)
    b = (case.inputs | case.rows)["b"]
    direction, weights = case.random.normal(size=b.shape), case.random.normal(size=(ROWS, 3))

    def by_rows(b):
        own = b if "b" in case.mapped else [b] * ROWS
        pairs = zip(case.each_row(), own, strict=True)
        return jax.numpy.stack([case.of("b", **row)(x) for row, x in pairs])

    outputs = {"reverse": f"vjp({call}, b, w)", "forward": f"jvp({call}, b, v)"}
    expected = {
        "reverse": jax.vjp(by_rows, b)[1](weights)[0],
        "forward": jax.jvp(by_rows, [b], [direction])[1],
    }
    case.check(case.run(outputs, graphs, **case.rows, v=direction, w=weights), expected)


def vmap_of_vmap(case):
    inner = {"inputs": [*"bkam"], "outputs": {"y": Y}}
    outer = {"inputs": [*"ambk"], "outputs": {"y": "vmap(inner, b, (k + m) % 3, a=a, m=shared)"}}
    a, b = case.random.normal(size=(2, 2, 3))
    k, shift = np.array([0, 2]), np.array([1, 0])
    found = case.run(
        {"y": "vmap(outer, a, shift, b=b, k=k)"},
        {"inner": inner, "outer": outer},
        a=a,
        b=b,
        k=k,
        shift=shift,
        shared=case.inputs["m"],
    )
    expected = [
        [case.of("a", b=b[j], k=(k[j] + shift[i]) % 3)(a[i]) for j in range(2)] for i in range(2)
    ]
    case.check(found, {"y": expected})


CHECKS = [derivatives, second_derivatives, vmap_of_derivatives, derivatives_of_vmap, vmap_of_vmap]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 16))
@pytest.mark.sampled(2)
def test_agrees_with_jax(seed):
    with jax.enable_x64():
        CHECKS[seed % len(CHECKS)](Case(seed))


if __name__ == "__main__":
    first, last, *backend = sys.argv[1:]
    for number in range(int(first), int(last)):
        with jax.enable_x64():
            CHECKS[number % len(CHECKS)](Case(number, *backend))
        print(number, end=" ", flush=True)
