"""What a run accepts, converts and refuses."""

import functools

import numpy as np
import pytest
from ml_dtypes import bfloat16

import graphc
from tests.runtime.programs import identity, refusal, values_of

PAIR = """\
graphc: 1
params: {batch: 2}
inputs:
  pixels: f32[batch, 3]
  net.bias: f32[3]
outputs:
  y: pixels + net.bias
"""
GOOD = {"pixels": np.ones((2, 3), np.float32), "net.bias": np.float32([1, 2, 3])}


@pytest.fixture(scope="module")
def session():
    return graphc.loads(PAIR).session()


def test_a_record_is_fed_by_dotted_names(session):
    assert values_of(session.run(GOOD)) == {"y": [[2, 3, 4]] * 2}


def test_missing_inputs_are_listed_with_their_types(session):
    diagnostic = refusal(graphc.InputError, session.run)
    assert diagnostic.code == "G0701"
    assert "`net.bias: f32[3]` and `pixels: f32[2, 3]`" in diagnostic.message


def test_an_unknown_input_gets_a_suggestion(session):
    diagnostic = refusal(graphc.InputError, session.run, GOOD | {"pixles": 1})
    assert (diagnostic.code, diagnostic.help) == ("G0702", "did you mean `pixels`?")


def test_every_mistake_is_reported_at_once(session):
    with pytest.raises(graphc.InputError) as caught:
        session.run({3: 1, "pixels": np.ones(3)})
    assert {found.code for found in caught.value.diagnostics} == {"G0701", "G0702", "G0703"}


@pytest.mark.parametrize("inputs", [[1, 2], np.ones(2), "pixels"])
def test_inputs_are_a_mapping(inputs):
    assert "not a mapping" in refusal(graphc.InputError, graphc.loads(PAIR).run, inputs).message


def test_another_shape_names_the_param_to_set(session, tmp_path):
    graphc.loads(PAIR).save(tmp_path / "pair.gcir")
    for runner in (session, graphc.load(tmp_path / "pair.gcir"), graphc.loads(PAIR, {"batch": 2})):
        diagnostic = refusal(graphc.InputError, runner.run, GOOD | {"pixels": np.ones((5, 3))})
        assert (diagnostic.code, diagnostic.line) == ("G0703", 4)
        assert "must be f32[2, 3], but has the shape [5, 3]" in diagnostic.message
        assert "--set batch=5" in diagnostic.help


@pytest.mark.parametrize("shape", [(5, 4), (2, 1), (3,), (), (2, 3, 1)])
def test_a_shape_that_no_param_gives_is_not_broadcast(session, shape):
    diagnostic = refusal(graphc.InputError, session.run, GOOD | {"pixels": np.ones(shape)})
    assert (diagnostic.code, diagnostic.help) == ("G0703", None)


@pytest.mark.parametrize(
    ("type", "given", "expected"),
    [
        ("f32[2]", np.float64([0.1, np.inf]), np.float32([0.1, np.inf])),
        ("f64[1]", np.float16([0.1]), np.float64([np.float16(0.1)])),
        ("bf16[1]", np.float32([1.5]), np.array([1.5], bfloat16)),
        ("f16[1]", np.array([1.5], bfloat16), np.float16([1.5])),
        ("u8[2]", np.int64([0, 255]), np.uint8([0, 255])),
        ("i64[1]", np.uint64([2**63 - 1]), np.int64([2**63 - 1])),
        ("f32[1]", np.int64([2**24]), np.float32([2**24])),
        ("f32[2]", np.array([1, 2], ">f4"), np.float32([1, 2])),
        ("i32[2, 2]", np.int32([[1, 2], [3, 4]]).T[::-1], np.int32([[2, 4], [1, 3]])),
        ("i32[2]", np.broadcast_to(np.int32(7), 2), np.int32([7, 7])),
        ("f32[2]", np.ma.masked_invalid(np.float32([1, 2])), np.float32([1, 2])),
        ("f32", np.float64(0.1), np.array(0.1, np.float32)),
        ("f32", np.int8(3), np.array(3, np.float32)),
        ("f64", 0.1, np.array(0.1)),
        ("f32[2]", (1, 2.5), np.float32([1, 2.5])),
        ("u64[2]", [2**64 - 1, 1], np.uint64([2**64 - 1, 1])),
        ("i8[2]", range(2), np.int8([0, 1])),
        ("bool[2]", [True, 0], np.array([True, False])),
        ("i32[0, 3]", [], np.zeros((0, 3), np.int32)),
        ("f32[2, 1]", [np.float32([1]), np.float64([2])], np.float32([[1], [2]])),
        ("f32[2]", [np.array(1.0), np.float16(2)], np.float32([1, 2])),
    ],
)
def test_safe_conversions(type, given, expected):
    np.testing.assert_array_equal(identity(type).run({"x": given})["x"], expected, strict=True)


