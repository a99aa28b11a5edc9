"""One exported model serves all sizes, and refuses those that its spec does not allow."""

import json

import numpy as np
import onnxruntime
import pytest

import graphc
from graphc.compiler.queries.resolved import ResolvedSpec
from graphc.tools.testing import Options, run_tests
from graphc_runtime.backends.registry import BACKENDS
from tests.corpus import VALID, case_name, data_of
from tests.runtime.backends.onnx.support import FILE, STOPPED, loaded, op_types, run
from tests.runtime.programs import refusal, values_of
from tests.runtime.sized_programs import check_accepted, random_case


def built(**spec):
    return graphc.compile({"graphc": 1, **spec})


def ones(*shape):
    return np.ones(shape, np.float32)


def shapes(values):
    return {
        v.name: [d.dim_param or d.dim_value for d in v.type.tensor_type.shape.dim] for v in values
    }


@pytest.mark.parametrize("path", [p for p in VALID if "sizes" in data_of(p)], ids=case_name)
def test_the_cases(path, monkeypatch):
    monkeypatch.setitem(BACKENDS, "onnxruntime", "tests.runtime.backends.onnx.support:FILE")
    outcomes = list(run_tests(ResolvedSpec.from_path(path), Options(backend="onnxruntime")))
    assert outcomes
    assert [str(failure) for outcome in outcomes for failure in outcome.failures] == []


@pytest.mark.parametrize("seed", range(40, 46))
def test_random_programs(seed, tmp_path):
    check_accepted(random_case(seed), [FILE], tmp_path, optimize=seed % 3 > 0)


def test_dimensions_are_named_and_bounds_recorded():
    model = built(
        sizes={"seq": {"max": 512}, "größe": {"min": 0, "multiple_of": 4}},
        inputs={"x": "f32[seq, 2]", "y": "f32[größe]"},
        outputs={"x": "x", "joined": "concat([reshape(x, [-1]), y])"},
    ).to_onnx()
    assert shapes(model.graph.input) == {"x": ["seq", 2], "y": ["größe"]}
    assert shapes(model.graph.output) == {"x": ["seq", 2], "joined": ["größe + 2 * seq"]}
    assert {entry.key: json.loads(entry.value) for entry in model.metadata_props} == {
        "graphc.sizes": {
            "seq": {"min": 1, "max": 512, "multiple_of": 1},
            "größe": {"min": 0, "max": None, "multiple_of": 4},
        }
    }
    assert run(loaded(model), {"x": ones(3, 2), "y": ones(4)})["joined"].shape == (10,)


LIMITED = """\
graphc: 1
sizes: {n: {min: 2, max: 8}, m: {min: 0, multiple_of: 2}}
inputs:
  x: f32[n]
  y: f32[m]
  z: f32[n, n + 1]
assert:
  - (m - 5) // n < 0
outputs:
  y: OUTPUT
"""


@pytest.mark.parametrize(
    "output", ["x + z[:, 0] + arange(8.0)[:n]", "zeros([n * n * n * n * n * n])", "y", "7"]
)
@pytest.mark.parametrize(
    ("x", "y", "z", "message"),
    [
        (1, 2, (1, 2), ":4: the size `n` must be from 2 to 8, but input `x` makes it N"),
        (0, 2, (0, 1), ":4: the size `n` must be from 2 to 8"),
        (99, 2, (99, 100), ":4: the size `n` must be from 2 to 8"),
        (2, 3, (2, 3), ":5: the size `m` must be at least 0, and a multiple of 2"),
        (2, 6, (2, 3), ":8: assertion failed: (m - 5) // n < 0"),
        (2, 2, (1, 3), ":6: input `z` must be f32[n, n + 1], but has the shape [N, N]"),
        (2, 2, (2, 2), ":6: input `z` must be f32[n, n + 1]"),
    ],
)
def test_wrong_sizes_fail_before_anything_else_does(output, x, y, z, message):
    session = loaded(graphc.loads(LIMITED.replace("OUTPUT", output)).to_onnx())
    run(session, {"x": ones(2), "y": ones(4), "z": ones(2, 3)})
    with pytest.raises(STOPPED) as raised:
        run(session, {"x": ones(x), "y": ones(y), "z": ones(*z)})
    assert message in str(raised.value)


