"""Each op's derivative, and the derivative of that, against finite differences."""

import numpy as np
import pytest

import graphc
from graphc.transforms.rules import FLAT, RULED, SUBSTITUTES
from graphc_schema.composites import EXPANSIONS
from graphc_schema.ops import OPS
from tests.schema.ops.checking import outputs_of
from tests.schema.ops.sample import FLOATS, dtype_name
from tests.schema.ops.samples import SAMPLES
from tests.transforms.differences import assert_gradients_match, build

DOMAINS = {
    "arccosh": (1.2, 3),
    **dict.fromkeys(["divide", "log", "log1p", "sqrt", "rsqrt", "pow", "batch_norm"], (0.3, 2)),
    **dict.fromkeys(["log2", "log10", "reciprocal", "lgamma", "digamma", "polygamma"], (1.2, 3)),
}
# Differences are no good near a singular matrix, or away from a symmetric one.
_ON_DEFINITE_MATRICES = {"cholesky", "inv", "matrix_power", "slogdet", "solve", "solve_triangular"}
MOST_SAMPLES = 10


def float_samples(op):
    """One of each form, with floats in and out."""
    forms = {}
    for sample in SAMPLES[op]:
        text, inputs = sample.source()
        floats = {name for name, x in inputs.items() if dtype_name(x) in FLOATS and x.size}
        gives = sample.gives if isinstance(sample.gives, str) else sample.gives[0]
        if (
            floats
            and "inf" not in text
            and gives in FLOATS
            and all(0 < x.size < 3000 for x in inputs.values())
            and (op not in ("cast", "full") or gives == "f64")
        ):
            forms.setdefault((text, *(x.shape for x in inputs.values())), (sample, sorted(floats)))
    chosen = list(forms.values())
    return chosen[:: -(-len(chosen) // MOST_SAMPLES) or 1]


DIFFERENTIABLE = [
    op for op in SAMPLES if float_samples(op) and op not in ("stop_gradient", "zeros", "ones")
]


def test_every_op_from_floats_to_floats_has_a_way_back():
    assert len(DIFFERENTIABLE) > 75
    assert {OPS[op] for op in DIFFERENTIABLE} <= {*RULED, *SUBSTITUTES, *EXPANSIONS, *FLAT}


@pytest.mark.parametrize("order", ["first", pytest.param("second", marks=pytest.mark.slow)])
@pytest.mark.parametrize("op", DIFFERENTIABLE)
def test_derivative(op, order):
    random = np.random.default_rng(1)
    for sample, names in float_samples(op)[:: 1 if order == "first" else 3]:
        text, inputs = sample.source()
        for name, x in inputs.items():
            if dtype_name(x) in FLOATS:
                inputs[name] = np.asarray(random.uniform(*DOMAINS.get(op, (-0.9, 0.9)), x.shape))
        if op in _ON_DEFINITE_MATRICES:
            definite = "(einsum('...ij,...kj->...ik', x0, x0) + eye(shape(x0)[-1], dtype=f64))"
            text = text.replace("x0", definite)
        results = outputs_of(sample, text).values()
        terms = (f"sum(sin(cast({y}, f64) + random_uniform(1, shape({y}), f64)))" for y in results)
        sections = {"nodes": {"first": " + ".join(terms)}}
        slopes = " + ".join(f"sum(sin(grad(first, {name}) + {name}))" for name in names)
        loss = "first" if order == "first" else slopes
        assert_gradients_match(sections, inputs, loss, names, note=str(sample))


@pytest.mark.parametrize(
    ("loss", "x", "expected"),
    [
        ("sum(abs(x))", [-1, 0, 2], [-1, 0, 1]),
        ("sum(relu(x))", [-1, 0, 2], [0, 0, 1]),
        ("sum(maximum(x, 1))", [0, 1, 2], [0, 0.5, 1]),
        ("sum(minimum(x, x))", [3], [1]),
        ("max(x)", [2, 1, 2], [0.5, 0, 0.5]),
        ("sum(clip(x, 0, 1))", [-1, 0, 1, 2], [0, 1, 1, 0]),
        ("sum(max_pool(x[None, None], 2))", [1, 1, 0, 3], [0.5, 0.5, 0, 1]),
        ("topk(x, 1).values[0]", [2, 2], [1, 0]),
        ("sort(x)[0]", [2, 2], [1, 0]),
        ("prod(x)", [0, 2, 3], [6, 0, 0]),
        ("prod(x)", [0, 0, 3], [0, 0, 0]),
        ("sum(x ** 0)", [0, 2], [0, 0]),
        ("sum(x ** 2)", [0, -2], [0, -4]),
        ("sum(0.0 ** x)", [2], [0]),
        ("sum(sqrt(x))", [0, 4], [np.inf, 0.25]),
        ("sum(floor(x) + round(x) + sign(x) + x // 2)", [1, 1.5], [0, 0]),
        ("sum(grad(sum(3 * x), x))", [1], [0]),
        ("sum(x * stop_gradient(x))", [3], [3]),
        ("sum(cast(cast(x, i32), f32))", [3], [0]),
        ("sum(sigmoid(x) + softplus(x))", [-200, 200], [0, 1]),
        ("sum(zeros([2]).at[[0, 0]].set(x))", [5, 6], [0, 1]),
        ("softmax(where([true, false], x, -inf))[0]", [1, 2], [0, 0]),
    ],
)
def test_ties_and_kinks(loss, x, expected):
    program = build({}, {"x": np.float32(x)}, {"slope": f"grad({loss}, x)"})
    assert program.run({"x": x})["slope"].tolist() == expected


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32"])
def test_a_gradient_has_the_dtype_of_its_tensor(dtype):
    spec = {
        "graphc": 1,
        "inputs": {"x": f"{dtype}[70000]"},
        "outputs": {"g": "grad(cast(mean(x), f64) * 1024, x)"},
    }
    found = graphc.compile(spec).run({"x": np.ones(70000)})["g"]
    assert dtype_name(found) == dtype
    np.testing.assert_allclose(found.astype(float), 1024 / 70000, rtol=1e-2)
