"""The checks that every sample of every op must pass."""

from dataclasses import replace

import numpy as np
import pytest

from graphc_schema.ops import OPS, SPEC_OPS
from graphc_schema.ops.definition import Trait
from tests.schema.ops.checking import assert_matches, build, expected_of, outputs_of, sessions
from tests.schema.ops.sample import dtype_name
from tests.schema.ops.samples import SAMPLES

_ELEMENTWISE = [op for op in SAMPLES if Trait.ELEMENTWISE in OPS[op].traits]


def _assert_all_match(found, expected, sample, where):
    assert found.keys() == expected.keys()
    for label in expected:
        assert_matches(found[label], expected[label], sample, where)


@pytest.mark.parametrize("op", SAMPLES)
def test_result_and_inferred_type_match_reference(op):
    for sample in SAMPLES[op]:
        text, inputs = sample.source()
        outputs, expected = outputs_of(sample, text), expected_of(sample)
        program = build(outputs, inputs, optimize=False)
        used = {each.definition for each in program.ir.main.ops}
        assert OPS[op] in used or (op == "round" and len(sample.arguments) == 2), str(sample)
        assert {label: (info.dtype, info.shape) for label, info in program.outputs.items()} == {
            label: (dtype_name(result), result.shape) for label, result in expected.items()
        }, str(sample)
        before = [array.tobytes() for array in inputs.values()]
        for where, session in sessions(outputs, inputs, program).items():
            _assert_all_match(session.run(inputs), expected, sample, where)
        assert [array.tobytes() for array in inputs.values()] == before, str(sample)


@pytest.mark.slow
@pytest.mark.parametrize("op", SAMPLES)
def test_result_on_constants_matches_reference(op):
    """Here the compiler computes the op."""
    for sample in SAMPLES[op][::2]:
        text, constants = sample.source()
        found = build(outputs_of(sample, text), {}, constants).run()
        _assert_all_match(found, expected_of(sample), sample, "constants")


@pytest.mark.slow
@pytest.mark.parametrize("op", _ELEMENTWISE)
def test_each_element_as_a_scalar_input(op):
    """The simulator computes on scalars without numpy's arrays."""
    for sample in SAMPLES[op]:
        text, inputs = sample.source()
        expected = expected_of(sample)["y0"]
        if sample.form or not inputs or not expected.size:
            continue
        spread = {name: np.broadcast_to(x, expected.shape).ravel() for name, x in inputs.items()}
        feeds = [{name: x[at, ...] for name, x in spread.items()} for at in range(expected.size)]
        program = build({"y": text}, feeds[0], optimize=False)
        for backend in ("numpy", "interpreter"):
            session = program.session(backend)
            found = np.stack([session.run(feed)["y"] for feed in feeds])
            assert_matches(found, expected.ravel(), sample, f"scalars, {backend}")


@pytest.mark.slow
@pytest.mark.parametrize("op", [op for op in _ELEMENTWISE if len(OPS[op].operands) == 2])
def test_scalar_input_beside_a_constant(op):
    """The simulator writes other code for an operand whose value it knows."""
    for sample in SAMPLES[op]:
        (column, row), expected = sample.arguments, expected_of(sample)["y0"]
        if sample.form or not expected.size:
            continue
        constants = {f"c{at}": row[at, ...] for at in range(len(row))}
        outputs = {name: f"{op}(x, {name})" for name in constants}
        session = build(outputs, {"x": column[0, 0, ...]}, constants).session()
        results = [session.run({"x": x[0, ...]}) for x in column]
        found = np.stack([np.stack([result[name] for name in outputs]) for result in results])
        assert_matches(found, expected, sample, "a scalar and a constant")


@pytest.mark.parametrize("alias", [name for name, op in SPEC_OPS.items() if name != op.name])
def test_alias_is_numpys_name_for_the_same_function(alias):
    op = SPEC_OPS[alias].name
    # numpy has these as functions of their own, with more keywords.
    assert alias in ("astype", "cumulative_sum", "cumulative_prod") or (
        getattr(np, alias) is getattr(np, op)
    )
    sample = replace(SAMPLES[op][0], op=alias)
    text, inputs = sample.source()
    _assert_all_match(build({"y0": text}, inputs).run(inputs), expected_of(sample), sample, alias)
