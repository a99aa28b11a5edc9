"""What the check refuses of sizes that data decides, and what it leaves to the run."""

import numpy as np
import pytest
import yaml

import graphc
from tests.cli.harness import graphc as command
from tests.data_sizes.programs import PROGRAMS, program_of, spec_of

BACKENDS = ["interpreter", "numpy", "onnxruntime", pytest.param("native", marks=pytest.mark.slow)]
_EACH = "graphs: {f: {inputs: [v], outputs: {y: 'x[x > v]'}}}"


@pytest.mark.parametrize(
    ("text", "y", "code", "words"),
    [
        ("{}", "x[x > 0] + x[x > 1]", "G0301", "only the same mask"),
        ("{}", "x[x > 0] + x", "G0301", "count(x > 0)"),
        ("{}", "x[:k] + x[:k + 1]", "G0301", "bound(k + 1)"),
        ("{}", "x[x[1:] > 0]", "G0316", "does not fit f64[n]"),
        ("{}", "x[x[0] > 0]", "G0316", "a mask needs an axis"),
        ("{}", "x[::k]", "G0309", "step"),
        ("{}", "x[:x[0]]", "G0310", "an integer"),
        ("{}", "zeros([k])", "G0309", "as_size"),
        ("{}", "as_size(x)", "G0310", "an integer scalar"),
        ("{}", "arange(cast(x, i64))", "G0310", "scalar"),
        ("{}", "split(x, len(x[x > 0]))", "G0308", "count(x > 0)"),
        ("{}", "x[:1] if k > 0 else x[:2]", "G0410", ""),
        (_EACH, "vmap(f, x)", "G1906", "vmap"),
        ("target: {replicas: 2}", "x[x > 0]", "G1903", "an output of replicas"),
        ("target: {replicas: 2}", "sum(all_reduce(x[x > 0]))", "G1903", "all_reduce"),
        (
            "nodes: {r: {loop: {times: 2, carry: {v: [1]}, next: {v: 'concat([v, v])'}}}}",
            "r.v",
            "G0402",
            "as_size",
        ),
        (
            "nodes: {r: {loop: {times: 2, carry: {v: 'x[:0]'}, next: {v: 'concat([v, x])'}}}}",
            "r.v",
            "G0402",
            "as_size",
        ),
        (
            "nodes: {r: {loop: {times: 2, carry: {v: x}, next: {v: 'v[v > 0]'}, stack: {s: v}}}}",
            "r.s",
            "G1906",
            "the stack `s`",
        ),
    ],
)
def test_refused(text, y, code, words):
    with pytest.raises(graphc.SpecError) as caught:
        program_of(text, y=y)
    [found] = caught.value.diagnostics
    assert (found.code, words in str(found)) == (code, True), str(found)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("text", "y", "bad", "words"),
    [
        ("{}", "max(x[x > k])", 9, "count(x > k) > 0, as `max` needs"),
        ("{}", "reshape(x[x > k], shape(x[x < 3]))", 2, "as `reshape` needs"),
        ("{}", "x[x > k][1]", 2, "index 1 is out of range"),
        ("{}", "ones([as_size(k)])", -1, "as_size(k) >= 0"),
        ("{}", "arange(0, 5, k + 1)", -1, "step"),
        ("{}", "arange(0, sqrt(cast(k + 1, f64)))", -2, "NaN"),
        ("assert: ['len(x[x > k]) > 1']", "x", 2, "len(x[x > k]) > 1"),
        ("{}", "sum(cumsum(arange(k)))", 2**61, ""),
    ],
)
def test_a_run_checks_the_rest(text, y, bad, words, backend):
    y, text = (part.replace("> k", "> cast(k, f64)") for part in (y, text))
    session = program_of(text, y=y).session(backend)
    x = np.array([-1.0, 2, 3])
    with pytest.raises(graphc.RunError) as caught:
        session.run({"x": x, "k": bad})
    assert words.replace("> k", "> cast(k, f64)") in str(caught.value)
    assert session.run({"x": x, "k": 0})["y"].size or "as_size" in y


def test_a_size_is_watched_though_nothing_reads_it():
    seen = []
    program = program_of("nodes: {count: 'len(x[x > 0])'}", y="x")
    program.debug(["count"], on_value=seen.append).run({"x": [1, -1, 2], "k": 0})
    assert [x.value for x in seen] == [2]


def test_a_static_mask_gives_a_number():
    program = program_of("constants: {c: [1, 0, 2]}", y="c[c > 0]", z="x[x > 0]")
    assert [program.outputs[label].shape for label in "yz"] == [(2,), ("count(x > 0)",)]


def test_what_nothing_reads_is_not_found():
    assert "find" not in str(program_of("nodes: {unused: 'x[x > 0]'}", y="x").ir)


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_tools_take_them(name, tmp_path):
    path = tmp_path / "spec.yaml"
    path.write_text(yaml.safe_dump(spec_of(PROGRAMS[name][0], y="y", slope="grad(sum(y), x)")))
    assert command("inspect", path).status == 0
    assert command("draw", path, "-o", tmp_path / "it.dot").status == 0
    assert command("export", path, "-o", tmp_path / "it.onnx").status == 0
    watched = command("run", path, "-i", "x=[1, -2, 3]", "-i", "k=2", "--watch", "y")
    assert watched.status == 0
    for_ipu = command("check", path, "--target", "ipu", "--set", "n=3")
    assert ("G1210" in for_ipu.stdout) == ("stops early" not in name)
