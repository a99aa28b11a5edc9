"""A real exported transformer, from its file to a spec on disk to results."""

import numpy as np
import onnx
import pytest
import yaml
from click.testing import CliRunner

import graphc
from graphc.cli import main
from tests.onnx_import.models import run_on_onnxruntime


@pytest.mark.hub
def test_minilm_matches_onnxruntime(tmp_path):
    from huggingface_hub import hf_hub_download

    path, spec = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), tmp_path / "m.yaml"
    assert CliRunner().invoke(main, ["import", path, "-o", str(spec)]).exit_code == 0
    text = spec.read_text()
    assert (text.count("layer_norm("), text.count("gelu("), text.count("concat(")) == (3, 1, 0)
    assert all(f", weights.encoder.layer[{number}])" in text for number in range(6))
    assert yaml.safe_load(text)["sizes"] == {
        "batch_size": {"min": 0},
        "sequence_length": {"min": 0, "max": 512},
    }
    session, model, random = graphc.load(spec).session(), onnx.load(path), np.random.default_rng(0)
    for shape in (8, 128), (1, 1), (3, 19), (1, 512):
        lengths = random.integers(shape[1], size=(shape[0], 1))
        feeds = {
            "input_ids": random.integers(30522, size=shape),
            "attention_mask": (np.arange(shape[1]) <= lengths) * 1,
            "token_type_ids": random.integers(2, size=shape),
        }
        [expected] = run_on_onnxruntime(model, feeds)
        found = session.run(feeds)["last_hidden_state"]
        np.testing.assert_allclose(found, expected, rtol=0, atol=2e-4, strict=True)
    with pytest.raises(graphc.InputError, match="from 0 to 512"):
        session.run(dict.fromkeys(feeds, np.zeros((1, 513), np.int64)))
