"""Runs ONNX's own node tests through import and the simulator.

`python -m tests.onnx_import.node_suite [WORD]...` prints each test that does not pass, among all or
among those whose names hold a word.
"""

import sys
import warnings
from collections import Counter
from functools import cache

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

import graphc
from graphc.onnx_import.model.graphs import is_standard, subgraphs_of
from graphc.onnx_import.nodes import DTYPES

# Their expected values hold an f32 FFT's rounding error of 1.9e-7 where the exact result is 0, so
# the exact result misses their own tolerance of 1e-7.
_ABSOLUTE_TOLERANCES = {"test_dft_inverse": 1e-6, "test_dft_inverse_opset19": 1e-6}


def _nodes_in(graph):
    for node in graph.node:
        yield node
        for inner in subgraphs_of(node):
            yield from _nodes_in(inner)


def is_in_scope(case):
    """Whether it takes and gives only tensors of our dtypes, and uses only the default domain."""
    graph = case.model.graph
    return all(
        value.type.tensor_type.elem_type in DTYPES for value in (*graph.input, *graph.output)
    ) and all(is_standard(node.domain) for node in _nodes_in(graph))


@cache
def all_cases():
    # The standard's generators overflow and divide by zero on purpose.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return load_model_tests(kind="node")


def _array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def spec_for(model, inputs):
    """Freezes the inputs that the importer says decide a shape, and gives the others."""
    frozen = {}
    while True:
        try:
            spec = graphc.from_onnx(model, freeze=frozen)
            return spec, {name: x for name, x in inputs.items() if name not in frozen}
        except graphc.SpecError as error:
            messages = " ".join(d.message for d in error.diagnostics if d.code == "G1002")
            deciding = {
                name for name in inputs if f"`{name}`" in messages.partition("depends on")[2]
            }
            if deciding <= frozen.keys():
                raise
            frozen |= {name: inputs[name] for name in deciding}


def run_case(case):
    """Raises `graphc.Error` for a refusal, and `AssertionError` for a wrong result."""
    graph = case.model.graph
    for inputs, outputs in case.data_sets:
        given = {value.name: _array(x) for value, x in zip(graph.input, inputs, strict=True)}
        spec, feeds = spec_for(case.model, given)
        results = graphc.compile(spec).run(feeds)
        for value, output in zip(graph.output, outputs, strict=True):
            found, expected = results[value.name], np.asarray(_array(output))
            assert (found.dtype, found.shape) == (expected.dtype, expected.shape), value.name
            if expected.dtype.kind in "biu":
                np.testing.assert_array_equal(found, expected)
                continue
            # ONNX's own runner allows bf16 the same two units in the last place.
            rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
            wide = found.astype(np.float64), expected.astype(np.float64)
            np.testing.assert_allclose(*wide, rtol, _ABSOLUTE_TOLERANCES.get(case.name, case.atol))


def outcome_of(case):
    try:
        run_case(case)
    except graphc.Error as error:
        is_refusal = all(d.code in ("G1001", "G1002") for d in error.diagnostics)
        return "refused" if is_refusal and error.diagnostics else "misjudged", str(error)
    except AssertionError as error:
        return "wrong", str(error)
    return "passed", ""


def main(words):
    counts = Counter()
    for case in filter(is_in_scope, all_cases()):
        if not words or any(word in case.name for word in words):
            outcome, reason = outcome_of(case)
            counts[outcome] += 1
            if reason:
                print(outcome, case.name, " ".join(reason.split())[:300])
    print(dict(counts))


if __name__ == "__main__":
    main(sys.argv[1:])
