"""`graphc export`."""

import sys
from pathlib import Path

import numpy as np
import pytest

from tests.cli.harness import COUNTER, failure, files_in, graphc, started
from tests.runtime.backends.onnx.support import STOPPED, loaded, run
from tests.runtime.programs import values_of


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("counter.yaml").write_text(COUNTER)


def test_default_output_and_params():
    result = graphc("export", "counter.yaml", "--set", "n=3", "--set", "scale=4")
    assert (result.status, result.stderr) == (0, "")
    assert result.stdout.startswith("wrote counter.onnx: ")
    found = values_of(run(loaded("counter.onnx"), {}))
    assert found == {"y": [4, 4, 4], "count": 1, "runs.next": 1}


def test_bytes_depend_on_neither_the_process_nor_the_source():
    graphc("build", "counter.yaml", "-o", "counter.gcir")
    graphc("export", "counter.gcir", "-o", "a.onnx")
    with started("export", "counter.yaml", "-o", "b.onnx", env={"PYTHONHASHSEED": "7"}) as process:
        process.communicate()
    assert Path("a.onnx").read_bytes() == Path("b.onnx").read_bytes()


def test_the_specs_name_chooses_no_folder():
    Path("counter.yaml").write_text(f"{COUNTER}name: ../up.v2\n")
    assert graphc("export", "counter.yaml").status == 0
    assert [path.name for path in Path().glob("*.onnx")] == ["_up.v2.onnx"]


@pytest.mark.parametrize("argument", ["x", "3.0"])
def test_sources_are_never_overwritten(argument):
    """With a literal, folding leaves no op of the imported model."""
    graphc("export", "counter.yaml")
    Path("outer.yaml").write_text(
        "graphc: 1\nname: inner\nimports: {m: inner.onnx}\ninputs: {x: f32}\n"
        f"outputs:\n  y: x + m({argument})\n"
    )
    Path("inner.yaml").write_text("graphc: 1\ninputs: {x: f32}\noutputs: {y: -x}\n")
    graphc("export", "inner.yaml")
    before = files_in(".")
    assert "overwrite" in failure(2, "export", "counter.yaml", "-o", "./counter.yaml")
    assert "overwrite" in failure(2, "export", "inner.onnx")
    assert "overwrite" in failure(2, "export", "outer.yaml")
    assert files_in(".") == before


def test_an_assertion_stops_the_model():
    Path("counter.yaml").write_text(f"{COUNTER}assert: [divisor > 0]\n")
    result = graphc("export", "counter.yaml")
    assert (result.status, result.stderr) == (0, "")
    with pytest.raises(STOPPED, match=r"counter\.yaml:13: assertion failed: divisor > 0"):
        run(loaded("counter.onnx"), {"divisor": 0})


def test_weights_past_the_limit_go_to_a_second_file(monkeypatch):
    rng = np.random.default_rng(0)
    small, large = rng.random((301, 1), np.float32), rng.random((100, 301), np.float32)
    np.savez("w.npz", small=small, large=large)
    Path("big.yaml").write_text("""\
graphc: 1
inputs: {x: "f32[100]"}
constants: {small: {file: w.npz, key: small}}
variables: {large: {file: w.npz, key: large}}
outputs: {y: x @ large @ small}
""")
    monkeypatch.setattr("graphc_runtime.thresholds.LARGEST_PROTOBUF_BYTES", 100_000)
    result = graphc("export", "big.yaml", "-o", "out/big.onnx")
    assert [line.split(":")[0] for line in result.stdout.splitlines()] == [
        "wrote out/big.onnx",
        "wrote out/big.onnx.data",
    ]
    assert Path("out/big.onnx").stat().st_size < 1000
    Path("out").rename("moved")
    x = rng.random(100, np.float32)
    np.testing.assert_allclose(
        run(loaded("moved/big.onnx"), {"x": x})["y"], x @ large @ small, 1e-5
    )


@pytest.mark.parametrize(
    ("module", "command"), [("onnx", ["export"]), ("onnxruntime", ["run", "--backend=onnxruntime"])]
)
def test_a_missing_package_says_what_to_install(module, command, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    message = failure(3, *command, "counter.yaml")
    assert f"`{module}`, which is not installed" in message
    assert 'pip install "onnx>=' in message
