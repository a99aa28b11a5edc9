"""Shapes that depend on data: a run gives what ONNX Runtime gives, or stops."""

import itertools

import numpy as np
import pytest

import graphc
from tests.onnx_import.models import assert_matches_runtime, node_model, parsed

CONSTANTS = """<float nought = {0}, int64 zero = {0}, int64 one = {1}, int64 three = {3},
    int64[1] zeros = {0}, int64[1] ones = {1}, int64[1] twos = {2}, int64[1] rest = {-1}>"""
POSITIVE = "is_kept = Greater(x, nought)  kept = Compress(x, is_kept)"
FUNCTION = '<domain: "local", opset_import: ["" : 21]>'
VECTORS = [np.float32(x) for x in ([3, -1, 2, 5, -4, 2], [-1, -2], [4], [1, -3, 2, 2.5])]
GRID = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def model_of(nodes, outputs="y", functions=""):
    return parsed(f"g (float[n] x, int64 k) => ({outputs}) {CONSTANTS} {{ {nodes} }} {functions}")


def feeds_of(counts=(0, 1, 4)):
    return [{"x": x, "k": np.array(k)} for x in VECTORS for k in counts]


def assert_stops(model, **feeds):
    program = graphc.compile(graphc.from_onnx(model))
    with pytest.raises(graphc.RunError):
        program.run(feeds)


def repeated(*shape):
    return np.random.default_rng(shape).integers(-1, 2, size=shape).astype(np.float32)


@pytest.mark.parametrize("dims", [["n"], ["n", 2, "m"]])
def test_nonzero(dims):
    feeds = [{"x": repeated(*(n, 2, 3)[: len(dims)]) * on} for n in (1, 5) for on in (0, 1)]
    assert_matches_runtime(node_model("NonZero", {"x": ("f", dims)}), *feeds)


@pytest.mark.parametrize("how", [{}, {"axis": 0}, {"axis": -1}])
def test_compress_with_a_condition_of_any_length(how):
    model = node_model("Compress", {"x": ("f", ["n", 3]), "c": ("?", ["m"])}, **how)
    assert_matches_runtime(model, *({"x": GRID[0].T, "c": repeated(m) != 0} for m in (1, 3, 20)))


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize("how", [{}, {"axis": 0}, {"axis": -1}])
def test_unique(how, is_sorted):
    model = node_model("Unique", {"x": ("f", ["n", 1, "m"])}, outputs=4, sorted=is_sorted, **how)
    assert_matches_runtime(
        model, *({"x": repeated(n, 1, m)} for n, m in ((14, 2), (2, 14), (1, 1)))
    )


@pytest.mark.parametrize("is_centred", [0, 1])
def test_non_max_suppression(is_centred):
    inputs = {"boxes": ("f", ["b", "n", 4]), "scores": ("f", ["b", "c", "n"]), "most": ("q", [1])}
    inputs |= {"overlap": ("f", [1]), "least": ("f", [1])}
    random = np.random.default_rng(0)
    # On a coarse grid, scores tie and boxes have no area.
    feeds = [
        {
            "boxes": random.integers(5, size=(b, n, 4)).astype("f"),
            "scores": random.integers(8, size=(b, c, n)).astype("f"),
            "most": np.array([most]),
            "overlap": np.float32([overlap]),
            "least": np.float32([least]),
        }
        for (b, c, n), most in itertools.product([(1, 1, 1), (2, 3, 20)], [0, 3, 2**63 - 1])
        for overlap, least in [(0, -1), (0.25, 3), (1, 6), (0.5, 9)]
    ]
    model = node_model("NonMaxSuppression", inputs, center_point_box=is_centred)
    assert_matches_runtime(model, *feeds)


def with_integers(op, values, x=GRID, **how):
    """A node of `x` and of one list of integers, with a feed for each of its `values`."""
    inputs = {"x": ("f", ["n", *x.shape[1:]]), "k": ("q", [len(values[0])])}
    return node_model(op, inputs, **how), *({"x": x, "k": np.array(k)} for k in values)