def test_any_byte_but_zero_is_true():
    x = np.uint8([255, 0, 2]).view(bool)
    spec = {"inputs": {"x": "bool[3]"}, "variables": {"v": x}, "outputs": {"n": "sum(x) + sum(v)"}}
    assert graphc.compile({"graphc": 1, **spec}).run({"x": x}, "native")["n"] == 4


@pytest.mark.parametrize(
    ("type", "given", "code", "words"),
    [
        ("i32[1]", np.float32([1]), "G0704", "but has f32"),
        ("i32[1]", [1.5], "G0704", "but has floats"),
        ("u8[2]", np.int64([1, 256]), "G0704", "256"),
        ("u64[1]", np.int64([-1]), "G0704", "-1"),
        ("i64[1]", np.uint64([2**63]), "G0704", str(2**63)),
        ("i64", 2**63, "G0704", str(2**63)),
        pytest.param("f64", 10**5000, "G0704", "f64", id="huge"),
        ("f32[1]", np.int64([2**24 + 1]), "G0704", "does not fit f32 exactly"),
        ("f64[1]", np.int64([2**63 - 1]), "G0704", "does not fit f64 exactly"),
        ("f16[1]", np.float32([1e5]), "G0704", "100000"),
        ("f32", 1e39, "G0704", "1e+39"),
        ("bool[1]", np.int8([1]), "G0704", "but has i8"),
        ("bool", 2, "G0704", "2 does not fit bool"),
        ("f32[1]", np.array([True]), "G0704", "but has bool"),
        ("i32", True, "G0704", "but has bools"),
        ("f32[1]", np.complex64([1]), "G0704", "complex64"),
        ("f32", "1.5", "G0704", "but has str"),
        ("f32", None, "G0704", "NoneType"),
        ("f32", {"a": 1}, "G0704", "dict"),
        ("f32[2]", [1, "2"], "G0705", "holds a str"),
        ("f32[2]", [1, None], "G0705", "holds null"),
        ("f32[2, 2]", [[1, 2], [3]], "G0705", "rows differ in length"),
        ("f32[2, 2]", [np.ones((2, 2)), np.ones((2, 3))], "G0705", "rows differ in length"),
        ("f32[2]", np.ma.masked_equal(np.float32([1, 2]), 2), "G0705", "masked"),
        ("f32[1, 2]", [np.ma.masked_equal([1, 2], 2)], "G0705", "masked"),
        ("f32[1]", np.ma.array([(1, 2)], "i4, i4"), "G0704", "not a kind of number"),
        ("f32", functools.reduce(lambda inner, _: [inner], range(40), 1), "G0703", "shape"),
    ],
)
def test_unsafe_conversions(type, given, code, words):
    diagnostic = refusal(graphc.InputError, identity(type).run, {"x": given})
    assert diagnostic.code == code
    assert "input `x`" in diagnostic.message
    assert words in diagnostic.message


def test_a_default_serves_until_the_input_is_given():
    program = identity({"type": "f32[2]", "default": [1, 2]})
    runs = [program.run(inputs)["x"].tolist() for inputs in (None, {"x": [3, 4]}, {})]
    assert runs == [[1, 2], [3, 4], [1, 2]]
