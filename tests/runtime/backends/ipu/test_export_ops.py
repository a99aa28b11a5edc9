"""Every op's samples give their reference's results on the stand-in, but for those that need
`f64`, `bf16` or more than 32 bits."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import graphc
from graphc_runtime.backends.ipu.dialect.profile import POPART
from graphc_schema.composites import EXPANSIONS
from graphc_schema.composites.fallbacks import FALLBACKS
from graphc_schema.ops import OPS
from tests.runtime.backends.ipu.exported import (
    NARROW,
    errors_of,
    model_or_none,
    narrowed,
    nodes_in,
    run_exported,
    runner,
)
from tests.runtime.backends.ipu.standin import popart
from tests.runtime.programs import values_of
from tests.schema.ops.checking import assert_matches, build, expected_of, outputs_of
from tests.schema.ops.sample import NUMPY, by_element, dtype_name, edges
from tests.schema.ops.samples import SAMPLES

LACKING = {"f64", "bf16"}


def test_every_primitive_is_exported_or_declined():
    primitives = set(OPS.values()) - {*EXPANSIONS, *FALLBACKS}
    assert primitives - set(POPART.emitters) == set(POPART.declined)
    assert all(POPART.declined.values())


def within_32_bits(value):
    if isinstance(value, list):
        return list(map(within_32_bits, value))
    if not isinstance(value, np.ndarray) or value.dtype not in NARROW:
        return value
    limits = np.iinfo(NARROW[value.dtype])
    return np.asarray(value.clip(limits.min, limits.max))


def varied(samples):
    """One in three, and each that has a new dtype, rank or empty operand."""
    seen = set()
    for number, sample in enumerate(samples):
        arrays = sample.source()[1].values()
        traits = {trait for x in arrays for trait in (dtype_name(x), (x.ndim, x.size == 0))}
        if number % 3 == 0 or not traits <= seen:
            seen |= traits
            yield sample


@pytest.mark.parametrize("op", SAMPLES)
@pytest.mark.sampled(2)
def test_samples(op):
    for sample in varied(SAMPLES[op]):
        keywords = {name: within_32_bits(value) for name, value in sample.keywords.items()}
        arguments = tuple(map(within_32_bits, sample.arguments))
        sample = replace(sample, arguments=arguments, keywords=keywords)
        text, inputs = sample.source()
        ir = build(outputs_of(sample, text), inputs, optimize=False).ir
        expected = expected_of(sample)
        dtypes = {dtype_name(x) for x in (*inputs.values(), *expected.values()) if x.size}
        model = model_or_none(ir)
        if dtypes & LACKING:
            assert {error.code for error in errors_of(ir)} == {"G1201"}, str(sample)
            continue
        fits = all((narrowed(x) == x).all() for x in expected.values() if x.dtype in NARROW)
        if not fits and (not inputs or op == "bitwise_not"):
            code = "G1202" if inputs else "G1204"
            assert {error.code for error in errors_of(ir)} == {code}, str(sample)
            continue
        assert model, str(sample)
        run = partial(runner(ir, model), list(inputs.values()))
        if not fits:
            with pytest.raises(popart.poplar_runtime_error, match="Abort"):
                run()
            continue
        results = run()
        # ONNX Runtime's approximations of these are good in absolute terms only.
        sample = replace(sample, scale={"sigmoid": 1, "tanh": 1e-30}.get(op, sample.scale))
        for found, wanted in zip(results, expected.values(), strict=True):
            assert_matches(found, wanted, sample, "the stand-in")


def op_types(program):
    nodes = nodes_in(program.to_onnx("ipu"))
    return [node.op_type for node in nodes if node.op_type != "Constant"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("softmax(x)", ["Softmax"]),
        ("softmax(x, 0)", ["Transpose", "Softmax", "Transpose"]),
        ("relu(x @ x + x)", ["MatMul", "Add", "IsNaN", "Relu", "Where"]),
        ("half @ half", ["MatMul"]),
        ("conv(image, image)", ["Conv"]),
        ("x[1:]", ["Slice"]),
        ("x + arange(0.0, 1.0, 0.5)", ["Add"]),
        ("x * cast(exp(ones([2], f64)), f32)", ["Mul"]),
    ],
)
def test_common_ops_stay_short(text, expected):
    inputs = {"x": np.ones((2, 2), "f4"), "half": np.ones((2, 2), "f2")}
    inputs["image"] = np.ones((1, 1, 2), "f4")
    assert op_types(build({"y": text}, inputs, optimize=False)) == expected


@pytest.mark.parametrize("dtype", ["i8", "u16", "i32", "u32"])
def test_integer_division_at_the_edges(dtype):
    x, y = edges(dtype)[:, None], edges(dtype)[edges(dtype) != 0]
    inputs = {"x": x, "y": y}
    found = run_exported(build({"q": "x // y", "r": "x % y"}, inputs), inputs)
    for label, function in {"q": lambda a, b: a // b, "r": lambda a, b: a % b}.items():
        exact = by_element(lambda a, b, f=function: f(a, b) % 2**64)(x, y)
        np.testing.assert_array_equal(found[label], exact.astype(np.uint64).astype(NUMPY[dtype]))


@pytest.mark.parametrize("dtype", ["i32", "u32"])
def test_long_rows_of_integers_wrap_and_keep_their_order(dtype):
    x = np.random.default_rng(0).integers(0, 2**32, (5, 37), np.uint32).astype(NUMPY[dtype])
    names = ["sum", "prod", "max", "min", "argmax", "argmin", "cumsum", "sort"]
    outputs = {name: f"cast({name}(x, 1), {dtype})" for name in names} | {"gram": "x @ x.T"}
    found = run_exported(build(outputs, {"x": x}), {"x": x})
    for name in names:
        np.testing.assert_array_equal(found[name], getattr(np, name)(x, 1).astype(x.dtype), name)
    np.testing.assert_array_equal(found["gram"], x @ x.T)


def test_repeated_and_negative_indices():
    inputs = {"x": np.zeros((3, 2), np.int32), "i": np.arange(3000, dtype=np.int32) % 4 - 2}
    inputs["v"] = np.arange(6000, dtype=np.int32).reshape(-1, 2)
    outputs = {"set": "x.at[i].set(v)", "add": "x.at[i].add(v)", "row": "x.at[i[0]].set(v[1])"}
    found = run_exported(build(outputs, inputs), inputs)
    last, totals = np.zeros((2, 3, 2), np.int32)
    for index, row in zip(inputs["i"], inputs["v"], strict=True):
        last[index] = row
        totals[index] += row
    assert (found["set"].tolist(), found["add"].tolist()) == (last.tolist(), totals.tolist())
    assert found["row"].tolist() == [[0, 0], [2, 3], [0, 0]]


def test_a_running_sum_keeps_an_infinity_where_it_is():
    x = np.array([1, 2, np.inf, 3], np.float32)
    found = run_exported(build({"y": "cumsum(x)"}, {"x": x}), {"x": x})
    assert found["y"].tolist() == [1, 3, np.inf, np.inf]


def test_bool_constants_keep_their_values_in_every_kind_of_graph():
    mask = "[false, true, true]"
    loop = {"times": 1, "carry": {"v": "x"}, "next": {"v": "masked(v)"}}
    spec = {
        "inputs": {"x": "f32[3]"},
        "graphs": {"masked": {"inputs": ["v"], "outputs": {"y": f"where({mask}, v, -v)"}}},
        "nodes": {"run": {"loop": loop}},
        "outputs": {"inner": "run.v", "outer": f"where({mask}, x, 0)", "itself": mask},
    }
    found = run_exported(graphc.compile({"graphc": 1, **spec}, optimize=False), {"x": [1, 2, 3]})
    assert values_of(found) == {"inner": [-1, 2, 3], "outer": [0, 2, 3], "itself": [0, 1, 1]}


def test_constants_that_are_gathered_to_another_rank():
    outputs = {"y": "x + [1.0, 2.0, 3.0][[[0, 1], [2, 2]]].T"}
    inputs = {"x": np.zeros((2, 2), np.float32)}
    found = run_exported(build(outputs, inputs, optimize=False), inputs)
    assert found["y"].tolist() == [[1, 3], [2, 3]]