WIDTHS = [[0, 1, 2, 1, 0, 3], [1, -1, 0, 0, 1, -2], [0] * 6]
OF_THE_RUN = {
    "Reshape": with_integers("Reshape", [[4, 3, 2], [0, -1, 2], [-1, 0, 0], [1, 1, -1]]),
    "Reshape to nothing": with_integers("Reshape", [[0, 7], [3, 0]], GRID[:, :0], allowzero=1),
    "Expand": with_integers("Expand", [[2, 1, 5, 4], [1, 2, 1, 1], [3, 2, 0, 4]], GRID[:, :1]),
    "Tile": with_integers("Tile", [[1, 2, 3], [2, 0, 1]]),
    "TopK": with_integers("TopK", [[1], [4], [0]], outputs=2),
    "Split": with_integers("Split", [[1, 3], [4, 0]], axis=2, outputs=2),
    "Pad": with_integers("Pad", WIDTHS),
    **{mode: with_integers("Pad", WIDTHS, mode=mode) for mode in ("edge", "wrap", "reflect")},
}


@pytest.mark.parametrize("name", OF_THE_RUN)
def test_an_input_decides_a_shape(name):
    assert_matches_runtime(*OF_THE_RUN[name])


@pytest.mark.parametrize("step", [1, 2, -1, -3, None])
def test_slice_with_bounds_of_the_run(step):
    inputs = {"x": ("f", ["n"]), "start": ("q", [1]), "end": ("q", [1]), "axis": None}
    constants = {"axis": [0]} | ({"step": [step]} if step else {})
    model = node_model(
        "Slice", inputs | {"step": None if step else ("q", [1])}, constants=constants
    )
    ends = [-(2**63), -7, -2, 0, 1, 5, 2**40]
    steps = [{}] if step else [{"step": np.array([own])} for own in (2, -1)]
    feeds = (
        {"x": VECTORS[0], "start": np.array([start]), "end": np.array([end])} | own
        for start, end, own in itertools.product(ends, ends, steps)
    )
    assert_matches_runtime(model, *feeds)


@pytest.mark.parametrize("dtype", ["i", "q", "f"])
def test_range_with_bounds_of_the_run(dtype):
    model = node_model("Range", dict.fromkeys("abc", (dtype, [])))
    bounds = [(0, 5, 1), (7, -2, -3), (3, 1, 2), (1, 6, 2)]
    feeds = ({name: np.array(x, dtype) for name, x in zip("abc", b, strict=True)} for b in bounds)
    assert_matches_runtime(model, *feeds)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_with_scales_or_sizes_of_the_run(mode):
    x = {"x": ("f", [1, 2, "h", "w"]), "roi": None}
    for inputs, values in (
        ({"k": ("f", [4])}, np.float32([[1, 1, 2, 0.5], [1, 1, 1.5, 1]])),
        ({"scales": None, "k": ("q", [4])}, np.array([[1, 2, 6, 2], [1, 2, 3, 16]])),
    ):
        model = node_model("Resize", x | inputs, mode=mode)
        assert_matches_runtime(model, *({"x": GRID[None], "k": k} for k in values))


def looping(body, start="x", times="k", outputs="y"):
    return f"""go = Less(zero, one)  {outputs} = Loop({times}, go, {start}) <body = b
        (int64 i, bool c, float[?] v) => {body}>"""


def choosing(then, otherwise, condition="c = Greater(k, zero)", output="y"):
    return f"""{condition}  {output} = If(c) <then_branch = t () => (a) {{ {then} }},
        else_branch = e () => (b) {{ {otherwise} }}>"""


