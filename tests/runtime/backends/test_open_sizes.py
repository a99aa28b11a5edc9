"""The simulator and the interpreter build once, and at each size do what numpy or the pinned build
does."""

import itertools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphc
from graphc_runtime.backends.numpy import generator
from graphc_runtime.backends.registry import find_backend
from tests.runtime.backends.configurations import CONFIGURATIONS
from tests.runtime.programs import BACKENDS
from tests.schema.ops.checking import assert_matches, expected_of, outputs_of
from tests.schema.ops.sample import NUMPY, dtype_name
from tests.schema.ops.samples import SAMPLES

IN_PYTHON = [each for each in CONFIGURATIONS if each.backend in BACKENDS]
EACH_WAY = pytest.mark.parametrize("way", IN_PYTHON, ids=lambda way: way.name)


def spec_of(inputs, outputs, **sections):
    sizes = {"n": {"min": 0}}
    return {"graphc": 1, "sizes": sizes, "inputs": inputs, "outputs": outputs} | sections


def opened(sample):
    """The sample with a size for each length above 1, from 0 on if the op allows that."""
    text, arrays = sample.source()
    lengths = {length for x in arrays.values() for length in x.shape if length > 1}
    inputs = {
        name: f"{dtype_name(x)}[{', '.join(f'n{n}' if n > 1 else str(n) for n in x.shape)}]"
        for name, x in arrays.items()
    }
    for factor in (0, 1) if lengths else ():
        sizes = {f"n{length}": {"min": length * factor} for length in lengths}
        try:
            return graphc.compile(spec_of(inputs, outputs_of(sample, text), sizes=sizes))
        except graphc.SpecError:
            continue
    return None


@pytest.mark.slow
def test_the_samples_of_the_ops_with_open_shapes():
    samples = [*itertools.chain(*SAMPLES.values())][::5]
    programs = [(sample, program) for sample in samples if (program := opened(sample))]
    assert len(programs) > len(samples) // 2
    for (sample, program), backend in itertools.product(programs, BACKENDS):
        found = program.session(backend).run(sample.source()[1])
        for label, expected in expected_of(sample).items():
            assert_matches(found[label], expected, sample, backend)


def test_python_is_written_once(monkeypatch):
    session = graphc.compile(spec_of({"x": "i64[n]"}, {"y": "x[::-1] + arange(n)"})).session()
    monkeypatch.delattr(generator, "_Generator")
    for n in (3, 0, 1, 8):
        assert session.run({"x": np.arange(n)})["y"].tolist() == [n - 1] * n


SLICES = [
    ":2", "2:", "-2:", ":-2", "1:-1", "1::3", "::-1", "::-2", "2::-1", ":1:-1", "-2::-3", "5:1:-2",
    "-9::-1", ":-4:-1", "n // 2:", "n - 3::-1", "n:0:-1", "3 - n:n - 1",
]  # fmt: skip


@EACH_WAY
def test_slices_are_read_and_written_at_every_length(way):
    forms = ("x[{}]", "x[{}, k]", "x.at[{}].add(5)", "x.at[{}, k].set(7)", "x.at[{}, k].add(9)")
    texts = [form.format(cut) for cut in SLICES for form in forms]
    outputs = {f"y{number}": text for number, text in enumerate(texts)}
    session = way.load(spec_of({"x": "i64[n, 2]", "k": "i64[1]"}, outputs))
    for n in range(8):
        x, expected = np.arange(2 * n).reshape(n, 2), []
        for text in SLICES:
            cut, changed = eval(f"np.s_[{text}]", {"np": np, "n": n}), np.stack([x, x, x])
            changed[0][cut] += 5
            changed[1][cut, [1]] = 7
            changed[2][cut, [1]] += 9
            expected += [x[cut], x[cut, [1]], *changed]
        found = session.run({"x": x, "k": [1]})
        for (label, text), wanted in zip(outputs.items(), expected, strict=True):
            np.testing.assert_array_equal(found[label], wanted, f"{text} at {n}", strict=True)


@EACH_WAY
@pytest.mark.parametrize(
    "failing",
    [
        "x[k]",
        "x[-k]",
        "x[cast(k, u64)]",
        "x[stack([k, k])]",
        "x[:, None][k, :0]",
        "ones([4, n])[k]",
        "ones([4, 2])[full([n], k)]",
        "x.at[k].set(1)",
        "x.at[x + k].add(1)",
        "one_hot(k, n)",
        "dynamic_slice(x, k, n // 2)",
        "dynamic_slice(x, 3 - k, n // 2)",
        "dynamic_update(x, x[1:], k)",
        "x // (k - 5)",
        "x ** -k",
        "k // (k + n - 6)",
        "cross_entropy(ones([1, n + 1]), stack([k]))",
    ],
)
def test_a_failure_has_the_numbers_of_its_run(failing, way):
    def outcome(session, n):
        try:
            return session.run({"x": np.arange(n), "k": 5})["y"].tolist()
        except graphc.RunError as error:
            return str(error)

    spec = spec_of({"x": "i64[n]", "k": "i64"}, {"y": failing})
    session, lengths = way.load(spec), (3, 0, 1, 4, 12)
    expected = [outcome(graphc.compile(spec, {"n": n}).session("interpreter"), n) for n in lengths]
    assert [outcome(session, n) for n in lengths] == expected
    assert any(isinstance(each, str) for each in expected)


