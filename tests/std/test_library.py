"""The standard library: how it is found, its own tests, and what those cannot show."""

from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.special import softmax

import graphc
from graphc.cli import main
from graphc.sources import standard_library
from tests import ROOT
from tests.schema.ops.sample import NUMPY

LIBRARIES = ["std:filter", "std:nn", "std:ode", "std:optim", "std:solve"]
MANUAL = "".join((ROOT / "docs" / page).read_text("utf-8") for page in ("std.md", "numerics.md"))
KNOWN = "`std:filter`, `std:nn`, `std:ode`, `std:optim` and `std:solve`"
SPEC = 'graphc: 1\nimports: {optim: "std:optim"}\ninputs: {x: "f32[2]"}\n'
SPEC += "outputs:\n  norm: optim.global_norm(x)\n"


def command(*arguments):
    return CliRunner().invoke(main, arguments)


def evaluate(nodes, **arrays):
    """The value of the node `y`, with the arrays as inputs."""
    spec = {
        "graphc": 1,
        "imports": {"nn": "std:nn", "optim": "std:optim"},
        "inputs": {k: {"dtype": x.dtype.name, "shape": list(x.shape)} for k, x in arrays.items()},
        "nodes": {"y": nodes} if isinstance(nodes, str) else nodes,
        "outputs": ["y"],
    }
    outputs = graphc.compile(spec).run(arrays)
    return outputs.get("y", outputs)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize("flags", [[], ["-O0"]], ids=["optimised", "plain"])
@pytest.mark.parametrize("address", LIBRARIES)
def test_library_passes_its_tests(address, flags):
    result = command("test", address, "--backend", "numpy", *flags)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("address", LIBRARIES)
def test_library_has_no_warnings(address):
    assert graphc.check(address) == []


@pytest.mark.parametrize("address", LIBRARIES)
def test_manual_has_the_signatures_that_explain_prints(address):
    lines = command("explain", address).stdout.partition("\n\n")[2].splitlines()
    signatures = [line for line in lines if line[:1].strip()]
    assert len(signatures) > 3
    assert [line for line in signatures if f"| `{line}` |" not in MANUAL] == []


@pytest.mark.parametrize("address", ["std:", "std:nn.yaml", "std:NN", "std:../std/nn", "std:\0"])
def test_an_unknown_library_lists_the_known(address):
    with pytest.raises(graphc.SpecError) as caught:
        graphc.compile({"graphc": 1, "imports": {"a": address}, "outputs": {"y": "a.f(1)"}})
    [diagnostic] = caught.value.diagnostics
    assert (diagnostic.code, diagnostic.help) == ("G0512", f"it has {KNOWN}")


@pytest.mark.parametrize("name", ["explain", "check", "test"])
def test_commands_report_an_unknown_library(name):
    result = command(name, "std:x")
    assert (result.exit_code, "G0512" in result.output) == (1, True)


def test_root_admits_the_library_and_no_file_replaces_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("spec.yaml").write_text(SPEC)
    Path("std:optim").write_text("not a spec")
    assert graphc.load("spec.yaml", root=tmp_path).run({"x": [3, 4]})["norm"] == 5


def test_gcir_does_not_depend_on_where_anything_is(tmp_path, monkeypatch):
    (tmp_path / "spec.yaml").write_text(SPEC)
    graphc.load(tmp_path / "spec.yaml").save(tmp_path / "first.gcir")
    (moved := tmp_path / "moved").mkdir()
    (moved / "optim.yaml").write_bytes((standard_library.FOLDER / "optim.yaml").read_bytes())
    monkeypatch.setattr(standard_library, "FOLDER", moved)
    monkeypatch.chdir(moved)
    graphc.load("../spec.yaml").save(tmp_path / "second.gcir")
    assert (tmp_path / "first.gcir").read_bytes() == (tmp_path / "second.gcir").read_bytes()


