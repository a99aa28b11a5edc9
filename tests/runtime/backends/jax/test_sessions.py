"""What a session on JAX promises beside the results of ops."""

import _thread
import os
import re
import subprocess
import sys
import threading
from unittest import mock

import jax
import numpy as np
import pytest

import graphc
from graphc_runtime.backends.jax.computation import Computation, own_settings
from graphc_runtime.backends.jax.preparing import prepared
from graphc_runtime.backends.jax.replicas import Team
from tests.runtime.programs import refusal


def program_of(inputs, outputs, **sections):
    return graphc.compile({"graphc": 1, "inputs": inputs, "outputs": outputs, **sections})


def lowered(program):
    computation = Computation(prepared(program.ir), Team(1), {}, keeps_record=False)
    given = [jax.ShapeDtypeStruct(x.shape, x.dtype.numpy) for x in program.inputs.values()]
    with own_settings():
        return jax.jit(computation).trace(None, [], *given).lower(lowering_platforms=("cuda",))


@pytest.fixture
def compilations():
    seen = []

    def note(event, seconds, **details):
        seen.extend([event] * event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(note)
    yield seen
    jax.monitoring.unregister_event_duration_listener(note)


def test_products_and_convolutions_keep_all_of_f32_on_a_gpu():
    loss = 'sum(einsum("bchw,hw->bc", conv(x, w, padding=1), x[0, 0] @ x[0, 1]))'
    program = program_of(
        {"x": "f32[2, 3, 4, 4]", "w": "f32[3, 3, 3, 3]"}, {"g": f"grad({loss}, x)"}
    )
    with jax.default_matmul_precision("bfloat16"):
        lines = re.findall(r"stablehlo\.(dot_general|convolution)(.*)", lowered(program).as_text())
    assert {name for name, _ in lines} == {"dot_general", "convolution"}
    assert all(line.count("HIGHEST") == 2 for _, line in lines)


def test_loops_branches_and_checks_stay_on_a_gpu():
    step = "c @ c if c[0, k] > 0 else c.at[[k, k], [0, 0]].set(1)"
    loop = {"times": 9, "carry": {"c": "x"}, "while": "sum(c) < 99", "next": {"c": step}}
    inputs = {"x": "f32[40, 40]", "k": "i64"}
    text = lowered(program_of(inputs, {"y": "run.c"}, nodes={"run": {"loop": loop}})).as_text()
    assert (text.count("stablehlo.while"), text.count("dot_general")) == (1, 1)
    assert "stablehlo.case" in text
    assert "callback" not in text


@pytest.mark.parametrize("times", [{}, {"times": 5}, {"times": "most"}], ids=str)
def test_a_slight_loop_makes_no_trip_too_many(times):
    loop = {"carry": {"left": "k", "total": 0}, "while": "left > 0", "index": "trips", **times}
    loop["next"] = {"left": "left - 1", "total": "total + [5, 7, 9, 11, 13, 15][6 - left]"}
    outputs = {"total": "run.total", "trips": "run.trips"}
    program = program_of({"k": "i64", "most": "i64"}, outputs, nodes={"run": {"loop": loop}})
    session, reference = program.session("jax"), program.session("interpreter")
    for feeds in ({"k": k, "most": 3} for k in range(7)):
        assert session.run(feeds) == reference.run(feeds)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("addend", "is_taken_out"),
    [("a.T @ b", True), ("a @ b.T", True), ("a @ (b * 2)", True), ("a @ c", False)],
)
def test_a_sum_of_products_of_rows_is_taken_out_of_its_loop(addend, is_taken_out, reverse):
    loop = {"scan": {"a": "x", "b": "y"}, "carry": {"c": "x[0]"}, "reverse": reverse}
    loop |= {"next": {"c": f"c + ({addend})"}, "stack": {"twice": "b * 2"}}
    inputs, outputs = dict.fromkeys("xy", "f32[4, 3, 3]"), {"c": "run.c", "twice": "run.twice"}
    program = program_of(inputs, outputs, nodes={"run": {"loop": loop}})
    x, y = np.random.default_rng(0).integers(-9, 9, (2, 4, 3, 3))
    np.testing.assert_equal(*(program.run({"x": x, "y": y}, on) for on in ("jax", "interpreter")))
    text = lowered(program).as_text()
    assert ("(tensor<3x12xf32>, tensor<12x3xf32>) -> tensor<3x3xf32>" in text) == is_taken_out