@EACH_WAY
def test_a_branch_that_is_not_taken_may_have_impossible_shapes(way):
    outputs = {
        "negative": "sum(ones([n - 4, 2]) @ ones([2])) + x[4] if n > 4 else 0.0",
        "vast": "sum(ones([(9 - n) * (9 - n)])) * cast(n, f32) if n < 9 else 1.0",
        "narrow": "cast(x[0], u8) + n if n > 0 and n < 200 else cast(7, u8)",
    }
    session = way.load(spec_of({"x": "f32[n]"}, outputs))
    for n, expected in (0, [0, 0, 7]), (6, [5, 54, 7]), (1 << 20, [(2 << 20) - 7, 1, 7]):
        found = session.run({"x": np.ones(n, np.float32)})
        assert [found[label].item() for label in outputs] == expected


@EACH_WAY
@pytest.mark.parametrize("dtype", ["i8", "u8", "i32", "u64", "f16", "bf16", "f32", "f64"])
def test_a_size_is_a_number_of_any_dtype(dtype, way):
    inputs = {"x": f"{dtype}[n]", "k": dtype}
    outputs = {"array": "x * n", "scalar": "k * n + n", "flag": "n > 3"}
    session = way.load(spec_of(inputs, outputs, sizes={"n": {"max": 100}}))
    for n in 1, 4, 100:
        x, size = np.full(n, 3, NUMPY[dtype]), np.array([n], NUMPY[dtype])
        found = session.run({"x": x, "k": x[0]})
        expected = {"array": x * size, "scalar": (x[:1] * size + size)[0], "flag": np.bool_(n > 3)}
        for label, array in expected.items():
            np.testing.assert_array_equal(found[label], array, label, strict=True)


@pytest.mark.parametrize("backend", BACKENDS)
def test_kernels_choose_their_way_by_the_shapes_of_the_run(backend):
    inputs = {"x": "f32[n, 2]", "a": "f32[n, n]", "b": "f32[n, n]"}
    summing = graphc.compile(spec_of({"x": inputs.pop("x")}, {"y": "sum(x, axis=0)"}))
    total = summing.session(backend).run({"x": np.full((1 << 20, 2), 0.1, np.float32)})["y"]
    np.testing.assert_allclose(total, 0.1 * (1 << 20), 1e-6)
    product = graphc.compile(spec_of(inputs, {"y": "a @ b"})).session(backend)
    assert np.isnan(product.run({"a": [[0.0]], "b": [[np.nan]]})["y"]).all()


@EACH_WAY
@pytest.mark.parametrize("name", ["len", "range", "copy", "min", "größe", "x_shape", "_main", "_t"])
def test_a_size_may_have_any_name(name, way):
    loop = {"times": f"minimum({name}, 3)", "carry": {"c": "x"}, "next": {"c": f"c[::-1] + {name}"}}
    spec = spec_of(
        {"x": f"i64[{name}]"}, {"y": "run.c"}, sizes=[name], nodes={"run": {"loop": loop}}
    )
    assert way.load(spec).run({"x": [1, 2]})["y"].tolist() == [5, 6]


def test_a_scan_of_scalars_may_be_short_or_long(monkeypatch):
    monkeypatch.setattr(generator, "_LONGEST_UNPACKED_SCAN", 3)
    loop = {"scan": {"v": "x"}, "carry": {"c": 0}, "next": {"c": "c * 10 + v"}, "reverse": True}
    spec = spec_of({"x": "i64[n]"}, {"y": "run.c"}, nodes={"run": {"loop": loop}})
    session = graphc.compile(spec).session()
    found = [session.run({"x": np.arange(1, n + 1)})["y"] for n in (0, 3, 5)]
    assert found == [0, 321, 54321]


@pytest.mark.parametrize(
    ("step", "buffers"),
    [
        ("c.at[i].set(2)", 1),
        ("c.at[i].add(c[i + 1]).at[1:].set(3)", 1),
        ("tanh(c * n + x)", 1),
        ("cumsum(cumsum(cumsum(cumsum(cumsum(c)))))", 3),
    ],
)
def test_buffers_are_reused_and_freed(step, buffers):
    loop = {"times": 4, "index": "i", "carry": {"c": "x"}, "next": {"c": step}}
    spec = spec_of({"x": "f64[n]"}, {"y": "run.c"}, nodes={"run": {"loop": loop}})
    session, x = graphc.compile(spec | {"sizes": {"n": {"min": 5}}}).session(), np.ones(1 << 16)
    tracemalloc.start()
    try:
        session.run({"x": x})
        assert buffers <= tracemalloc.get_traced_memory()[1] / x.nbytes < buffers + 0.5
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("backend", BACKENDS)
def test_threads_share_a_build_at_different_sizes(backend):
    ir = graphc.compile(spec_of({"x": "i64[n]"}, {"y": "sum(x[cast(x, u64)] * n)"})).ir
    executable, lengths = find_backend(backend, {})(ir), [*range(30)] * 4
    with ThreadPoolExecutor(4) as threads:
        found = threads.map(lambda n: executable.run([np.arange(n)])[0], lengths)
        assert [*found] == [n * n * (n - 1) // 2 for n in lengths]
