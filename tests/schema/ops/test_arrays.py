"""The checked conversion, through which inputs and test data pass."""

import numpy as np
import pytest

import graphc
from graphc_schema.types import DType
from graphc_schema.types.arrays import convert_checked
from tests.schema.ops.sample import FLOATS, INTEGERS, NUMPY, array


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("source", ["f32", "f64", "bf16"])
def test_float_just_past_an_integer_dtype_does_not_fit(source, dtype):
    info = np.iinfo(NUMPY[dtype])
    fitting = [info.min, (info.max + 1) // 2]
    assert convert_checked(array(source, fitting), DType(dtype)).tolist() == fitting
    for values in (info.max + 1, [0, info.max + 1]):
        with pytest.raises(graphc.Error, match=f"does not fit {dtype}"):
            convert_checked(array(source, values), DType(dtype))


@pytest.mark.parametrize("value", [0.5, np.nan, np.inf, -1])
@pytest.mark.parametrize("source", FLOATS)
def test_float_that_is_no_natural_number_does_not_fit_unsigned(source, value):
    with pytest.raises(graphc.Error, match="does not fit u64"):
        convert_checked(array(source, [1, value]), DType.U64)


def test_float_may_round_but_not_overflow():
    converted = convert_checked(array("f64", [65519, -np.inf]), DType.F16)
    assert converted.tolist() == [65504, -np.inf]
    with pytest.raises(graphc.Error, match="does not fit f16"):
        convert_checked(array("f64", [65520]), DType.F16)
