"""Fourier transforms against SciPy's, at the lengths that take each path of each back end."""

import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import fft

import graphc
from graphc_runtime.backends.native.generator import generate
from graphc_runtime.backends.native.kernels.kernel import Machine
from graphc_runtime.backends.registry import BACKENDS
from tests.needs import need
from tests.runtime.backends.native.compilers import on_x86
from tests.runtime.backends.native.support import EAGER, native_session
from tests.schema.ops.sample import data

# Each radix, primes on both sides of the largest, and rows that end inside a vector.
LENGTHS = [*range(1, 20), 32, 61, 62, 64, 67, 77, 134, 243, 256, 1000, 1009, 3599, 4096, 2 * 4099]
# The error of a whole transform, in units of the last place. ONNX Runtime's `DFT` has more.
MOST_ERROR, MOST_ERROR_OF_THE_OPERATOR = 4, 16


def spec_of(dtype, shapes):
    inputs, outputs = {}, {}
    for number, (rows, n) in enumerate(shapes):
        re, im = f"re{number}", f"im{number}"
        inputs |= dict.fromkeys((re, im), f"{dtype}[{rows}, {n}]")
        for part in range(2):
            outputs[f"fft{number}_{part}"] = f"fft({re}, {im})[{part}]"
            outputs[f"rfft{number}_{part}"] = f"rfft({re})[{part}]"
        outputs[f"irfft{number}"] = f"irfft({re}, {im}, {n})"
    return {"graphc": 1, "inputs": inputs, "outputs": outputs}


def open_program(dtype):
    return graphc.compile(
        spec_of(dtype, [("rows", "n")]) | {"sizes": {"rows": {"min": 0}, "n": {}}}
    )


def assert_near(found, expected, most_error, where):
    """Row by row."""
    assert found.shape == expected.shape, where
    errors, sizes = (np.linalg.norm(x, axis=-1) for x in (found - expected, expected))
    assert (errors <= most_error * np.finfo(found.dtype).eps * sizes).all(), where


def assert_agrees(session, dtype, shapes, most_error):
    pairs = [[data(dtype, *shape, seed=seed) for seed in range(2)] for shape in shapes]
    found = session.run(
        {
            f"{name}{at}": x
            for at, pair in enumerate(pairs)
            for name, x in zip(("re", "im"), pair, strict=True)
        }
    )
    for number, (re, im) in enumerate(pairs):
        z, n = re.astype(np.longdouble) + 1j * im, re.shape[-1]
        for name, expected in ("fft", fft.fft(z)), ("rfft", fft.rfft(z.real)):
            parts = [found[f"{name}{number}_{part}"] for part in range(2)]
            assert_near(parts[0] + 1j * parts[1], expected, most_error, (name, re.shape))
        assert not found[f"rfft{number}_1"][:, [0, 0 if n % 2 else -1]].any()
        assert_near(found[f"irfft{number}"], fft.irfft(z, n), most_error, ("irfft", re.shape))


@pytest.mark.parametrize(
    ("backend", "dtype"),
    [
        ("numpy", "f32"),
        ("interpreter", "f64"),
        ("native", "f32"),
        ("onnxruntime", "f32"),
        ("onnxruntime", "f64"),
    ],
)
def test_one_build_takes_any_length_and_batch(backend, dtype):
    program = open_program(dtype)
    session = native_session(program, EAGER) if backend == "native" else program.session(backend)
    most_error = MOST_ERROR_OF_THE_OPERATOR if backend == "onnxruntime" else MOST_ERROR
    for n in LENGTHS:
        for rows in (1, 0, 3, 37)[: 4 if n < 1024 else 3]:
            assert_agrees(session, dtype, [(rows, n)], most_error)


@pytest.mark.parametrize(
    ("backend", "dtype"),
    [("native", "f64"), ("onnxruntime", "f64"), ("ipu", "f32")],
)
def test_fixed_lengths(backend, dtype, monkeypatch):
    monkeypatch.setitem(BACKENDS, "ipu", "tests.runtime.backends.ipu.exported:IN_PROCESS")
    shapes = [
        (1, 1),
        (2, 2),
        (0, 4),
        (19, 15),
        (2, 1110),
        (17, 134),
        (1, 8192),
        (1, 47 * 53),
        (1, 50021),
    ]
    session = graphc.compile(spec_of(dtype, shapes)).session(backend)
    assert_agrees(session, dtype, shapes, MOST_ERROR)


