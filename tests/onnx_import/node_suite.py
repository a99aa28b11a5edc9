"""Runs ONNX's own node tests through import and the simulator.

`python -m tests.onnx_import.node_suite [WORD]...` prints each test that does not pass, among all or
among those whose names hold a word, and then the counts for each domain.
"""

import re
import sys
import warnings
from collections import Counter, defaultdict
from functools import cache

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests
from scipy import stats

import graphc
from graphc.onnx_import.model.graphs import is_standard, subgraphs_of
from graphc.onnx_import.nodes import DTYPES

# Their expected values hold an f32 FFT's rounding error of 1.9e-7 where the exact result is 0, so
# the exact result misses their own tolerance of 1e-7.
_ABSOLUTE_TOLERANCES = {"test_dft_inverse": 1e-6, "test_dft_inverse_opset19": 1e-6}
# These expect the very numbers of numpy's generator, which the standard does not ask for. They can
# be wrong, but they cannot pass.
_RANDOM = re.compile("test_bernoulli|test_training_dropout(?!_zero_ratio)")


def _nodes_in(graph):
    for node in graph.node:
        yield node
        for inner in subgraphs_of(node):
            yield from _nodes_in(inner)


def domain_of(case):
    domains = (node.domain for node in _nodes_in(case.model.graph) if not is_standard(node.domain))
    return next(domains, "ai.onnx")


def is_in_scope(case):
    """Whether it takes and gives only tensors of our dtypes, in a domain that we read."""
    graph = case.model.graph
    return domain_of(case) in ("ai.onnx", "ai.onnx.ml") and all(
        value.type.tensor_type.elem_type in DTYPES for value in (*graph.input, *graph.output)
    )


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
            named = " ".join(re.findall("depends on the input.*", str(error)))
            deciding = {name for name in inputs if f"`{name}`" in named}
            if deciding <= frozen.keys():
                raise
            frozen |= {name: inputs[name] for name in deciding}


def _check_plausible(found, given, results):
    if "r" not in given:
        assert np.isin(found, [0, 1]).all()
        return
    is_kept, chance = results.get("z", results["y"] != 0), 1 - float(given["r"])
    np.testing.assert_allclose(results["y"], given["x"] * is_kept / chance, rtol=1e-6)
    assert stats.binomtest(int(is_kept.sum()), is_kept.size, chance).pvalue > 1e-3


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
            if _RANDOM.match(case.name):
                _check_plausible(found, given, results)
                continue
            if expected.dtype.kind in "biu":
                np.testing.assert_array_equal(found, expected)
                continue
            # ONNX's own runner allows bf16 the same two units in the last place.
            rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
            wide = found.astype(np.float64), expected.astype(np.float64)
            np.testing.assert_allclose(*wide, rtol, _ABSOLUTE_TOLERANCES.get(case.name, case.atol))


def is_refusal(error):
    """One report may hold several codes."""
    codes = set(re.findall(r"\[(G\d{4})]", str(error)))
    return bool(codes) and codes <= {"G1001", "G1002"}


def outcome_of(case):
    try:
        run_case(case)
    except graphc.Error as error:
        return "refused" if is_refusal(error) else "misjudged", str(error)
    except AssertionError as error:
        return "wrong", str(error)
    return ("random", "plausible") if _RANDOM.match(case.name) else ("passed", "")


def main(words):
    counts = defaultdict(Counter)
    for case in filter(is_in_scope, all_cases()):
        if not words or any(word in case.name for word in words):
            outcome, reason = outcome_of(case)
            counts[domain_of(case)][outcome] += 1
            if reason:
                print(outcome, case.name, " ".join(reason.split())[:300])
    for domain, own in counts.items():
        print(domain, dict(own))


if __name__ == "__main__":
    main(sys.argv[1:])
