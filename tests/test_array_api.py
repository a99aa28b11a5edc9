"""docs/array-api.md tells the truth about the table of ops."""

import re

import numpy as np
import pytest

from graphc_schema.ops import SPEC_OPS
from graphc_schema.spec.vocabulary import BUILTIN_VALUES, FUNCTIONS, parameter_names
from tests import ROOT
from tests.schema.ops.checking import evaluate

# The functions and constants of version 2025.12, with its extensions.
STANDARD = """
__array_namespace_info__ e inf nan newaxis pi
abs acos acosh add all any arange argmax argmin argsort asarray asin asinh astype atan atan2 atanh
bitwise_and bitwise_invert bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor
broadcast_arrays broadcast_shapes broadcast_to can_cast ceil cholesky clip concat conj copysign cos
cosh count_nonzero cross cumulative_prod cumulative_sum det diagonal diff divide eig eigh eigvals
eigvalsh empty empty_like equal exp expand_dims expm1 eye fft fftfreq fftn fftshift finfo flip
floor floor_divide from_dlpack full full_like greater greater_equal hfft hypot ifft ifftn ifftshift
ihfft iinfo imag inv irfft irfftn isdtype isfinite isin isinf isnan less less_equal linspace log
log10 log1p log2 logaddexp logical_and logical_not logical_or logical_xor matmul matrix_norm
matrix_power matrix_rank matrix_transpose max maximum mean meshgrid min minimum moveaxis multiply
negative nextafter nonzero not_equal ones ones_like outer permute_dims pinv positive pow prod qr
real reciprocal remainder repeat reshape result_type rfft rfftfreq rfftn roll round searchsorted
sign signbit sin sinh slogdet solve sort sqrt square squeeze stack std subtract sum svd svdvals
take take_along_axis tan tanh tensordot tile trace tril triu trunc unique_all unique_counts
unique_inverse unique_values unstack var vecdot vector_norm where zeros zeros_like
"""


def _rows(heading):
    page = (ROOT / "docs" / "array-api.md").read_text("utf-8")
    section = page.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"^\| (`.*?) \| (.*) \|$", section, re.MULTILINE)


def test_the_page_lists_just_what_has_no_op_of_its_name():
    standard = set(STANDARD.split())
    rows = _rows("Written another way") + _rows("Not in graphc")
    listed = {name for names, _ in rows for name in re.findall(r"\w+\b(?!\.)", names)} & standard
    assert listed == standard - {*SPEC_OPS, *FUNCTIONS, *BUILTIN_VALUES}


@pytest.mark.parametrize(("theirs", "ours"), _rows("Written another way"))
def test_the_other_way_gives_what_numpy_does(theirs, ours):
    arrays = {"x": np.array([[1.0, -2, 3], [4, 5, -6]]), "v": np.array([5.0, 1, 2])}
    expected = eval(theirs.strip("`"), vars(np) | arrays | {"n": 5, "fft": np.fft})
    found = evaluate(re.sub(r"\bn\b", "5", ours.strip("`")), **arrays)
    np.testing.assert_allclose(found, np.asarray(expected, float), 1e-6)


@pytest.mark.parametrize(("names", "difference"), _rows("Other differences"))
def test_keywords_that_are_said_to_be_missing_are(names, difference):
    said = difference.partition(":")[0] if difference.startswith("No ") else ""
    for name in re.findall(r"\w+", names):
        assert parameter_names(SPEC_OPS[name]).keys().isdisjoint(re.findall(r"`(\w+)`", said))