def test_a_fixed_length_is_exported_for_any_batch():
    for n in 6, 134, 200:
        spec = spec_of("f32", [("rows", n)]) | {"sizes": {"rows": {"min": 0}}}
        session = graphc.compile(spec).session("onnxruntime")
        for rows in 3, 0, 1:
            assert_agrees(session, "f32", [(rows, n)], MOST_ERROR)


@on_x86
@pytest.mark.slow
def test_the_narrowest_vectors(monkeypatch):
    monkeypatch.setenv("GRAPHC_CFLAGS", "-march=x86-64 -O0")
    session = native_session(open_program("f64"), EAGER)
    for n in LENGTHS:
        for rows in 1, 5:
            assert_agrees(session, "f64", [(rows, n)], MOST_ERROR)


@pytest.mark.parametrize("compiler", ["clang", "aarch64-linux-gnu-gcc"])
def test_other_compilers_find_nothing_to_warn_of(compiler):
    source = generate(open_program("f32").ir, Machine(16, 32, 2)).source
    command = [need(compiler), "-Wall", "-xc", "-fsyntax-only", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_fixed_length_brings_only_the_routines_that_it_calls():
    spec = {"graphc": 1, "inputs": {"x": "f32[4096]"}, "outputs": {"y": "fft(x).re"}}
    unit = generate(graphc.compile(spec).ir, Machine(16, 16, 1))
    assert "transform_panels" in unit.source
    assert not any(name in unit.source for name in ("fill_roots", "untangle", "multiply_row"))


FILTER = """\
graphc: 1
sizes: [rows, n]
inputs:
  x: f64[rows, n]
nodes:
  steps:
    loop:
      times: 3
      carry: {y: x}
      nodes:
        re, im: rfft(y)
        a, b: ifft(re * re, sin(im), n + 2)
      next: {y: "tanh(irfft(a, b, n, norm='ortho'))"}
  loss: sum(sin(steps.y) * x)
outputs:
  slope: grad(loss, x)
  along: jvp(steps.y, x, cos(x))
  curvature: hessian(loss, x)
"""


def filtered(x):
    for _ in range(3):
        z, n = jnp.fft.rfft(x), x.shape[-1]
        x = jnp.tanh(
            jnp.fft.irfft(jnp.fft.ifft(z.real**2 + 1j * jnp.sin(z.imag), n + 2), n, norm="ortho")
        )
    return x


@pytest.mark.slow
def test_derivatives_through_a_loop_agree_with_jax():
    def loss(x):
        return jnp.sum(jnp.sin(filtered(x)) * x)

    @jax.jit
    def derivatives(x):
        along = jax.jvp(filtered, [x], [jnp.cos(x)])[1]
        return {"slope": jax.grad(loss)(x), "along": along, "curvature": jax.hessian(loss)(x)}

    program = graphc.loads(FILTER)
    for x in data("f64", 2, 6), data("f64", 1, 7):
        with jax.enable_x64():
            expected = derivatives(x)
        for backend in "numpy", "onnxruntime":
            for name, found in program.run({"x": x}, backend).items():
                scale = np.abs(np.asarray(expected[name])).max()
                np.testing.assert_allclose(found, expected[name], 0, 1e-10 * scale, err_msg=name)


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_rows_keep_apart_in_a_mapped_loop(backend):
    """Nor does a NaN in one row reach the others."""
    spec = """\
graphc: 1
sizes: [rows, n]
inputs:
  x: f64[rows, n]
  shared: f64[n]
graphs:
  twice:
    inputs: [re, im]
    nodes:
      steps:
        loop:
          times: 2
          carry: {y: re}
          next: {y: "fft(y, im).im"}
    outputs: {y: steps.y}
outputs:
  y: vmap(twice, x, im=shared)
"""
    session = graphc.loads(spec).session(backend)
    for shape in (40, 12), (3, 2 * 4099), (9, 67):
        x, shared = data("f64", *shape), data("f64", shape[1])
        x[1, 2] = np.nan
        expected = fft.fft(fft.fft(x + 1j * shared).imag + 1j * shared).imag
        found = session.run({"x": x, "shared": shared})["y"]
        assert np.isnan(found[1]).any()
        assert_near(np.delete(found, 1, 0), np.delete(expected, 1, 0), 16, shape)
