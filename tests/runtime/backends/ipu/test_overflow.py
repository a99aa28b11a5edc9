"""A 64-bit result on the stand-in is exact, or stops the run at its op. Python's own integers say
which it must be."""

import itertools

import numpy as np
import pytest

import graphc
from tests.runtime.backends.ipu.exported import IN_PROCESS, nodes_in, run_exported
from tests.runtime.backends.ipu.standin import popart
from tests.runtime.programs import refusal

MOST, LEAST, TOP = 2**31 - 1, -(2**31), 2**32 - 1
HELD = {"i64": range(LEAST, MOST + 1), "u64": range(TOP + 1)}
EDGES = {
    "i64": [LEAST, LEAST + 1, -65536, -46341, -2, -1, 0, 1, 2, 32768, 46340, 46341, MOST],
    "u64": [0, 1, 2, 65535, 65536, 65537, MOST, MOST + 1, TOP - 1, TOP],
}


def built(expression, **inputs):
    declared = "".join(f'{name}: "{type}", ' for name, type in inputs.items())
    return graphc.loads(f"graphc: 1\ninputs: {{{declared}}}\noutputs:\n  y: {expression}\n")


def assert_exact_or_stopped(program, dtype, cases):
    """Each case has the inputs and the true result. There must be some of either kind."""
    outcomes = set()
    with program.session(IN_PROCESS) as session:
        for inputs, exact in cases:
            exact = np.array(exact, object)
            outcomes.add(fits := all(number in HELD[dtype] for number in exact.flat))
            if fits:
                assert session.run(inputs)["y"].tolist() == exact.tolist(), inputs
            else:
                found = refusal(graphc.RunError, session.run, inputs)
                assert (found.code, found.line) == ("G1206", 4), inputs
    assert outcomes == {True, False}


def test_a_square_that_needs_34_bits():
    found = refusal(graphc.RunError, built("x * x", x="i64").run, {"x": 100_000}, IN_PROCESS)
    assert found.message == "the result of `multiply` does not fit `i32`, the IPU's form of `i64`"


@pytest.mark.parametrize(
    ("expression", "dtype"),
    [
        *itertools.product(["a + b", "a - b", "a * b", "-a", "square(a)"], HELD),
        ("abs(a)", "i64"),
        ("a // (b | 1)", "i64"),
    ],
)
def test_arithmetic_at_the_edges(expression, dtype):
    numbers = EDGES[dtype]
    pairs = itertools.product(numbers, numbers if "b" in expression.replace("abs", "") else [0])
    feeds = [{"a": a, "b": b} for a, b in pairs]
    cases = [(feed, eval(expression, {"square": lambda a: a * a}, feed)) for feed in feeds]
    assert_exact_or_stopped(built(expression, a=dtype, b=dtype), dtype, cases)


@pytest.mark.parametrize("dtype", HELD)
@pytest.mark.parametrize("expression", ["a ** b", "a << b"])
def test_powers_and_shifts(expression, dtype):
    bases = [a for a in (-3, -2, -1, 0, 1, 2, 3, 65535) if a in HELD[dtype]]
    feeds = [{"a": a, "b": b} for a in bases for b in (0, 2, 20, 31, 32, 63)]
    cases = [(feed, eval(expression, {}, feed)) for feed in feeds]
    if "<<" in expression:
        cases += [({"a": 5, "b": b}, 0) for b in (64, MOST, -1) if b in HELD[dtype]]
    else:
        cases += [({"a": a, "b": MOST}, a) for a in bases if abs(a) <= 1]
    assert_exact_or_stopped(built(expression, a=dtype, b=dtype), dtype, cases)


@pytest.mark.parametrize(
    ("source", "dtype", "values"),
    [
        ("u32", "i64", [MOST, MOST + 1, TOP]),
        ("u64", "i64", [MOST, MOST + 1]),
        ("i8", "u64", [0, 127, -1]),
        ("i64", "u64", [MOST, -1, LEAST]),
        ("f32", "i64", [2.0**31 - 128, 2.0**31, -(2.0**31), -(2.0**31) - 256, -2.5, 1e30]),
        ("f32", "u64", [2.0**32 - 256, 2.0**32]),
    ],
)
@pytest.mark.parametrize("form", ["cast(x, {})", "full([], x, {})"])
def test_casts(form, source, dtype, values):
    cases = [({"x": x}, int(x)) for x in values]
    assert_exact_or_stopped(built(form.format(dtype), x=source), dtype, cases)


def test_casts_of_floats_that_are_no_numbers():
    cases = [({"x": np.nan}, 0), ({"x": -np.inf}, 0), ({"x": np.inf}, 2**64 - 1)]
    assert_exact_or_stopped(built("cast(x, u64)", x="f16"), "u64", cases)


ROWS = {
    "i64": [
        [MOST, MOST, LEAST, 1],
        [MOST, MOST, LEAST, 2],
        [MOST, LEAST, LEAST, 1],
        [MOST, LEAST, LEAST, 0],
        [MOST, MOST, MOST, MOST],
        [LEAST, LEAST, LEAST, LEAST],
        [-256, 256, 256, 128],
        [256, 256, 256, 128],
    ],
    "u64": [[TOP, 0, 0, 0], [TOP, 0, 0, 1], [TOP] * 4, [256, 256, 256, 255], [256] * 4],
}