def test_sizes_that_an_assertion_ties_together():
    program = built(
        sizes=["n", "m", "k"],
        inputs={"x": "f32[n]", "y": "f32[m]", "z": "f32[k]"},
        outputs={"y": "x + y + sum(z)"},
        **{"assert": ["n == m", "k == 2"]},
    )
    session = loaded(program.to_onnx())
    assert run(session, {"x": ones(2), "y": ones(2), "z": ones(2)})["y_1"].tolist() == [4, 4]
    with pytest.raises(STOPPED, match="input `y` must be"):
        run(session, {"x": ones(2), "y": ones(1), "z": ones(2)})


def test_formulas_that_outgrow_their_integers():
    spec = {"sizes": ["n"], "inputs": {"x": "bool[n]"}}
    session = loaded(built(**spec, outputs={"y": "cast(n * n, i32)"}).to_onnx())
    assert run(session, {"x": np.ones(46_340, bool)})["y"] == 46_340**2
    with pytest.raises(STOPPED, match="i32"):
        run(session, {"x": np.ones(46_341, bool)})
    session = loaded(built(**spec, outputs={"y": "cast(n * n * n * n, f64)"}).to_onnx())
    assert run(session, {"x": np.ones(55_108, bool)})["y"] == float(55_108**4)
    with pytest.raises(STOPPED, match="i64"):
        run(session, {"x": np.ones(55_109, bool)})
    program = built(**spec, outputs={"y": "x"}, **{"assert": ["n * n < 2 ** 70"]})
    assert refusal(graphc.SpecError, program.to_onnx).code == "G1101"


@pytest.mark.parametrize("dtype", ["f32", "i16", "bool"])
def test_a_default_of_one_number_fills_any_shape(dtype):
    mask = {"type": f"{dtype}[n, 2]", "default": dtype == "bool" or 1}
    program = built(
        sizes=["n"], inputs=[{"mask": mask}, {"x": "f32[n]"}], outputs={"y": "sum(mask, 1)"}
    )
    session, given = (
        loaded(program.to_onnx()),
        np.eye(3, 2, dtype=program.inputs["mask"].dtype.numpy),
    )
    assert run(session, {"x": ones(3)})["y"].tolist() == [2, 2, 2]
    assert run(session, {"x": ones(3), "mask": given})["y"].tolist() == [1, 1, 0]
    with pytest.raises(STOPPED, match="input `mask` must be"):
        run(session, {"x": ones(3), "mask": given[:1]})


def test_a_size_is_read_from_whichever_input_is_fed():
    inputs = {name: {"type": "f32[n]", "default": 5} for name in "ab"}
    session = loaded(built(sizes=["n"], inputs=inputs, outputs={"y": "a - b"}).to_onnx())
    assert values_of(run(session, {"a": ones(2)})) == {"y": [-4, -4]}
    assert values_of(run(session, {"b": ones(1)})) == {"y": [4]}
    with pytest.raises(STOPPED, match="the size `n` must be at least 1"):
        run(session, {})


def test_a_default_with_a_shape_serves_the_runs_that_it_fits():
    inputs = {"w": {"type": "f32[n]", "default": [1, 2]}, "x": "f32[n]"}
    session = loaded(built(sizes=["n"], inputs=inputs, outputs={"y": "w * x * n"}).to_onnx())
    assert values_of(run(session, {"x": ones(2)})) == {"y": [2, 4]}
    assert values_of(run(session, {"x": ones(3), "w": ones(3)})) == {"y": [3, 3, 3]}
    with pytest.raises(STOPPED, match="input `w` must be"):
        run(session, {"x": ones(1)})