@pytest.mark.parametrize(
    "call",
    [
        "nn.attention(x, x, x, heads=3)",
        "nn.attention(x, x, x, heads=0)",
        "nn.attention(x, x, x, x)",
        "nn.lstm(x, nn.gru_init(0, 4, 2, dtype=f64))",
        "nn.gru(x, nn.lstm_init(0, 4, 3, dtype=f64))",
        "nn.attention(x, x, x, heads=4, kv_heads=3)",
        "nn.attention(x, x, x, heads=4, kv_heads=2)",
        "nn.cached_attention(x, x, x, x[:2], x[:2], 0)",
        "nn.cached_attention(x[:2], x[:2], x[:2], x, x, 3)",
        "nn.cached_attention(x[:1], x[:1], x[:1], x, x, -2)",
        "nn.rotary(x, heads=4)",
        "nn.rms_norm(x, x[0, :1])",
        "nn.group_norm(x, x[0], x[0], groups=3)",
        "nn.batch_norm_train(x[:1], x[0], x[0], x[0], x[0])",
        "nn.binary_cross_entropy(x, x[0])",
        'nn.binary_cross_entropy(x, x, reduction="average")',
        "nn.weighted_cross_entropy(x, [0, 1, 2, 3], [1, 2])",
        "nn.sample(x, 0, top_p=1.5)",
        "nn.conv_init(0, 3, 4, [3, 3], groups=2)",
        "optim.cosine_decay(0, 0.1, 10, warmup_steps=20)",
        "optim.step_decay(0, 0.1, 0)",
        "optim.adam(x, x, optim.adam_init(x), 0.1, beta2=1)",
        "optim.sgd(x, x, optim.sgd_init(x), 0.1, momentum=-1)",
    ],
)
def test_a_wrong_call_is_shown_with_its_place_in_the_spec(call):
    with pytest.raises(graphc.SpecError) as caught:
        evaluate(call, x=normal(4, 4))
    for diagnostic in caught.value.diagnostics:
        assert (diagnostic.file, diagnostic.span.text) == ("<spec> nodes.y", call)
        assert any(", at std:" in note for note in diagnostic.notes)
        assert diagnostic.help is None


def test_a_wrong_call_in_a_graph_keeps_the_calls_around_it():
    with pytest.raises(graphc.SpecError) as caught:
        graphc.loads("""\
graphc: 1
imports: {nn: "std:nn"}
graphs:
  f:
    inputs: [x]
    outputs:
      y: nn.dense(x, ones([4, 5]), ones([4]))
outputs:
  y: f(ones([3]))
""")
    [found] = caught.value.diagnostics
    assert (found.line, found.label) == (7, "3 is not 5")
    assert found.notes[0].startswith("in `x @ layer.weight.T` of graph nn.dense, at std:nn:")
    assert found.notes[1:] == ("in graph f, called at <text>:9:6",)


def test_internal_graphs_are_not_suggested():
    with pytest.raises(graphc.SpecError, match="the graphs are `attention`"):
        evaluate("nn.linear(x)", x=normal(2))


def test_attention_over_a_batch_with_padding_and_causality():
    q, k, v = normal(2, 3, 4), normal(2, 5, 4, seed=1), normal(2, 5, 6, seed=2)
    real = np.arange(5) < np.array([[5], [2]])
    expected = np.zeros((2, 3, 6))
    for row, i, head in np.ndindex(2, 3, 2):
        seen = [j for j in range(i + 1) if real[row, j]]
        keys, values = slice(2 * head, 2 * head + 2), slice(3 * head, 3 * head + 3)
        shares = softmax(k[row, seen, keys] @ q[row, i, keys] / np.sqrt(2))
        expected[row, i, values] = shares @ v[row, seen, values]
    call = "nn.attention(q, k, v, real[:, None, None], heads=2, causal=true)"
    np.testing.assert_allclose(evaluate(call, q=q, k=k, v=v, real=real), expected, 1e-12)


@pytest.mark.parametrize(
    "layer",
    [
        "nn.attention(x, x, x, [[true], [false], [true]], heads=2)",
        "nn.multi_head_attention(x, x, x, nn.multi_head_attention_init(0, 4, dtype=f64), heads=2)",
        "nn.attention(nn.rotary(x, 3, heads=2), x[..., :2], x[..., 2:], heads=2, kv_heads=1)",
        "nn.batch_norm_train(x, x[0, :, 0], x[0, :, 1], x[0, :, 2], x[0, :, 3]).y",
        "nn.binary_cross_entropy(x, sigmoid(x), 2)",
        "nn.lstm(x, nn.lstm_init(0, 4, 2, dtype=f64)).hs",
        "nn.gru(x, nn.gru_init(0, 4, 2, dtype=f64), reverse=true).hs",
    ],
)
def test_gradient_agrees_with_finite_differences(layer):
    x, direction, step = normal(2, 3, 4), normal(2, 3, 4, seed=1), 1e-6
    loss = f"sum(sin({layer}))"
    slope = np.vdot(evaluate({"loss": loss, "y": "grad(loss, x)"}, x=x), direction)
    ahead, behind = (evaluate(loss, x=x + sign * step * direction) for sign in (1, -1))
    assert slope == pytest.approx((ahead - behind) / (2 * step), rel=1e-6)