SMALL = "s = ReduceL1<keepdims=0>(w)  t = Cast<to=7>(s)  on = Less(t, three)  more = Not(on)"
HALVED = f"(more, w, row) {{ two = Constant<value_float=2.0>()  w = Div(v, two)  {SMALL}"
ANY_KEPT = f"{POSITIVE}  count = Size(kept)  c = Greater(count, zero)"
IS_LONG = "n = Size(x)  c = Greater(n, three)"
GRAPHS = {
    "two selections of one length": f"""{POSITIVE}
        negated = Neg(x)  same = Less(negated, nought)  other = Compress(negated, same)
        y = Mul(kept, other)""",
    "an update by a mask": f"""{POSITIVE}  at = NonZero(is_kept)  places = Transpose(at)
        roots = Sqrt(kept)  y = ScatterND(x, places, roots)""",
    "arithmetic on a found length": f"""{POSITIVE}  count = Shape(kept)  half = Div(count, twos)
        front = Slice(kept, zeros, half)  y = Tile(front, count)""",
    "a found length through floats": f"""{POSITIVE}  count = Shape(kept)  real = Cast<to=1>(count)
        root = Sqrt(real)  whole = Cast<to=7>(root)  y = ConstantOfShape(whole)""",
    "the greatest of perhaps none": f"{POSITIVE}  y = ReduceMax(kept)",
    "a standard function": f"{POSITIVE}  y = Mish(kept)",
    "a carry that grows": looping("(c, w) { u = Neg(v)  w = Concat<axis=0>(u, x) }"),
    "a carry that shrinks": looping("(c, w) { w = Slice(v, zeros, rest) }"),
    "a carry that is filtered": looping(
        "(c, w) { u = Sin(v)  m = Greater(u, nought)  w = Compress(v, m) }"
    ),
    "a carry that starts empty": "none = Slice(x, zeros, zeros) "
    + looping("(c, w) { w = Concat<axis=0>(v, x) }", "none"),
    "branches of fixed lengths": choosing("a = Identity(x)", "b = Concat<axis=0>(x, x)"),
    "branches that select": choosing(f"{POSITIVE}  a = Neg(kept)", "b = Unique(x)"),
    "a branch on a found length": choosing("a, at = TopK(kept, ones)", "b = Neg(x)", ANY_KEPT),
    "a branch on sizes that selects": choosing(f"{POSITIVE}  a = Neg(kept)", "b = Neg(x)", IS_LONG),
    "a found length as a number, in a branch on sizes": choosing(
        f"{POSITIVE}  m = Size(kept)  r = Range(zero, n, one)  a = Mul(r, m)",
        "b = Range(zero, three, one)",
        IS_LONG,
        "z",
    )
    + " y = Shape(z)",
    "a length out of a branch": choosing(f"{POSITIVE}  a = Shape(kept)", "b = Shape(x)", IS_LONG),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_graph(name):
    assert_matches_runtime(model_of(GRAPHS[name]), *feeds_of())


@pytest.mark.parametrize("times", ["k", "three", '""', "n"])
@pytest.mark.parametrize("row", ["Neg(w)", "Compress(w, is_kept)", "Compress(x, m)"])
def test_scan_outputs_have_a_row_for_each_trip(times, row):
    body = f"{HALVED}  m = Greater(v, nought)  row = {row} }}"
    nodes = f"n = Size(x)  is_kept = Greater(x, nought)  {looping(body, 'x', times, 'y, rows')}"
    assert_matches_runtime(model_of(nodes, "y, rows"), *feeds_of([1, 2, 9]))


@pytest.mark.parametrize("condition", ["go", '""'])
def test_trips_of_the_run_may_be_none(condition):
    model = model_of(f"""go = Less(zero, one)
        y = Loop(k, {condition}) <body = b (int64 i, bool c) => (bool c, int64 row) {{
            row = Mul(i, k) }}>""")
    assert_matches_runtime(model, *feeds_of([-2, 0, 3]))


@pytest.mark.parametrize("direction", [0, 1])
def test_scan_whose_rows_have_a_found_length(direction):
    model = model_of(f"""y = Scan(x) <num_scan_inputs = 1, scan_input_directions = [{direction}],
        body = b (float v) => (row) {{ {POSITIVE}  row = Mul(kept, v) }}>""")
    assert_matches_runtime(model, *feeds_of([0]))


def test_functions_take_and_give_found_lengths():
    model = model_of(
        "a = local.Keep(x)  b = Neg(x)  y = local.Keep(b)  z = local.Twice(a)  s = local.Sum(x)",
        "y, z, s",
        f"""{FUNCTION} Keep (x) => (kept) {{ nought = Constant<value_float=0.0>()  {POSITIVE} }}
        {FUNCTION} Twice (x) => (y) {{ n = Shape(x)  u = ConstantOfShape(n)  y = Sub(u, x) }}
        {FUNCTION} Sum (x) => (y) {{ u = Unique(x)  y = ReduceSum(u) }}""",
    )
    assert_matches_runtime(model, *feeds_of([0]))


def test_the_known_part_of_a_shape_stays_a_formula():
    model = model_of("""n = Shape(x)  m = Unsqueeze(k, zeros)  both = Concat<axis=0>(m, n, twos)
        narrow = Cast<to=6>(both)  shape = Cast<to=7>(narrow)  y = ConstantOfShape(shape)""")
    assert_matches_runtime(model, *feeds_of())
    assert graphc.from_onnx(model).outputs == [{"y": "zeros([length, n, 2])"}]


def test_a_length_that_happens_to_be_one_does_not_broadcast_in_silence():
    assert_stops(model_of(f"{POSITIVE}  y = Add(kept, x)"), x=np.float32([1, -1]), k=0)


def test_shapes_with_as_many_elements_are_not_taken_for_one():
    model = model_of(f"""{POSITIVE}  others = Not(is_kept)  left = Compress(x, others)
        a = Einsum<equation="i,j->ij">(kept, left)  b = Transpose(a)  y = Add(a, b)""")
    assert_matches_runtime(model, {"x": np.float32([1, -2, 3, -5]), "k": np.array(0)})
    assert_stops(model, x=np.float32([1, -2, 3]), k=0)


@pytest.mark.parametrize(
    ("op", "values"),
    [
        ("Reshape", [5, -1, 1]),
        ("Reshape", [-2, 3, -4]),
        ("Expand", [2, 3, 5]),
        ("Tile", [1, -1, 1]),
    ],
)
def test_a_shape_that_does_not_fit_stops_the_run(op, values):
    model, feeds = with_integers(op, [values])
    assert_stops(model, **feeds)


def test_rows_of_different_lengths_stop_the_run():
    body = "(c, v, row) { row = Range(zero, i, one) }"
    assert_stops(model_of(looping(body, outputs="last, y")), x=VECTORS[0], k=3)


@pytest.mark.parametrize(
    "nodes",
    [
        f"{POSITIVE}  y = Squeeze(kept)",
        f"{POSITIVE}  shape = Cast<to=7>(kept)  y = ConstantOfShape(shape)",
        choosing("a = ReduceSum<keepdims=0>(x)", "b = Neg(x)", ANY_KEPT),
    ],
)
def test_a_rank_that_depends_on_data_is_refused(nodes):
    with pytest.raises(graphc.SpecError, match=r"G1002.*depends on the input `x`"):
        graphc.from_onnx(model_of(nodes))


def test_an_exported_hessian_of_a_selection_imports_again():
    spec = {"graphc": 1, "sizes": {"n": {"min": 0}}, "inputs": {"x": "f32[n]"}}
    model = graphc.compile(spec | {"outputs": {"y": "hessian(sum(x[x > 0] ** 3), x)"}}).to_onnx()
    found = graphc.compile(graphc.from_onnx(model)).run({"x": [1, -2, 3]})["y"]
    np.testing.assert_allclose(found, np.diag([6, 0, 18]))
