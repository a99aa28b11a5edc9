"""What does not build and what stops a run. Each gives a diagnostic, and never another error."""

from dataclasses import replace

import numpy as np
import pytest

import graphc
from graphc_schema.ops import SPEC_OPS
from tests.schema.ops.checking import build, sessions
from tests.schema.ops.sample import ALL, NUMPY, dtype_name
from tests.schema.ops.samples import FAILING, REJECTED, SAMPLES

_CALLABLE = [op for op in SAMPLES if op in SPEC_OPS]


def _assert_says(error, code, words):
    [diagnostic] = error.diagnostics
    assert diagnostic.code == code, str(diagnostic)
    assert words in f"{diagnostic.message} {diagnostic.label} {diagnostic.help}"
    assert diagnostic.span is not None


@pytest.mark.parametrize("refusal", REJECTED, ids=str)
def test_rejected_at_build_time(refusal):
    with pytest.raises(graphc.SpecError) as caught:
        build({"y": refusal.text}, refusal.arrays)
    _assert_says(caught.value, refusal.code, refusal.words)


@pytest.mark.parametrize("refusal", FAILING, ids=str)
def test_stops_the_run(refusal):
    for session in sessions({"y": refusal.text}, refusal.arrays).values():
        with pytest.raises(graphc.RunError) as caught:
            session.run(refusal.arrays)
        _assert_says(caught.value, refusal.code, refusal.words)


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("backend", ["numpy", "interpreter"])
@pytest.mark.parametrize(
    ("section", "code", "words"),
    [
        ({"assert": ["x > 0"], "outputs": {"y": "x"}}, "G0801", "x > 0"),
        ({"assert": ["[x] > 0"], "outputs": {"y": "x"}}, "G0801", "[x] > 0"),
        ({"outputs": {"y": "x if x > 0 else 1 // 0"}}, "G0802", "division by zero"),
    ],
)
def test_check_stops_only_the_run_that_breaks_it(section, code, words, backend, optimize):
    program = graphc.compile({"graphc": 1, "inputs": {"x": "i32"}, **section}, optimize=optimize)
    assert program.run({"x": 3}, backend)["y"] == 3
    with pytest.raises(graphc.RunError) as caught:
        program.run({"x": 0}, backend)
    _assert_says(caught.value, code, words)


@pytest.mark.parametrize("op", [op for op in SAMPLES if SAMPLES[op][0].source()[1]])
def test_dtype_without_a_sample_is_rejected(op):
    """For the first operand, and those that share its dtype."""
    firsts = [next(iter(sample.source()[1].values()), None) for sample in SAMPLES[op]]
    sampled = {dtype_name(first) for first in firsts if first is not None}
    sample = SAMPLES[op][0]
    text, inputs = sample.source()
    for dtype in sorted(set(ALL) - sampled):
        retyped = {
            name: np.zeros(x.shape, NUMPY[dtype]) if x.dtype == firsts[0].dtype else x
            for name, x in inputs.items()
        }
        with pytest.raises(graphc.SpecError) as caught:
            build({"y": text}, retyped)
        _assert_says(caught.value, "G0304", f"not {dtype}[")


_ODD_VALUES = [
    *(None, True, 0, 1, -1, 2**63, -(2**63) - 1, 2**127),
    *(0.5, 2.0, -0.0, 5e-324, 1e300, float("inf"), float("nan")),
    *("", "f32", "bool", "same", "\N{GREEK SMALL LETTER PI}"),
    *([], [[]], [0], [None], [True], ["a"], [0.5], [1, [1]], [[1, 1]], [[[1]]]),
    *([2**64, 0], [-1, 2**64], [1] * 40),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("op", "attribute"),
    [
        (op, attribute.name)
        for op in _CALLABLE
        for attribute in (*SPEC_OPS[op].attributes, *SPEC_OPS[op].options)
    ],
)
def test_odd_attribute_is_rejected_or_runs_with_the_inferred_type(op, attribute):
    first = SAMPLES[op][0]
    names = [parameter.name for parameter in SPEC_OPS[op].parameters]
    refused = 0
    for value in _ODD_VALUES:
        if attribute in names[: len(first.arguments)]:
            at = names.index(attribute)
            sample = replace(
                first, arguments=(*first.arguments[:at], value, *first.arguments[at + 1 :])
            )
        else:
            sample = replace(first, keywords={**first.keywords, attribute: value})
        text, inputs = sample.source()
        try:
            program = build({"y": text}, inputs, optimize=False)
        except graphc.SpecError as error:
            assert error.diagnostics[0].span is not None, text
            refused += 1
            continue
        for backend in ("numpy", "interpreter"):
            try:
                results = program.run(inputs, backend)
            except graphc.RunError as error:
                _assert_says(error, "G0803", "out of range")
                continue
            for label, info in program.outputs.items():
                found = results[label]
                assert (dtype_name(found), found.shape) == (info.dtype, info.shape), text
    assert refused
