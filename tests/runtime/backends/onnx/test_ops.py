"""Every op's samples give their reference's results through the checker and ONNX Runtime."""

import random
import re
from dataclasses import replace

import numpy as np
import pytest

import graphc
from graphc_runtime.backends.onnx.model import export_model
from graphc_runtime.backends.onnx.standard import STANDARD
from graphc_schema.composites import EXPANSIONS
from graphc_schema.composites.fallbacks import FALLBACKS
from graphc_schema.ops import OPS
from graphc_schema.ops.finding import FIND
from tests.runtime.backends.onnx.support import FILE, op_types, run_exported
from tests.runtime.sized_programs import outcome
from tests.schema.ops.checking import assert_matches, build, expected_of, outputs_of
from tests.schema.ops.sample import INTEGERS, NUMPY, by_element, dtype_name, edges
from tests.schema.ops.samples import SAMPLES


def test_every_primitive_is_exported_or_declined():
    primitives = set(OPS.values()) - {*EXPANSIONS, *FALLBACKS, FIND}
    assert primitives - set(STANDARD.emitters) == set(STANDARD.declined)
    assert all(STANDARD.declined.values())


@pytest.mark.parametrize("op", SAMPLES)
def test_samples(op):
    for sample in SAMPLES[op]:
        text, inputs = sample.source()
        found = run_exported(build(outputs_of(sample, text), inputs, optimize=False), inputs)
        # ONNX Runtime's `Tanh` loses digits of a subnormal number.
        scale = 1e-30 if op == "tanh" else sample.scale
        for label, expected in expected_of(sample).items():
            assert_matches(found[label], expected, replace(sample, scale=scale), "ONNX Runtime")


def with_open_lengths(outputs, inputs):
    """A spec with a size for each length of the inputs that the check lets vary, as low as it lets
    that go. Also each length's least value."""

    def spec(least):
        def type(x):
            return (
                f"{dtype_name(x)}[{', '.join(f'n{n}' if n in least else str(n) for n in x.shape)}]"
            )

        sizes = {f"n{length}": {"min": low} for length, low in least.items()}
        types = {name: type(x) for name, x in inputs.items()}
        return {"graphc": 1, "sizes": sizes, "inputs": types, "outputs": outputs}

    least = {}
    for length in sorted({n for x in inputs.values() for n in x.shape if n > 1}):
        for low in (0, 1, length):
            if not any(d.severity == "error" for d in graphc.check(spec(least | {length: low}))):
                least[length] = low
                break
    return spec(least), least


@pytest.mark.slow
@pytest.mark.parametrize("op", SAMPLES)
def test_samples_with_sizes_and_with_each_at_its_least(op):
    # In a formula of sizes, a very long number is past the limits.
    samples = [sample for sample in SAMPLES[op] if not re.search(r"\d{19}", sample.source()[0])]
    for sample in random.Random(op).sample(samples, min(2, len(samples))):
        text, inputs = sample.source()
        spec, least = with_open_lengths(outputs_of(sample, text), inputs)
        session = graphc.compile(spec, optimize=False).session(FILE)
        sample = replace(sample, scale=max(sample.scale, 1e-30), ulps=2 * sample.ulps)
        for cut in ({}, *({length: low} for length, low in least.items())):
            feeds = {k: x[(*(slice(cut.get(n)) for n in x.shape), ...)] for k, x in inputs.items()}
            sizes = {f"n{length}": cut.get(length, length) for length in least}
            pinned = graphc.compile(spec, sizes, optimize=False).session("interpreter")
            found, wanted = outcome(session, feeds), outcome(pinned, feeds)
            assert type(found) is type(wanted), (found, wanted)
            for label in wanted if isinstance(wanted, dict) else ():
                assert_matches(found[label], wanted[label], sample, f"ONNX Runtime with {sizes}")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("softmax(x)", ["Softmax"]),
        ("gelu(x)", ["Gelu"]),
        ("relu(x @ x + x)", ["MatMul", "Add", "Relu"]),
        ("layer_norm(x, v, v)", ["LayerNormalization"]),
        ("x.T @ x", ["Transpose", "MatMul"]),
        ("conv(image, image)", ["Conv"]),
        ("x[1:, ::-1]", ["Slice"]),
    ],
)
def test_common_ops_are_one_node(text, expected):
    inputs = {"x": np.ones((2, 2), "f4"), "v": np.ones(2, "f4"), "image": np.ones((1, 1, 2), "f4")}
    assert op_types(build({"y": text}, inputs).to_onnx().graph) == expected


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_division_never_traps(dtype):
    x, y = edges(dtype)[:, None], edges(dtype)[edges(dtype) != 0]
    inputs = {"x": x, "y": y}
    found = run_exported(build({"q": "x // y", "r": "x % y", "f": "fmod(x, y)"}, inputs), inputs)
    for label, function in {
        "q": lambda a, b: a // b,
        "r": lambda a, b: a % b,
        "f": lambda a, b: abs(a) % abs(b) * (-1 if a < 0 else 1),
    }.items():
        exact = by_element(lambda a, b, f=function: f(a, b) % 2**64)(x, y)
        np.testing.assert_array_equal(found[label], exact.astype(np.uint64).astype(NUMPY[dtype]))


