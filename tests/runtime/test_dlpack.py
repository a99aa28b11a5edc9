"""Arrays of other libraries reach a back end where they lie."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import graphc
from graphc_runtime.backends.native.program import NativeProgram
from graphc_runtime.backends.numpy.program import SimulatedProgram
from graphc_schema.types import DType
from tests.runtime.programs import identity, refusal

CUDA = (2, 0)
SPEC = """\
graphc: 1
sizes: [n]
inputs: {x: "f32[n, 2]", h: "bf16[n]"}
outputs: {y: "x.at[0].set(9) + cast(h, f32)[:, null]", same: x}
"""


class Producer:
    """Has the protocol and nothing else, not even a shape."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return self._array.__dlpack__()


class OnDevice(Producer):
    def __dlpack__(self, *, dl_device=None, **options):
        assert dl_device == (1, 0)
        return self._array.copy().__dlpack__(**options)

    def __dlpack_device__(self):
        return CUDA


class StuckOnDevice(OldProducer):
    def __dlpack_device__(self):
        return CUDA


class NegatedView(Producer):
    """Behaves as a PyTorch tensor that requires a gradient, and has its sign in a flag."""

    is_detached = False

    def detach(self):
        detached = NegatedView(self._array)
        detached.is_detached = True
        return detached

    def resolve_neg(self):
        assert self.is_detached
        return Producer(-self._array)


@pytest.mark.parametrize("wrap", [lambda x: x, Producer, OldProducer], ids=["jax", "bare", "old"])
@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_a_back_end_reads_the_callers_memory_and_leaves_it_alone(backend, wrap, monkeypatch):
    kind, arguments = {"numpy": SimulatedProgram, "native": NativeProgram}[backend], []
    run = kind.run_in_place
    monkeypatch.setattr(
        kind, "run_in_place", lambda self, x, *rest: arguments.extend(x) or run(self, x, *rest)
    )
    given = {"h": jnp.array([0.5, 2], jnp.bfloat16), "x": jnp.array([[1.0, 2], [3, 4]])}
    outputs = graphc.loads(SPEC).session(backend).run({k: wrap(x) for k, x in given.items()})
    assert outputs["y"].tolist() == [[9.5, 9.5], [5, 6]]
    assert [x.ctypes.data for x in arguments] == [x.unsafe_buffer_pointer() for x in given.values()]
    assert not np.shares_memory(outputs["same"], arguments[1])
    assert given["x"].tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("dtype", [dtype for dtype in DType if dtype is not DType.BF16])
def test_every_dtype_and_layout(dtype):
    whole = np.arange(12).reshape(3, 4).astype(dtype.numpy)
    for array in whole.T, whole[::-1, ::2], whole[1, 1, ...], whole[:0]:
        found = identity(f"{dtype}{list(array.shape)}").run({"x": Producer(array)})["x"]
        np.testing.assert_array_equal(found, array, strict=True)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (Producer(np.float64([0.5, 2])), [0.5, 2]),
        (OnDevice(np.float32([1, 2])), [1, 2]),
        (NegatedView(np.float32([1, 2])), [-1, -2]),
    ],
)
def test_what_must_be_copied_is(given, expected):
    assert identity("f32[2]").run({"x": given})["x"].tolist() == expected


def test_a_list_of_scalars():
    assert identity("f32[2]").run({"x": list(jnp.arange(2.0))})["x"].tolist() == [0, 1]


def test_a_shape_sets_a_param():
    program = graphc.loads("{graphc: 1, params: {n: 1}, inputs: {x: 'f32[n]'}, outputs: [x]}")
    assert program.run({"x": Producer(np.float32([1, 2, 3]))})["x"].tolist() == [1, 2, 3]


def test_a_variable_takes_a_copy():
    session = graphc.loads("{graphc: 1, variables: {v: [0.0, 0.0]}, outputs: [v]}").session()
    session.variables["v"] = Producer(array := np.float32([1, 2]))
    array[:] = 0
    assert session.run()["v"].tolist() == [1, 2]


def test_a_spec_takes_one_as_a_constant():
    class Parameter(NegatedView):
        def __array__(self):
            raise RuntimeError("it requires a gradient")

    spec = {"graphc": 1, "constants": {"w": Parameter(np.float32([1, 2]))}, "outputs": ["w"]}
    assert graphc.compile(spec).run()["w"].tolist() == [-1, -2]


def _deleted():
    array = jnp.zeros(2)
    array.delete()
    return array


@pytest.mark.parametrize(
    ("make", "code", "words"),
    [
        (lambda: StuckOnDevice(np.float32([1, 2])), "G0705", "copy it to the host first"),
        (_deleted, "G0705", "deleted"),
        (lambda: Producer(np.complex64([1, 2])), "G0704", "complex64"),
        (lambda: jnp.zeros(2, jnp.float8_e4m3fn), "G0704", "float8_e4m3fn"),
        (lambda: Producer(np.array([True, False])), "G0704", "but has bool"),
        (lambda: Producer(np.float32([1, 2, 3])), "G0703", "the shape [3]"),
    ],
)
def test_refusals(make, code, words):
    diagnostic = refusal(graphc.InputError, identity("f32[2]").run, {"x": make()})
    assert diagnostic.code == code
    assert words in diagnostic.message


def test_a_tracer_is_refused():
    with pytest.raises(graphc.InputError, match="traced array"):
        jax.jit(lambda x: identity("f32[2]").run({"x": x}))(jnp.zeros(2))
