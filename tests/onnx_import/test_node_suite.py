"""ONNX's own tests: of single ops, and of the small image models that it ships."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import graphc
from tests import ROOT
from tests.onnx_import.node_suite import all_cases, domain_of, is_in_scope, is_refusal, outcome_of

MANUAL = ROOT / "docs" / "onnx-import.md"
LIGHT = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
MODELS = (
    "bvlc_alexnet densenet121 inception_v1 inception_v2 resnet50 "
    "shufflenet squeezenet vgg19 zfnet512"
)


def outcomes_in(domain):
    cases = (case for case in all_cases() if is_in_scope(case) and domain_of(case) == domain)
    return {case.name: outcome_of(case) for case in cases}


def test_node_tests_of_classical_models_pass():
    assert set(outcomes_in("ai.onnx.ml").values()) == {("passed", "")}


def test_node_tests_pass_or_are_refused():
    outcomes = outcomes_in("ai.onnx")
    assert {name: o for name, o in outcomes.items() if o[0] in ("wrong", "misjudged")} == {}
    passed = Counter(outcome for outcome, _ in outcomes.values())["passed"]
    assert passed >= 0.85 * len(outcomes)
    stated = re.search(
        r"\*\*([\d,]+) of the ([\d,]+)\*\*.*?onnx (\d+\.\d+)", MANUAL.read_text(), re.S
    )
    if onnx.__version__.startswith(f"{stated[3]}."):
        assert (f"{passed:,}", f"{len(outcomes):,}") == (stated[1], stated[2])


def test_models_beyond_our_dtypes_are_refused_cleanly():
    for case in all_cases():
        if not is_in_scope(case):
            with pytest.raises(graphc.SpecError) as refusal:
                graphc.from_onnx(case.model)
            assert is_refusal(refusal.value), case.name


@pytest.mark.parametrize("name", MODELS.split())
@pytest.mark.sampled(2)
def test_image_model_matches_its_output(name):
    model = onnx.load(LIGHT / f"light_{name}.onnx")
    last, [output] = model.graph.node[-1], model.graph.output
    logits = last.input[0] if last.op_type == "Softmax" else output.name
    if logits != output.name:
        model.graph.output.add(name=logits, type=output.type)
    program = graphc.compile(graphc.from_onnx(model))
    # The input for which ONNX's runner expects the stored output.
    feeds = {
        name: (np.arange(info.size).reshape(info.shape) / info.size).astype(np.float32)
        for name, info in program.inputs.items()
    }
    found = program.run(feeds)
    [reference] = onnxruntime.InferenceSession(model.SerializeToString()).run([logits], feeds)
    np.testing.assert_allclose(found[logits], reference, rtol=2e-3, strict=True)
    expected = onnx.numpy_helper.to_array(onnx.load_tensor(LIGHT / f"light_{name}_output_0.pb"))
    spread, size = np.ptp(found[logits]), np.abs(found[logits]).max()
    if logits != output.name and spread > 1e-3:
        # All weights are equal, so all logits are too, and huge. Where BLAS rounds the last rows
        # otherwise, which depends on its threads, softmax turns that one ulp into all or nothing.
        assert spread < 1e-5 * size
    else:
        np.testing.assert_allclose(found[output.name], expected, rtol=2e-3, atol=1e-7, strict=True)
