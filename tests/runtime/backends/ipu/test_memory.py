"""The memory bound, against sizes worked out by hand. `M` is the size of `f32[1024, 256]`."""

import json

import pytest
from click.testing import CliRunner

import graphc
from graphc.cli import main
from graphc_runtime.backends.ipu.memory import memory_usage, total

M = 1 << 20
TYPE = "f32[1024, 256]"
SQUARE = "random_normal(1, [256, 256])"


def usage(outputs, **sections):
    spec = {"graphc": 1, "inputs": {"x": TYPE}, "outputs": outputs} | sections
    return [(total(u.weights), total(u.activations)) for u in memory_usage(graphc.compile(spec).ir)]


@pytest.mark.parametrize(
    ("expression", "activations"),
    [
        ("exp(tanh(x))", M),
        ("exp(x) + x", 2 * M),
        ("exp(reshape(x, [256, -1]).T)", M),
        ("concat([x, x]).T", M),
        ("x @ x.T", 5 * M),
        ("cast(x, f16)", M),
        # Added up one by one, the terms need not all be live.
        ("exp(x) + sin(x) + cos(x) + tanh(x)", 2 * M),
    ],
)
def test_activations(expression, activations):
    assert usage({"y": expression}) == [(0, activations)]


def test_64_bit_integers_count_as_narrowed():
    assert usage({"y": "-x"}, inputs={"x": "i64[1024, 256]"}) == [(0, M)]


def test_a_cast_that_narrowing_removes_takes_no_memory():
    assert usage({"y": "x - cast(cast(x, i32), i64)"}, inputs={"x": "i64[1024, 256]"}) == [(0, M)]


def test_an_update_may_overwrite_its_variable():
    state = {"variables": {"w": "zeros([1024, 256])"}, "updates": {"w": "w * x + x"}}
    assert usage({"y": "x"}, inputs={"x": "f32"}, **state) == [(M, 4)]


def test_a_loop_without_trips_takes_no_memory():
    loop = {"times": 0, "carry": {"v": "exp(x)"}, "next": {"v": "(v @ v.T) @ v"}}
    assert usage({"y": "run.v"}, nodes={"run": {"loop": loop}}) == [(0, M)]


def test_of_what_the_host_computes_only_the_result_counts():
    table = "cast(sum(exp(w[:, :, None] * w[None]), [0, 1]), f32)"
    spec = {"inputs": {"x": TYPE}, "constants": {"w": f"cast({SQUARE}, f64)"}}
    ir = graphc.compile({"graphc": 1, **spec, "outputs": {"y": f"x * {table}"}}, optimize=False).ir
    [found] = memory_usage(ir)
    assert (total(found.weights), total(found.activations)) == (1024, M)


def test_a_weight_counts_once_and_only_if_it_is_read():
    constants = {"w": SQUARE, "unused": "ones([4096, 4096])"}
    assert usage({"y": "x @ w @ w.T"}, constants=constants) == [(M // 4, 2 * M)]


def test_part_of_a_constant_counts_as_that_part_and_of_a_variable_as_the_whole():
    assert usage({"y": "x * w[:1]"}, constants={"w": SQUARE}) == [(1024, M)]
    assert usage({"y": "x * w[:1]"}, variables={"w": SQUARE}) == [(M // 4, M)]


def test_what_lives_across_a_call_adds_to_its_peak():
    graphs = {"wide": {"inputs": ["v"], "outputs": {"y": "(v @ v.T) @ v"}}}
    assert usage({"y": "wide(exp(x))"}, graphs=graphs) == [(0, 6 * M)]
    assert usage({"y": "wide(exp(x)) + x"}, graphs=graphs) == [(0, 7 * M)]


def test_a_loop_holds_its_stacks_and_what_every_trip_reads():
    loop = {"times": 8, "carry": {"v": "-x"}, "next": {"v": "v @ w + x"}, "stack": {"all": "v"}}
    found = usage({"y": "run.all"}, nodes={"run": {"loop": loop}}, constants={"w": SQUARE})
    assert found == [(M // 4, (8 + 1 + 2) * M)]


def test_each_ipu_has_its_own_copy_of_a_constant():
    nodes = {"a": "x @ w", "b": {"expr": "a @ w", "place": {"ipu": 2}}}
    found = usage(["b"], nodes=nodes, constants={"w": SQUARE}, target={"ipus": 3})
    assert found == [(M // 4, 2 * M), (0, 0), (M // 4, 2 * M)]


SPEC = """graphc: 1
params: {n: 1}
inputs:
  x: f32[n, 1024]
variables:
  w: zeros([1024, 1024])
outputs:
  y: x @ w
"""


def check(tmp_path, *options):
    (tmp_path / "spec.yaml").write_text(SPEC)
    arguments = ["check", str(tmp_path / "spec.yaml"), "--target", "ipu", *options]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_report_names_the_largest_tensor_and_never_says_that_it_fits(tmp_path):
    result = check(tmp_path)
    assert result.exit_code == 0
    assert "IPU 0 needs at least 4.008 MiB of its 897 MiB" in result.stdout
    assert f"4 MiB for `w`, f32[1024, 1024], at {tmp_path}/spec.yaml:6:3" in result.stdout
    assert "fits" not in result.output


def test_a_library_passes_and_has_no_report(tmp_path):
    (tmp_path / "lib.yaml").write_text("graphc: 1\ngraphs:\n  f: {inputs: [a], outputs: [a]}\n")
    result = CliRunner().invoke(main, ["check", str(tmp_path), "--target", "ipu"])
    assert (result.exit_code, result.stdout) == (0, "")


@pytest.mark.parametrize(("rows", "codes"), [(114304, []), (114305, ["G1301"])])
def test_one_row_more_than_the_chip_holds(tmp_path, rows, codes):
    assert 114304 * 2 * 4096 + 4 * M == 1472 * 624 * 1024
    result = check(tmp_path, "--set", f"n={rows}", "--format", "json")
    assert [entry["code"] for entry in json.loads(result.stdout)] == codes
    assert result.exit_code == len(codes)
    found = graphc.check(tmp_path / "spec.yaml", {"n": rows}, target="ipu")
    assert [diagnostic.code for diagnostic in found] == codes
