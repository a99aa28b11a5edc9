"""Builds a sample through the public API, and compares results with its reference."""

import ml_dtypes
import numpy as np

import graphc
from tests.schema.ops.sample import FLOATS, NUMPY, dtype_name, type_of


def build(outputs, inputs, constants=None, optimize=True):
    spec = {
        "graphc": 1,
        "inputs": {name: type_of(array) for name, array in inputs.items()},
        "constants": constants or {},
        "outputs": outputs,
    }
    return graphc.compile(spec, optimize=optimize)


def sessions(outputs, inputs, plain=None):
    """Each way to run an expression, by name. `plain` is its unoptimised build, if at hand."""
    plain = plain or build(outputs, inputs, optimize=False)
    return {
        "numpy": plain.session("numpy"),
        "numpy, optimised": build(outputs, inputs).session("numpy"),
        "interpreter": plain.session("interpreter"),
    }


def evaluate(text, **inputs):
    return build({"y": text}, inputs).run(inputs)["y"]


def outputs_of(sample, text):
    if isinstance(sample.gives, str):
        return {"y0": text}
    return {f"y{index}": f"{text}[{index}]" for index in range(len(sample.gives))}


def expected_of(sample):
    """The reference's results, by the labels of `outputs_of`."""
    keywords = {name: _widened(value) for name, value in sample.keywords.items()}
    with np.errstate(all="ignore"):
        results = sample.reference(*map(_widened, sample.arguments), **keywords)
        if isinstance(sample.gives, str):
            return {"y0": _narrowed(results, sample.gives)}
        pairs = enumerate(zip(results, sample.gives, strict=True))
        return {f"y{index}": _narrowed(*pair) for index, pair in pairs}


def _widened(value):
    if isinstance(value, list):
        return list(map(_widened, value))
    if isinstance(value, np.ndarray) and dtype_name(value) in FLOATS:
        return value.astype(np.float64)
    return value


def _narrowed(result, dtype):
    result = np.asarray(result)
    if dtype in FLOATS:
        return result.astype(np.float64).astype(NUMPY[dtype])
    if dtype == "bool":
        return result.astype(bool)
    wrapped = [int(number) % 2**64 for number in result.flat]
    return np.array(wrapped, np.uint64).astype(NUMPY[dtype]).reshape(result.shape)


def assert_matches(found, expected, sample, where):
    __tracebackhide__ = True
    message = f"{sample}, on {where}"
    assert isinstance(found, np.ndarray), message
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), message
    if dtype_name(expected) in FLOATS:
        info = ml_dtypes.finfo(expected.dtype)
        # Half precision is computed in f32 and rounded once, so it is off by one place at most.
        ulps = min(sample.ulps, 1) if info.bits == 16 else sample.ulps
        rtol = ulps * float(info.eps)
        sums = ml_dtypes.finfo(np.float32) if info.bits == 16 else info
        atol = sample.ulps * sample.scale * float(sums.eps) + ulps * float(info.smallest_subnormal)
        found, expected = found.astype(np.float64), expected.astype(np.float64)
        with np.errstate(all="ignore"):
            wrong = ~np.isclose(found, expected, rtol, atol, equal_nan=True)
    else:
        wrong = found != expected
    assert not wrong.any(), (
        f"{message}: at {np.argwhere(wrong)[:4].tolist()} it gives {found[wrong][:4].tolist()}, "
        f"not {expected[wrong][:4].tolist()}"
    )