@pytest.mark.parametrize("dtype", ["i64", "u64", "u32"])
def test_long_integers_stay_exact_in_long_rows(dtype):
    x = np.random.default_rng(0).integers(0, 2**64, (5, 37), np.uint64).astype(NUMPY[dtype])
    names = ["sum", "prod", "max", "min", "argmax", "cumsum", "sort"]
    found = run_exported(build({name: f"{name}(x, 1)" for name in names}, {"x": x}), {"x": x})
    for name in names:
        np.testing.assert_array_equal(found[name], getattr(np, name)(x, 1), name, strict=True)


@pytest.mark.parametrize("channels", [1, 16])
@pytest.mark.parametrize("kernel", [2, 3, 12])
def test_max_pool_keeps_nan_and_negative_values(channels, kernel):
    x = -1 - np.random.default_rng(0).random((1, channels, 10, 10), np.float32)
    x[0, 0, 5, 5], x[0, -1, 1, 1] = np.nan, -np.inf
    widths = [[0, 0], [0, 0], [1, 1], [1, 1]]
    outputs = {
        "zeros": f"max_pool(pad(x, {widths}), {kernel}, 1)",
        "ignored": f"max_pool(x, {kernel}, 1, 1)",
    }
    found = run_exported(build(outputs, {"x": x}), {"x": x})
    for label, fill in {"zeros": 0, "ignored": -np.inf}.items():
        padded = np.pad(x, widths, constant_values=fill)
        windows = np.lib.stride_tricks.sliding_window_view(padded, (kernel, kernel), (2, 3))
        np.testing.assert_array_equal(found[label], windows.max((4, 5)), label)


def test_many_repeated_indices():
    inputs = {"x": np.zeros((3, 2), np.int64), "i": np.arange(30_000) % 4 - 2}
    inputs["v"] = np.arange(60_000).reshape(-1, 2)
    found = run_exported(build({"set": "x.at[i].set(v)", "add": "x.at[i].add(v)"}, inputs), inputs)
    last, totals = np.zeros((2, 3, 2), np.int64)
    for index, row in zip(inputs["i"], inputs["v"], strict=True):
        last[index] = row
        totals[index] += row
    assert (found["set"].tolist(), found["add"].tolist()) == (last.tolist(), totals.tolist())


def test_rounding_to_half_precision_happens_once():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64)
    ties = np.append((halves[1:] + halves[:-1]) / 2, 65520)
    x = np.concatenate([ties, np.nextafter(ties, 0), -np.nextafter(ties, np.inf)])
    found = run_exported(build({"y": "cast(x, f16)"}, {"x": x}), {"x": x})["y"]
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(found, x.astype(np.float16))


def test_all_that_a_profile_lacks_is_in_one_report():
    program = graphc.loads("""\
graphc: 1
inputs: {x: f32}
outputs:
  a: sin(x)
  b: relu(x)
  c: softplus(x)
""")
    lacking = {OPS[name] for name in ("sin", "relu", "softplus", "log1p")}
    emitters = {op: emit for op, emit in STANDARD.emitters.items() if op not in lacking}
    profile = replace(STANDARD, emitters=emitters, declined={OPS["sin"]: "it has no angles"})
    with pytest.raises(graphc.SpecError) as raised:
        export_model(program.ir, profile)
    found = sorted((d.line, d.code, d.message) for d in raised.value.diagnostics)
    assert [entry[:2] for entry in found] == [(4, "G1101"), (6, "G1101")]
    assert found[0][2] == "cannot write `sin` as ONNX: it has no angles"