@pytest.mark.parametrize("dtype", HELD)
@pytest.mark.parametrize(
    ("expression", "reference"),
    [
        ("sum(x)", sum),
        ("prod(x)", lambda x: x[0] * x[1] * x[2] * x[3]),
        ("cumsum(x)", lambda x: list(itertools.accumulate(x))),
        ("x[:2].at[[0, 0]].add(x[2:])", lambda x: [x[0] + x[2] + x[3], x[1]]),
        ("x @ ones_like(x)", sum),
        ("ones_like(x) @ stack([x, x], 1)", lambda x: [sum(x)] * 2),
        ("stack([x, x]) @ ones_like(x[:, null])", lambda x: [[sum(x)]] * 2),
        ("x[:2] @ x[:2]", lambda x: x[0] ** 2 + x[1] ** 2),
        ('einsum("i->", x)', sum),
    ],
)
def test_totals(expression, reference, dtype):
    cases = [({"x": x}, reference(x)) for x in ROWS[dtype]]
    assert_exact_or_stopped(built(expression, x=f"{dtype}[4]"), dtype, cases)


def test_a_long_sum_of_i32_is_judged_exactly_though_its_terms_cancel():
    half = np.random.default_rng(0).integers(-MOST, MOST, 20_000, np.int32)
    x = np.concatenate([half, -half, [MOST]], dtype=np.int32)
    cases = [({"x": np.append(x, np.int32(last))}, MOST + last) for last in (0, 1)]
    assert_exact_or_stopped(built("sum(x)", x="i32[40002]"), "i64", cases)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("cast(sum(x), i32)", (2 * MOST + 2**31) % 2**32 - 2**31),
        (
            "(cast(x[0], i64) * 1103515245 + 12345) & 0x7FFFFFFF",
            (MOST * 1103515245 + 12345) % 2**31,
        ),
        ("cast(~cast(cast(x[0], u32), u64), u8)", 0),
    ],
)
def test_high_bits_that_nothing_reads_may_be_lost(expression, expected):
    assert built(expression, x="i32[2]").run({"x": [MOST, MOST]}, IN_PROCESS)["y"] == expected


def test_what_follows_a_truncated_result_is_still_guarded():
    program = built("cast(cast(x * x, u32), i64)", x="i64")
    assert_exact_or_stopped(program, "i64", [({"x": x}, x * x % 2**32) for x in (65537, 50_000)])


@pytest.mark.parametrize(
    "expression",
    [
        "sum(x > 0) * 1000",
        "argmax(x) * 1000 + argsort(x)",
        "sum(cast(x, i16)) - 1",
        "(cast(x, i64) % 1000) ** 3",
        "(cast(x, i64) >> 8) + (cast(x, i64) & 255) + cast(x, i64) // 2",
        "cumsum(clip(x, -9, 9))",
    ],
)
def test_what_is_seen_to_fit_has_no_guard(expression):
    assert "Abort" not in {
        n.op_type for n in nodes_in(built(expression, x="i32[4]").to_onnx("ipu"))
    }


@pytest.mark.parametrize(("factor", "is_guarded"), [(2**29 - 1, False), (2**29, True)])
def test_a_loops_counter_is_judged_by_its_bound_also_in_a_callee(factor, is_guarded):
    program = graphc.loads(
        f"""\
graphc: 1
graphs:
  scaled: {{inputs: [k], outputs: {{v: "cast((k + 1) * {factor}, f32)"}}}}
inputs: {{x: f32}}
nodes:
  run: {{loop: {{times: 4, index: i, carry: {{v: x}}, next: {{v: v + scaled(i)}}}}}}
outputs: [run.v]
"""
    )
    assert ("Abort" in {node.op_type for node in nodes_in(program.to_onnx("ipu"))}) == is_guarded
    if is_guarded:
        found = refusal(graphc.RunError, program.run, {"x": 0}, IN_PROCESS)
        assert (found.code, found.line) == ("G1206", 3)


def test_a_seed_draws_the_simulators_numbers_or_stops_the_run():
    program = built("random_uniform([seed * 1000, -seed], [3])", seed="i64")
    expected = program.run({"seed": 2_000_000})["y"]
    assert program.run({"seed": 2_000_000}, IN_PROCESS)["y"].tolist() == expected.tolist()
    assert refusal(graphc.RunError, program.run, {"seed": 3_000_000}, IN_PROCESS).code == "G1206"


def test_a_clamp_like_the_compilers_own_changes_no_value():
    program = built("cast(minimum(x, 9223372036854775807), i64)", x="u64")
    assert_exact_or_stopped(program, "i64", [({"x": x}, x) for x in (MOST, MOST + 1)])


def test_an_exported_model_aborts():
    program = built("x * x", x="i64")
    assert run_exported(program, {"x": 46340}) == {"y": 46340**2}
    with pytest.raises(popart.poplar_runtime_error, match="Abort"):
        run_exported(program, {"x": 46341})
