"""Random ops: their distributions, and that no two draws are the same."""

import numpy as np
import onnx
import pytest
from scipy import stats

import graphc
from tests.onnx_import.models import node_model, parsed

COUNT = 20_000
UNLIKELY = 1e-3


def run(model, **feeds):
    return graphc.compile(graphc.from_onnx(model)).run(feeds)


@pytest.mark.parametrize(
    ("op", "attributes", "law"),
    [
        ("RandomNormal", {"mean": 3.0, "scale": 0.5}, stats.norm(3, 0.5)),
        ("RandomNormal", {"seed": 1.5}, stats.norm()),
        ("RandomUniform", {"low": -2.0, "high": 6.0}, stats.uniform(-2, 8)),
    ],
)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_distribution(op, attributes, law, dtype):
    number = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    shaped = run(node_model(op, {}, shape=[COUNT // 4, 4], dtype=number, **attributes))
    model = node_model(f"{op}Like", {"x": (dtype, ["n", 4])}, **attributes)
    for found in shaped["y0"], run(model, x=np.zeros((COUNT // 4, 4), dtype))["y0"]:
        assert (found.dtype, found.shape) == (dtype, (COUNT // 4, 4))
        assert stats.kstest(found.ravel().astype(float), law.cdf).pvalue > UNLIKELY


def test_bernoulli():
    chances = np.array([0, 0.1, 0.7, 1], "f4")
    model = node_model("Bernoulli", {"p": ("f4", ["n", 4])}, dtype=onnx.TensorProto.BOOL)
    found = run(model, p=np.tile(chances, (COUNT, 1)))["y0"]
    assert found.dtype == bool
    for ones, chance in zip(found.sum(0), chances, strict=True):
        assert stats.binomtest(ones, COUNT, chance).pvalue > UNLIKELY


def test_multinomial():
    chances = np.array([[0, 0.2, 0.3, 0.5, 0], [0.6, 0.1, 0, 0.1, 0.2]])
    model = node_model("Multinomial", {"x": ("f4", ["n", "classes"])}, sample_size=COUNT)
    with np.errstate(divide="ignore"):
        found = run(model, x=(np.log(chances) + 200).astype("f4"))["y0"]
    assert (found.dtype, found.shape) == (np.int32, (2, COUNT))
    for row, own in zip(found, chances, strict=True):
        counts = np.bincount(row, minlength=5)
        assert not counts[own == 0].any()
        assert stats.chisquare(counts[own > 0], own[own > 0] * COUNT).pvalue > UNLIKELY


def test_dropout_follows_its_inputs():
    inputs = {"x": ("f4", ["n"]), "ratio": ("f4", []), "training": ("bool", [])}
    program = graphc.compile(graphc.from_onnx(node_model("Dropout", inputs, outputs=2)))
    x = np.linspace(1, 2, COUNT, dtype="f4")
    found = program.run({"x": x, "ratio": 0.2, "training": True})
    assert stats.binomtest(found["y1"].sum(), COUNT, 0.8).pvalue > UNLIKELY
    np.testing.assert_allclose(found["y0"], x * found["y1"] / 0.8, rtol=1e-6)
    np.testing.assert_array_equal(program.run({"x": x, "ratio": 0.2, "training": False})["y0"], x)
    with pytest.raises(graphc.RunError):
        program.run({"x": x, "ratio": 1, "training": True})


@pytest.mark.parametrize(
    "text",
    [
        'g (float[3] x) => (y) <bool no = {0}> { y = Dropout(x, "", no) }',
        "g (float[3] x) => (y) { noise = RandomNormalLike(x)  y = Shape(noise) }",
    ],
)
def test_a_model_that_draws_nothing_has_no_state(text):
    spec = graphc.from_onnx(parsed(text))
    assert not spec.variables
    assert list(graphc.compile(spec).inputs) == ["x"]


EVERYWHERE = """g (double[n] x, double[2, n] rows) => (a, b, c, d, e, f)
    <int64 two = {2}> {
    a = RandomUniformLike<seed=1.0>(x)
    b = RandomUniformLike<seed=1.0>(x)
    c = local.Twice(x)
    d = local.Twice(x)
    e = Loop(two, "") <body = outer (int64 i, bool go) => (go, inner_rows) {
        inner_rows = Loop(two, "") <body = inner (int64 j, bool on) => (on, drawn) {
            drawn = local.Twice(x) }> }>
    f = Scan(rows) <num_scan_inputs=1, body = each (double[n] row) => (noise) {
        noise = RandomUniformLike(row) }> }
    <domain: "local", opset_import: ["" : 21, "local" : 1]>
    Twice (x) => (y) { p = local.Once(x)  q = local.Once(x)  y = Concat<axis=0>(p, q) }
    <domain: "local", opset_import: ["" : 21]>
    Once (x) => (y) { y = RandomUniformLike(x) }"""


def test_every_node_call_trip_run_and_seed_has_its_own_numbers():
    program = graphc.compile(graphc.from_onnx(parsed(EVERYWHERE)))

    def two_runs(**seed):
        with program.session() as session:
            runs = [session.run({"x": np.zeros(3), "rows": np.zeros((2, 3))} | seed) for _ in "12"]
        return [x for results in runs for array in results.values() for x in array.flat]

    drawn = two_runs() + two_runs(seed=1)
    assert len(set(drawn)) == len(drawn) == 4 * 16 * 3
    assert two_runs(seed=1) == drawn[len(drawn) // 2 :]


def test_each_example_of_an_old_scan_has_its_own_numbers():
    text = """g (double[2, 3, 1] x) => (y) { y = Scan("", x) <num_scan_inputs=1,
        body = each (double[1] row) => (noise) { noise = RandomUniformLike(row) }> }"""
    assert len(np.unique(run(parsed(text, 8), x=np.zeros((2, 3, 1)))["y"])) == 6


def test_the_models_own_names_come_first():
    text = (
        "g (float[2] seed, float[2] runs) => (y) { z = RandomNormalLike(seed)  y = Add(z, runs) }"
    )
    feeds = {"seed": [0, 0], "runs": [0, 0]}
    assert (run(parsed(text), **feeds)["y"] != run(parsed(text), **feeds, seed_1=5)["y"]).all()


def test_in_a_spec_that_imports_the_model(tmp_path):
    onnx.save(node_model("RandomNormalLike", {"x": ("f8", ["n"])}), tmp_path / "noise.onnx")
    (tmp_path / "main.yaml").write_text("""
        graphc: 1
        imports: {noise: noise.onnx}
        inputs: {x: "f64[3]"}
        nodes:
          first: noise(x)
          second: noise(x, runs=after(first, noise.runs))
          trips:
            loop:
              times: 2
              index: i
              stack: {y: "noise(x, seed=i + 1, count_runs=false)"}
        outputs: [first, second, trips.y]""")
    with graphc.load(tmp_path / "main.yaml").session() as session:
        drawn = [np.vstack([*session.run({"x": np.zeros(3)}).values()]) for _ in "12"]
        assert session.variables["noise.runs"] == 4
    assert len(np.unique(drawn)) == 24