def test_a_constant_of_one_number_is_not_sent():
    signs = np.zeros(1000, np.float32)
    signs[500] = -0.0
    constants = {"same": np.full(1000, 3, np.float32), "signs": signs}
    program = program_of({"x": "f32"}, {"y": "same * x", "z": "x / signs"}, constants=constants)
    with mock.patch("jax.device_put", wraps=jax.device_put) as put:
        found = program.run({"x": 2}, "jax")
    assert sum(len(call.args[0]) == 1000 for call in put.call_args_list) == 1
    assert ({*found["y"]}, found["z"].argmin()) == ({6}, 500)


def test_arithmetic_is_not_rewritten():
    outputs = {"fixed": "x / 49", "shared": "x / k", "absorbed": "(x + 1e10) - 1e10"}
    outputs |= {"chained": "x / 3e30 / 3e30 * 3e30", "half": "cast(cast(x / 7, bf16), f32) * k"}
    program = program_of({"x": "f32[999]", "k": "f32"}, outputs)
    feeds = {"x": np.arange(999, dtype=np.float32) * 2**90, "k": 49}
    for x in feeds["x"], feeds["x"] / 2**90:
        found, expected = (program.run(feeds | {"x": x}, name) for name in ("jax", "interpreter"))
        np.testing.assert_equal(found, expected)


def test_wide_numbers_need_nothing_of_the_callers_configuration():
    program = program_of({"k": "i64", "x": "f64[2, 1]"}, {"k": "k * 3", "x": "x + [1e-12, 0]"})
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        found = program.run({"k": 2**60, "x": [[1], [2]]}, "jax")
    assert (found["k"], found["x"][0, 0]) == (3 * 2**60, 1 + 1e-12)
    assert not jax.config.jax_enable_x64


def test_random_numbers_are_those_of_the_other_back_ends():
    outputs = {
        f"in_{kind}": f"random_uniform([7, seed], [5, 3], {kind})" for kind in ("f32", "f64")
    }
    program = program_of({"seed": "i64"}, outputs)
    np.testing.assert_equal(*(program.run({"seed": -(2**40)}, name) for name in ("jax", "numpy")))


def test_constants_are_sent_once_and_variables_stay(compilations):
    table = np.arange(1000, dtype=np.float32)
    program = program_of(
        {"k": "i64[n]"},
        {"y": "table[k] + frozen[k]"},
        sizes=["n"],
        constants={"table": table},
        variables={"total": np.zeros(1000), "frozen": -table / 2},
        updates={"total": "total.at[k].add(1)"},
    )
    session = program.session("jax")
    with mock.patch("jax.device_put", wraps=jax.device_put) as put:
        for k in [2], [2, 4], [2], [2, 4]:
            assert session.run({"k": k})["y"].tolist() == [at / 2 for at in k]
    assert [len(call.args[0]) for call in put.call_args_list] == [1000, 1000]
    assert len(compilations) == 2
    k = jax.device_put(np.array([4], np.int32))
    with mock.patch("numpy.asarray", wraps=np.asarray) as read:
        session.run({"k": k})
    assert all(np.size(call.args[0]) < 1000 for call in read.call_args_list)
    session.variables["frozen"] = table
    assert session.run({"k": [4]})["y"] == 8
    assert session.variables["total"][:5].tolist() == [0, 0, 4, 0, 4]


