"""`vmap` of each op equals the op on each row, whichever operands are mapped."""

import itertools

import numpy as np
import pytest

import graphc
from graphc_schema.ir.verifier import verify
from tests.schema.ops.checking import outputs_of
from tests.schema.ops.sample import FLOATS, dtype_name, type_of
from tests.schema.ops.samples import SAMPLES

MOST_FORMS = 6


def forms_of(op):
    """Samples that differ in their text or their shapes, in the widest dtype that they come in."""
    forms = {}
    for sample in SAMPLES[op]:
        text, inputs = sample.source()
        if inputs and all(x.size < 3000 for x in inputs.values()):
            key = text, *(x.shape for x in inputs.values())
            if key not in forms or "f64" in map(dtype_name, inputs.values()):
                forms[key] = sample
    chosen = list(forms.values())
    return chosen[:: -(-len(chosen) // MOST_FORMS) or 1]


def other_rows(x):
    """Values that suit the op as well as the sample's do."""
    if dtype_name(x) in FLOATS:
        return np.stack([x, x * x.dtype.type(0.5), x * x.dtype.type(0.75)])
    return np.stack([x, np.flip(x), np.roll(x, 1)])


@pytest.mark.slow
@pytest.mark.parametrize("op", [op for op in SAMPLES if forms_of(op)])
def test_op_on_rows(op):
    for number, sample in enumerate(forms_of(op)):
        text, inputs = sample.source()
        outputs, types = outputs_of(sample, text), {name: type_of(x) for name, x in inputs.items()}
        one = graphc.compile({"graphc": 1, "inputs": types, "outputs": outputs}).session()
        rows = {name: other_rows(x) for name, x in inputs.items()}
        choices = {*itertools.combinations(list(inputs)[:4], 1), tuple(inputs)}
        for at, mapped in enumerate(sorted(choices)):
            shared = [name for name in inputs if name not in mapped]
            is_open = (number + at) % 2
            declared = {
                name: {"dtype": dtype_name(x), "shape": ["n" if is_open else 3, *x.shape]}
                for name, x in inputs.items()
                if name in mapped
            }
            call = f"vmap(f, {', '.join([*mapped, *(f'{name}={name}' for name in shared)])})"
            spec = {
                "graphc": 1,
                "sizes": {"n": {"min": 0, "max": 9}} if is_open else {},
                "inputs": types | declared,
                "graphs": {"f": {"inputs": [*mapped, *shared], "outputs": outputs | {"z": 0}}},
                "outputs": {"all": call},
            }
            program = graphc.compile(spec, optimize=False)
            verify(program.ir)
            found = program.run(inputs | {name: rows[name] for name in mapped})
            for row in range(3):
                expected = one.run(inputs | {name: rows[name][row] for name in mapped})
                for label, value in expected.items():
                    assert_same(found[f"all.{label}"][row], value, f"{sample}, mapping {mapped}")


def assert_same(found, expected, note):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), note
    if dtype_name(expected) not in FLOATS:
        np.testing.assert_array_equal(found, expected, note)
        return
    tolerance = {8: 1e-9, 4: 1e-4, 2: 2e-2}[expected.itemsize]
    found, expected = found.astype(float), expected.astype(float)
    np.testing.assert_allclose(found, expected, tolerance, tolerance, err_msg=note)
