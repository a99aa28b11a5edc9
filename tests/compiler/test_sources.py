"""Tensor sources: literals, expressions, and weight files."""

import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.compiler.harness import V, X, assert_gives, assert_refused, f32, table

WEIGHTS = {"fc.w": X, "fc.b": V, "h.0.w": V, "h.1.w": 2 * V, "steps": np.array([4], np.int32)}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    np.savez("m.npz", **WEIGHTS)
    save_file(WEIGHTS, "m.safetensors")


def spec_of(source, output="c"):
    return (
        "params: {stem: m, layer: 1}\nvariables: {state: 4}\n"
        f"constants:\n  c: {source}\noutputs:\n  y: {output}"
    )


@table(
    {
        "floats": ("[[1.5, 2], [3, 4]]", f32([[1.5, 2], [3, 4]])),
        "rounded once": ("{type: f64, value: 1 / 3}", np.float64(1 / 3)),
        "filled": ("{type: 'f64[2]', value: 0.1}", np.full(2, 0.1)),
        "converted": ("{type: 'f32[2]', value: arange(2)}", [0.0, 1.0]),
        "empty": ("{type: 'f32[0, 3]', value: []}", X[:0]),
        "an input's type": ("zeros_like(x)", 0 * X),
        "an initial value": ("state + 1", 5),
        "npy": ("{file: x.npy}", X),
        "npy as f16": ("{file: x.npy, type: 'f16[2, 3]'}", X.astype(np.float16)),
        "npz": ("{file: m.npz, key: fc.w}", X),
        "templates": ("{file: '{stem}.safetensors', key: 'h.{layer}.w'}", 2 * V),
    }
)
def test_source(case):
    assert_gives(spec_of(case[0]), {"y": case[1]})


@pytest.mark.parametrize("file", ["m.npz", "m.safetensors"])
def test_a_file_or_a_prefix_is_a_record(file):
    assert_gives(spec_of(f"{{file: {file}}}", "c.h[1].w + c.fc.b"), {"y": 3 * V})
    assert_gives(spec_of(f"{{file: {file}, key: fc}}"), {"y.w": X, "y.b": V})


def test_variables_start_from_a_file():
    spec = """
    variables: {net: {file: m.npz, key: fc}, momentum: zeros_like(net)}
    outputs: {y: net + momentum}
    updates: {net: net * 2}
    """
    assert_gives(spec, {"y.w": X, "y.b": V})


@table(
    {
        "shape": ("{type: 'f64[2]', value: «[1, 2, 3]}", "c", "G0312 f64[3]"),
        "range": ("{type: i8, value: «200}", "c", "G0306 200"),
        "fraction": ("{type: i32, value: «1.5}", "c", "G0306 1.5"),
        "computed range": ("{type: 'u8[2]', value: «arange(2) - 1}", "c", "G0306 -1"),
        "input": ("«v + 1", "c", "G0317 `v`"),
        "sure failure": ("«arange(2)[5]", "c", "G0803"),
        "no file": ("{file: «y.npy}", "c", "G0501 x.npy"),
        "no key": ("{file: m.npz, key: «fc.ww}", "c", "G0504 `fc.w`"),
        "no field": ("{file: m.npz}", "c.fc.«ww", "G0207 `w`"),
        "file shape": ("{file: «x.npy, type: 'f32[3, 2]'}", "c", "G0312 f32[2, 3]"),
        "file dtype": ("{file: «x.npy, type: 'i32[2, 3]'}", "c", "G0312 between float dtypes"),
        "not static": ("{file: m.npz, key: steps}", "zeros(«c)", "G0309 not read from files"),
        "address": ("{file: «hf://owner/file}", "c", "G0507 owner/name"),
    }
)
def test_mistake(case):
    assert_refused(spec_of(*case[:2]), case[2])


def test_a_failing_constant_in_a_branch_that_is_not_built_is_never_computed():
    assert_gives(spec_of("arange(2)[5]", "c if layer > 1 else 7"), {"y": 7})