def test_a_formula_is_computed_once_outside_all_loops_and_functions():
    loop = {"times": 3, "carry": {"c": "x"}, "next": {"c": "spread(c) + sum(c[:n // 3])"}}
    program = built(
        sizes={"n": {"max": 99}},
        inputs={"x": "f32[n]"},
        graphs={"spread": {"inputs": ["v"], "outputs": {"w": "v + sum(ones([len(v) // 3]))"}}},
        nodes={"run": {"loop": loop}},
        outputs={"y": "spread(run.c)"},
    )
    model = program.to_onnx()
    everywhere = [type for graph in (model.graph, *model.functions) for type in op_types(graph)]
    assert model.functions
    assert everywhere.count("Div") == [node.op_type for node in model.graph.node].count("Div") == 1
    assert run(loaded(model), {"x": ones(7)})["y"].tolist() == [55] * 7


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_of_any_length_with_an_exit(reverse):
    loop = {
        "scan": {"x": "xs"},
        "reverse": reverse,
        "carry": {"total": "zeros([m], i64)"},
        "while": "sum(total) < 20",
        "next": {"total": "total + x"},
        "stack": {"seen": "total + x"},
    }
    program = built(
        sizes={"n": {"min": 0}, "m": {"min": 0}},
        inputs={"xs": "i64[n, m]"},
        nodes={"run": {"loop": loop}},
        outputs={name: f"run.{name}" for name in ("total", "seen")},
    )
    session = loaded(program.to_onnx())
    for n, m in (6, 2), (0, 3), (1, 1), (2, 0), (0, 0):
        xs, total, seen = np.arange(n * m).reshape(n, m), np.zeros(m, int), np.zeros((n, m), int)
        for row in range(n)[:: -1 if reverse else 1]:
            if total.sum() < 20:
                total = seen[row] = total + xs[row]
        found = run(session, {"xs": xs})
        np.testing.assert_array_equal(found["total"], total, strict=True)
        np.testing.assert_array_equal(found["seen"], seen, strict=True)


def test_only_a_sum_that_is_long_in_this_run_is_widened():
    spec = {"inputs": {"x": "f32[n, 2]"}, "outputs": {"y": "sum(x, 0)"}}
    x = np.full((1 << 20, 2), 0.1, np.float32)
    found = run(loaded(built(**spec, sizes=["n"]).to_onnx()), {"x": x})["y"]
    np.testing.assert_allclose(found, x.sum(0, np.float64), 1e-7)
    assert "If" not in op_types(built(**spec, sizes={"n": {"max": 4096}}).to_onnx().graph)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_long_integers_stay_exact_at_any_length(dtype):
    names, type = ["sum", "prod", "max", "min"], "i64" if dtype is np.int64 else "u64"
    outputs = {name: f"{name}(x, 1)" for name in names}
    session = loaded(built(sizes=["n"], inputs={"x": f"{type}[3, n]"}, outputs=outputs).to_onnx())
    for n in (1, 2, 3, 8, 9, 100):
        x = (np.random.default_rng(n).integers(0, 2**64, (3, n), np.uint64) | 1).astype(dtype)
        for name, found in run(session, {"x": x}).items():
            np.testing.assert_array_equal(found, getattr(np, name)(x, 1), name, strict=True)


@pytest.mark.parametrize("dtype", ["i8", "i64", "u64"])
def test_an_index_is_checked_against_the_length_of_its_run(dtype):
    program = built(
        sizes={"n": {"min": 0}, "k": {"min": 0}},
        inputs={"x": "f32[n]", "i": f"{dtype}[k]"},
        outputs={"y": "x[i]"},
    )
    file, session = loaded(program.to_onnx()), program.session("onnxruntime")
    kind = program.inputs["i"].dtype.numpy
    for n, indices in (300, [127, 0]), (3, []), (0, []):
        feeds = {"x": np.arange(n, dtype=np.float32), "i": np.array(indices, kind)}
        assert values_of(run(file, feeds)) == values_of(session.run(feeds)) == {"y": indices}
    for n, index in (3, 3), (0, 0), (5, np.iinfo(kind).max):
        feeds = {"x": ones(n), "i": np.array([index], kind)}
        found = refusal(graphc.RunError, session.run, feeds)
        assert found.message == f"index {index} is out of range for a length of {n}"
        with pytest.raises(STOPPED, match="index N is out of range for a length of n"):
            run(file, feeds)


def test_the_back_end_starts_one_session_for_all_sizes(monkeypatch):
    started, start = [], onnxruntime.InferenceSession
    monkeypatch.setattr(
        onnxruntime, "InferenceSession", lambda *a, **k: started.append(a) or start(*a, **k)
    )
    program = built(sizes=["n"], inputs={"x": "bf16[n]"}, outputs={"y": "concat([x, x])[1:]"})
    session = program.session("onnxruntime")
    assert [session.run({"x": [1.0] * n})["y"].shape for n in (1, 5, 2)] == [(1,), (9,), (3,)]
    assert len(started) == 1