@pytest.mark.parametrize(("dtype", "rtol"), [("f16", 2e-3), ("bf16", 2e-2), ("f64", 1e-7)])
def test_adams_first_step_is_the_learning_rate_in_any_dtype(dtype, rtol):
    nodes = {
        "w": f"cast(x, {dtype})",
        "y": "cast(optim.adam(w, w, optim.adam_init(w), 0.25).weights, f64)",
    }
    np.testing.assert_allclose(evaluate(nodes, x=np.array([2.0, -4.0])), [1.75, -3.75], rtol)


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
@pytest.mark.parametrize(
    "layer",
    [
        "nn.rms_norm(x, ones([4], dtype(x)))",
        "nn.group_norm(x, ones([4]), zeros([4]), groups=1)",
        "nn.batch_norm_train(x, ones([4]), zeros([4]), zeros([4]), ones([4])).y",
        "nn.rotary(x / 256, 3001)",
        "nn.binary_cross_entropy(tile(x, [256, 1]), ones([1024, 4]))",
        "nn.weighted_cross_entropy(tile(x, [256, 1]), zeros([1024], u8), [1, 2, 3, 4])",
        "optim.cosine_decay(70000, 0.5, 90000, dtype=dtype(x))",
    ],
)
def test_half_precision_is_rounded_at_the_end(layer, dtype):
    """The squares and the sums of these numbers overflow f16, and their positions are too fine."""
    given = np.round(normal(4, 4) * 20) * 16
    found, exact = (
        evaluate({"x": f"cast(given, {own})", "y": layer}, given=given) for own in (dtype, "f64")
    )
    assert found.dtype == NUMPY[dtype]
    np.testing.assert_allclose(found.astype(np.float64), exact, 2**-8, 2**-10)


def test_steps_through_a_cache_equal_causal_attention():
    heads = "heads=4, kv_heads=2"
    step = "nn.rotary(q[:, i, None], i, heads=4), nn.rotary(k[:, i, None], i, heads=2)"
    loop = {
        "times": 5,
        "index": "i",
        "carry": {"cache": "record(keys=zeros([2, 7, 4], f64), values=zeros([2, 7, 6], f64))"},
        "nodes": {"new": f"nn.cached_attention({step}, v[:, i, None], cache, i, {heads})"},
        "next": {"cache": "new.cache"},
        "stack": {"ys": "new.y[:, 0]"},
    }
    arrays = {"q": normal(2, 5, 8), "k": normal(2, 5, 4, seed=1), "v": normal(2, 5, 6, seed=2)}
    whole = f"nn.attention(nn.rotary(q, heads=4), nn.rotary(k, heads=2), v, causal=true, {heads})"
    found = evaluate({"run": {"loop": loop}, "y": "moveaxis(run.ys, 0, 1)"}, **arrays)
    np.testing.assert_allclose(found, evaluate(whole, **arrays), 1e-12)


@pytest.mark.parametrize(
    ("temperature", "top_p", "weights"),
    [
        (1, 1, [1, 4, 0, 3, 2]),
        (1, 0.75, [0, 4, 0, 3, 2]),
        (0.5, 0.75, [0, 16, 0, 9, 0]),
        (1, 0, [0, 1, 0, 0, 0]),
        (0, 1, [0, 1, 0, 0, 0]),
    ],
)
def test_samples_follow_their_distribution(temperature, top_p, weights):
    call = "nn.sample(log(tile([1.0, 4, 0, 3, 2], [20000, 1])), 0, t, p)"
    drawn = evaluate(call, t=np.array(temperature, "f4"), p=np.array(top_p, "f4"))
    counts = np.bincount(drawn, minlength=5)
    assert ((counts == 0) == np.equal(weights, 0)).all()
    np.testing.assert_allclose(counts / 20000, np.divide(weights, sum(weights)), atol=0.012)


def test_schedules_keep_their_last_rate():
    rates = evaluate("[optim.warmup(n, 2, 0), optim.cosine_decay(n, 2, 4, 0.5)]", n=np.array(9))
    assert rates.tolist() == [2, 0.5]


def test_clipping_f16_does_not_overflow():
    clipped = evaluate("optim.clip_by_global_norm(x, 5)", x=np.array([300, 400], np.float16))
    np.testing.assert_allclose(clipped, [3, 4], 2e-3)


def test_dtype_is_static_and_follows_its_argument():
    nodes = {"y": "zeros([2 if dtype(x) == u8 and dtype(0.5) == f32 else 3], dtype(x))"}
    found = evaluate(nodes, x=np.ones(1, np.uint8))
    assert (found.dtype, found.shape) == (np.uint8, (2,))


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("nn.binary_cross_entropy({}, [0, 1])", np.mean(np.log1p(np.exp([3, -4])))),
        ("nn.rms_norm({}, record(weight=[1, 1]))", np.array([3, 4]) / 12.5**0.5),
        ("optim.global_norm({})", 5),
    ],
)
def test_integers_are_not_truncated(call, expected):
    np.testing.assert_allclose(evaluate(call.format([3, 4])), expected, 1e-6)
    with pytest.raises(graphc.SpecError):
        evaluate(call.format("x"), x=np.array([3, 4]))