def test_results_share_memory_with_nothing():
    outputs = {"x": "x", "again": "x", "v": "v", "new": "x + v", "table": "table"}
    zeros = np.zeros(1 << 15, np.float32)
    session = program_of(
        {"x": "f32[32768]"},
        outputs,
        constants={"table": zeros + 5},
        variables={"v": zeros, "last": zeros},
        updates={"v": "x + v", "last": "x"},
    ).session("jax")
    memory = np.ones(len(zeros) + 16, np.float32)
    x = memory[-memory.ctypes.data % 64 // 4 :][: len(zeros)]
    for run in range(2):
        x.fill(1)
        found = session.run({"x": x})
        x.fill(-1)
        for array, value in zip(map(found.get, outputs), [1, 1, run, run + 1, 5], strict=True):
            assert (array == value).all()
            array.fill(-1)
        assert {name: {*v} for name, v in session.variables.items()} == {
            "v": {run + 1},
            "last": {1},
        }


def test_small_outputs_keep_their_types_and_own_their_memory():
    outputs = {"x": "x", "best": "argmax(x)", "total": "sum(x)", "none": "x[:0]", "k": "argmin(x)"}
    program = program_of({"x": "f32[2, 3]"}, outputs, variables={"n": 0.0}, updates={"n": "n + 1"})
    session, feeds = program.session("jax"), {"x": np.arange(6, dtype=np.float32).reshape(2, 3)}
    found, expected = session.run(feeds), program.run(feeds, "interpreter")
    for label in outputs:
        np.testing.assert_array_equal(found[label], expected[label], strict=True)
        assert found[label].flags.owndata
    assert session.variables["n"] == 1


def test_a_size_that_data_decides_gets_more_room_once(compilations):
    loop = {"carry": {"left": "k"}, "while": "left > 0", "next": {"left": "left - 1"}}
    nodes = {"run": {"loop": loop | {"stack": {"seen": "left"}}}}
    session = program_of({"k": "i64"}, {"y": "run.seen"}, nodes=nodes).session("jax")
    for k in 3, 5000, 0, 7000:
        assert session.run({"k": k})["y"].tolist() == [*range(k, 0, -1)]
    assert len(compilations) == 2


@pytest.mark.parametrize("length", [2**22, 2**44, 2**62])
def test_a_size_too_large_for_memory(length):
    session = program_of({"k": "i64"}, {"y": "outer(arange(k), arange(k))"}).session("jax")
    assert refusal(graphc.RunError, session.run, {"k": length}).code == "G0811"
    assert session.run({"k": 2})["y"].tolist() == [[0, 0], [0, 1]]


@pytest.fixture(params=[{}, {"times": 10**15}], ids=["endless", "long"])
def spinning(request):
    loop = {"carry": {"c": 1}, "while": "c != k", "next": {"c": "c * 3 % 7"}, **request.param}
    sections = {"nodes": {"run": {"loop": loop}}, "variables": {"n": 0}, "updates": {"n": "n + 1"}}
    with program_of({"k": "i64"}, {"y": "run.c"}, **sections).session("jax") as session:
        yield session


def test_a_timeout_and_ctrl_c_stop_a_loop_on_the_device(spinning):
    assert spinning.run({"k": 2})["y"] == 2
    assert refusal(graphc.RunError, lambda: spinning.run({"k": 0}, timeout=0.05)).code == "G0810"
    if threading.current_thread() is threading.main_thread():
        threading.Timer(0.05, _thread.interrupt_main).start()
        with pytest.raises(KeyboardInterrupt):
            spinning.run({"k": 0})
    assert spinning.run({"k": 5})["y"] == 5
    assert spinning.variables["n"] == 2


@pytest.mark.parametrize(
    ("device", "code"),
    [("tpu", "G2001"), ("cpu:99", "G2001"), ("cpu 0", "G0823"), (0, "G0823"), ([], "G0823")],
)
def test_a_device_that_is_not_there(device, code):
    program = program_of({}, {"y": "1"})
    assert refusal(graphc.BackendError, lambda: program.session("jax", device=device)).code == code


def test_without_jax():
    program = program_of({}, {"y": "1"})
    with mock.patch.dict(sys.modules, jax=None):
        for use in program.to_jax, lambda: program.session("jax"):
            assert "pip install" in refusal(graphc.BackendError, use).help


@pytest.mark.slow
def test_on_several_devices():
    command = [sys.executable, "-m", "tests.runtime.backends.jax.on_devices"]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr
