"""A spec that is written as JSON reads back the same."""

import json

import numpy as np
import pytest

import graphc


def test_a_spec_survives_its_json():
    arrays = {
        "a": np.array([[0.1, np.nan], [np.inf, -np.inf]]),
        "b": np.array([2**64 - 1], np.uint64),
        "c": np.zeros((0, 3), np.float16),
        "d": np.float32(0.1),
    }
    constants = arrays | {
        "e": {"value": np.array([1, 2], np.int8)},
        "f": {"value": np.float32([0.1]), "type": "f64[1]"},
        "g": [1.0, float("nan")],
    }
    spec = graphc.Spec(graphc=1, constants=constants, outputs=list(constants))
    text = spec.model_dump_json()
    json.loads(text, parse_constant=pytest.fail)
    expected = arrays | {
        "e": np.int8([1, 2]),
        "f": np.float32([0.1]).astype(np.float64),
        "g": np.float32([1, np.nan]),
    }
    for program in graphc.loads(text), graphc.compile(graphc.Spec.model_validate_json(text)):
        for name, found in program.run().items():
            np.testing.assert_array_equal(found, expected[name], strict=True)


def test_an_infinite_param_survives_json():
    spec = graphc.Spec(graphc=1, params={"limit": float("-inf")}, outputs={"y": "limit"})
    assert graphc.loads(spec.model_dump_json()).run()["y"] == -np.inf


@pytest.mark.parametrize("name", ["spec.json", "spec.yaml"])
def test_json_with_tabs_is_read_under_either_suffix(tmp_path, name):
    (path := tmp_path / name).write_text(
        json.dumps({"graphc": 1, "outputs": {"y": 1}}, indent="\t")
    )
    assert graphc.load(path).run() == {"y": 1}
