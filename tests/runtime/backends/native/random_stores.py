"""Random programs of what fusion and vectors act on, held to the interpreter:
`python -m tests.runtime.backends.native.random_stores FIRST LAST`.

Every value is a small whole number, so that any order of summing is exact.
"""

import random
import sys

import numpy as np

import graphc
from tests.runtime.backends.native.support import EAGER, native_session

DTYPES = ["f32", "f32", "f32", "i32", "f64", "i64", "i16", "i8", "f16", "bf16"]
STEPS = [
    "X + Y",
    "X - Y * 2",
    "maximum(X, -Y)",
    "where(X > Y, Y, X + 1)",
    "X - max(Y, A, true)",
    "X + cast(sum(Y, A, true) % 5, T)",
    "X + cast(sum(Y > 0, [0, 2], true) % 3, T) - min(X, [1, 2], true)",
    "cast(cumsum(cast(X, i32), A) % 7, T)",
    "X + cast(argmax(Y, A, true) % 4, T)",
    "roll(X, S, A) + Y",
    "roll(X, [S, 1], [1, 2]) - roll(Y, -1, A)",
    "flip(X, A) + Y",
    "pad(X[:, 1:, :-1], [[0, 0], [0, 1], [1, 0]], 2) + Y",
    "concat([X[:, :, 1:], -Y[:, :, :1]], 2)",
    "reshape(transpose(X, [0, 2, 1]), [a, b, c]) + Y",
    "reshape(reshape(X, [a * b, c]) - max(reshape(Y, [a * b, c]), 1, true), [a, b, c])",
    "take_along_axis(X, cast(abs(Y), i32) % c, 2)",
    "X[:, cast(Y[0, :, 0], i64) % b]",
    "X.at[:, :, cast(Y[0, 0], i32) % c].add(cast(Y > 1, T))",
    "X.at[0].set(Y[-1])",
    "X.at[:, 1:].set(Y[:, :-1] + X[:, 1:])",
    "X * cast(arange(c) % 3 - 1, T) + Y",
    "X + Y[:, :1] * cast(arange(c) % 2, T)",
    "repeat(X, 2, 2)[:, :, 1 : c + 1] + stack([X, Y], 3)[:, :, :, 1]",
]


def spec_of(chance):
    dtypes, nodes = {"x": chance.choice(DTYPES), "y": chance.choice(DTYPES)}, {}
    inputs = {name: f"{dtype}[a, b, c]" for name, dtype in dtypes.items()}
    is_loop = chance.random() < 0.4
    for number in range(chance.randint(3, 9)):
        x, y = chance.choice([*dtypes][-3:]), chance.choice([*dtypes])
        dtype = dtypes[x] if chance.random() < 0.8 else chance.choice(DTYPES)
        words = {"X": f"cast({x}, T)", "Y": f"cast({y}, T)", "T": dtype}
        words |= {"A": chance.randrange(3), "S": chance.randint(-3, 3)}
        text = chance.choice(STEPS)
        for word, meaning in words.items():
            text = text.replace(word, str(meaning))
        is_bounded = number % 2 or chance.random() < 0.3
        nodes[f"v{number}"] = f"clip({text}, -6, 6)" if is_bounded else text
        dtypes[f"v{number}"] = dtype
    kept = [[*nodes][-1], *chance.sample([*nodes], 2)]
    spec = {"graphc": 1, "sizes": {name: {"min": 2} for name in "abc"}}
    if not is_loop:
        outputs = {f"y{number}": name for number, name in enumerate(kept)}
        return spec | {"inputs": inputs, "nodes": nodes, "outputs": outputs}
    following = {x: f"cast(clip({kept.pop(0)}, -6, 6), {dtypes[x]})" for x in inputs}
    loop = {"times": 3, "carry": {x: f"{x}0" for x in inputs}, "nodes": nodes, "next": following}
    loop |= {"stack": {"rows": f"max({kept.pop()}, 1)"}}
    inputs = {f"{name}0": kind for name, kind in inputs.items()}
    return spec | {"inputs": inputs, "nodes": {"run": {"loop": loop}}, "outputs": ["run"]}


def check_seed(seed):
    chance = random.Random(seed)
    spec = spec_of(chance)
    sizes = {name: chance.choice([2, 3, 8, 17, 32, 45]) for name in "ab"}
    sizes["c"] = chance.choice([2, 3, 16, 19, 64, 201])
    pinned, numbers = graphc.compile(spec, sizes), np.random.default_rng(seed)
    feeds = {
        x.id: numbers.integers(-4, 5, x.info.shape).astype(x.info.dtype.numpy)
        for x in pinned.ir.main.inputs
    }
    block = {"graphc_runtime.thresholds.FUSED_BLOCK_BYTES": chance.choice([48, 1000, 8000])}
    thresholds = chance.choice([{}, block, EAGER | block, EAGER | block])
    program = graphc.compile(spec) if chance.random() < 0.2 else pinned
    found = native_session(program, thresholds, chance.choice([1, 2, 3])).run(feeds)
    for label, wanted in pinned.run(feeds, "interpreter").items():
        np.testing.assert_array_equal(found[label].astype("f8"), wanted.astype("f8"), str(seed))


if __name__ == "__main__":
    for each in range(*map(int, sys.argv[1:])):
        check_seed(each)
