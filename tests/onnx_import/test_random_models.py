"""A random model over named dimensions is refused at a size, or gives what ONNX Runtime gives."""

import itertools
import random
import re

import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as errors

import graphc
from tests.onnx_import.models import parsed, random_feeds, run_on_onnxruntime, sizes_taken

# `X` and `Y` are matrices, `A` is an axis, and `D` and `E` are integers that sizes may decide.
STEPS = """\
R = Add(X, Y); R = Concat<axis=#>(X, Y); R = MatMul(X, Y); R = Transpose(X)
R = Slice(X, D, E, A); R = Slice(X, D, end, A, k2); R = Slice(X, D, E, A, minus1)
T = Concat<axis=0>(D, minus1)  R = Reshape(X, T); T = Concat<axis=0>(minus1, D)  R = Reshape(X, T)
T = Concat<axis=0>(D, E)  R = Expand(X, T); T = Concat<axis=0>(D, k1)  R = Tile(X, T)
T = Concat<axis=0>(D, k0, k1, E)  R = Pad(X, T); R = Gather<axis=#>(X, D); R = ReduceMax(X, A)
T = Squeeze(X)  R = Flatten<axis=0>(T); R, T = TopK<axis=#>(X, D)
T = Squeeze(D)  U = Range(zero, T, one)  R = Gather<axis=#>(X, U)
T = Less(D, E)  R = If(T) <then_branch = t () => (U) { U = Slice(X, D, E, A) }, \
else_branch = e () => (V) { V = Neg(Y) }>"""
NUMBERS = """\
R = Add(D, E); R = Sub(D, E); R = Mul(D, k2); R = Div(D, k2); R = Mod(D, k3); R = Min(D, E)
T = Shape(X)  R = Gather(T, A)
T = Cast<to=1>(D)  U = Mul(T, half)  V = Ceil(U)  R = Cast<to=7>(V)"""
HEAD = """g (float[n, m] a, float[m, 2] b) => (y) <int64 zero = {0}, int64 one = {1},
    int64[1] k0 = {0}, int64[1] k1 = {1}, int64[1] k2 = {2}, int64[1] k3 = {3}, float half = {0.5},
    int64[1] minus1 = {-1}, int64[1] end = {9223372036854775807}>"""
SIZES = [{"n": n, "m": m} for n, m in itertools.product((1, 2, 3, 6), (1, 2, 4, 5))]


def random_model(seed):
    """It grows by the steps that ONNX Runtime can run for one choice of sizes."""
    chance, lines = random.Random(seed), ["n_ = Shape<end=1>(a)  m_ = Shape<start=1>(a)"]
    matrices, numbers = ["a", "b"], ["k0", "k1", "k2", "minus1", "n_", "m_"]

    def model_of(more, result):
        return parsed(f"{HEAD} {{ {'  '.join([*lines, *more])}  y = Identity({result}) }}")

    for number in range(10):
        steps, made = chance.choice([(STEPS, matrices), (STEPS, matrices), (NUMBERS, numbers)])
        words = {name: f"{name.lower()}{number}" for name in "RTUV"} | {
            "X": matrices[-1],
            "Y": chance.choice(matrices),
            "D": chance.choice(numbers[-4:]),
            "E": chance.choice(numbers),
            "A": chance.choice(["k0", "k1"]),
            "#": chance.choice("01"),
        }
        step = chance.choice(re.split(r"; |\n", steps))
        step = re.sub(r"\b[A-Z]\b|#", lambda found, words=words: words[found[0]], step)
        model = model_of([step], words["R"])
        try:
            [result] = run_on_onnxruntime(model, random_feeds(model, n=6, m=4))
        except (errors.Fail, errors.InvalidArgument, errors.RuntimeException):
            continue
        if 0 < result.size < 1000:
            lines.append(step)
            made.append(words["R"])
    return model_of([], matrices[-1])


@pytest.mark.parametrize("seed", range(16))
def test_no_size_gives_a_wrong_result(seed):
    model = random_model(seed)
    assert sizes_taken(model, graphc.compile(graphc.from_onnx(model)).run, SIZES)
