"""Seeded random programs with sizes, and the two things that must hold of them.

A program grows by random nodes. One that the check accepts stays, and one that it refuses is set
aside with its error. To try a range of seeds:

python -m tests.runtime.sized_programs 0 1000 --backend native
"""

import argparse
import itertools
import os
import random
import re
import sys
import tempfile
import traceback
from pathlib import Path
from typing import NamedTuple

import numpy as np

import graphc
from graphc.ir import verify

# `X` and `Y` are tensors, `A` is an axis of `X`, `D` a formula, `C` a condition and `K` a small
# number. These keep whole numbers whole, so that every back end breaks ties alike.
EXACT = """\
X + Y; X * Y; maximum(X, Y); X + X[::-1]; where(X > 0, X, Y); X - sum(X, axis=A, keepdims=true)
X[D:]; X[:D]; X[D:D]; X[-K:]; X[:-K]; X[K::2]; X[::-2]; X[D::-1]; X[..., :D]
X[..., 1:] - X[..., :-1]; X[K]; X[-1]; X[D]; X[len(X) // 2]; X[..., D - 1]; X[None]
X[..., None] * ones([D]); X[:, None] + X; X[arange(D)]; X[arange(D) % len(X)]
X[arange(len(X) - 1)[:, None] + arange(2)]; X[ids % len(X)]; X.at[:D].set(K)
X.at[1:].add(X[:-1]); X.at[arange(D)].add(1); X.at[ids % len(X)].set(2)
concat([X, X[::-1]]) + concat([X[::2], X, X[1::2]]); concat([X, Y])
concat([X[:D], X[:K]], axis=A); stack([X, Y], axis=A); split(X, 2, axis=A)[1]
split(X, [K, len(X) - K])[1]; tile(X, [D]); X.T; reshape(X, [-1]); reshape(X, [-1, 2])
reshape(X, [D, -1]); reshape(X, [len(X) // 2, 2, -1]); reshape(X, shape(X)[::-1]); squeeze(X)
flip(X, axis=A); pad(X, [K, D], 1); pad(X, [0, -len(X) % 3]); sum(X, axis=A); max(X, axis=A)
min(X); cumsum(X, axis=A); cumsum(X); prod(sign(X), axis=A); cast(argmax(X, axis=A), f32)
cast(all(X > 0, axis=A), f32); sort(X, axis=A); topk(X, D, axis=A).values; cast(argsort(X), f32)
X @ Y; X @ X.T; X.T @ X; einsum("...i,...i->...", X, X); X * D; X + D % 3; tril(X, D)
triu(X[..., None] + X[..., None, :]); eye(D) @ ones([D]); eye(len(X), D, K)
arange(D, dtype=f32); cast(arange(D, D, 2), f32); cast(arange(D, 0, -1), f32)
full([D, 2], sum(X)); one_hot(ids % len(X), len(X))
take_along_axis(X, argsort(X, axis=A), axis=A); X + table[:len(X), 0]; table[arange(D)]
table[ids]; table[:D]; dynamic_slice(X, ids[0] % 2, D); dynamic_update(X, X[:K], 0)
conv(X[None, None], ones([2, 1, 3]), stride=2, padding=1)[0]; max_pool(X[None, None], 2)[0, 0]
conv(X[None, None], reshape(table[:3], [1, 1, 3, 2]), dilation=2)[0, 0]
max_pool(X[None], 3, 2, 1)[0]
conv_transpose(X[None, None], ones([1, 2, 3]), stride=2, padding=1)[0]
conv(X[:, None], ones([1, 1, 2])); halves(X); window(X, D); scaled(X, D); window(Y, len(X)) + X
X + (K if C else D); X * (D // D); X[3] if len(X) > 3 else sum(X, axis=0)
X + Y if shape(X) == shape(Y) else X; X[:D] if C else X
sum(reshape(X, [-1, 2]), axis=1) if prod(shape(X)) % 2 == 0 else reshape(X, [-1]); X if C else Y
max(X[4:] * X[:-4], axis=0) if len(X) > 4 else X[0]; zeros([D]) + sum(X) if C else ones([K])
X * X if sum(Y) > 0 else X[::-1]; (X[K] if C else X[0]) if ids[0] > 1 else X[-1]
X[-K] if C else X[0]"""
# Nothing reads these but the loss.
ROUNDED = """\
mean(X, axis=A); var(X, axis=A, ddof=1); softmax(X / 8, axis=A); log_softmax(X / 8)
logsumexp(X / 8, axis=A); layer_norm(X); X / sqrt(D + 1); X / D; tanh(X * (1 / (1 + len(X))))
avg_pool(X[None, None], 2); random_uniform(K, [D]); random_normal(ids, shape(X)) * X
dropout(X, K, 0.25); cross_entropy(X[None], [D])"""
FORMULAS = """\
S; S; S; K; K; len(X); len(X); S + K; S - K; S // 2; (S + 1) // 2; S % 3; 2 * S; S + S; S * S
minimum(S, K); maximum(S - K, 0); len(X) - 1; K - S; (S if S > K else K)"""
CONDITIONS = """\
S > K; S == K; S % 2 == 0; S <= S; S == S; len(X) > K; S > K and S < 6; not (S > 1 or S == 0)"""
LOOPS = [
    {"scan": {"r": "X"}, "carry": {"c": "sum(X, axis=0)"}, "next": {"c": "maximum(c, r) - r"}},
    {"scan": {"r": "X", "s": "Y"}, "carry": {"c": 0.0}, "next": {"c": "c + sum(r) * sum(s)"}},
    {"times": "D", "index": "i", "carry": {"c": "X"}, "next": {"c": "c[::-1] + cast(i, f32)"}},
    {"times": "len(X)", "index": "i", "carry": {"c": "X[0]"}, "next": {"c": "c + X[i] * D"}},
    {"times": "D", "carry": {"c": "X"}, "next": {"c": "c + X[K]"}, "until": "sum(c) > 9"},
    {"times": "D", "carry": {"c": "X"}, "next": {"c": "c - c[2] if len(c) > 2 else -c"}},
]
GRAPHS = {
    "halves": {
        "params": {"m": None},
        "inputs": {"v": "f32[m]"},
        "assert": ["m % 2 == 0"],
        "outputs": {"w": "v[:m // 2] * v[m // 2:]"},
    },
    "window": {"inputs": ["v", "k"], "outputs": {"w": "v[:k]"}},
    "scaled": {"inputs": [{"v": None}, {"k": "i64"}], "outputs": {"w": "v[k - 1:] * cast(k, f32)"}},
}
_LARGEST_TRIED = 9
_MOST_ELEMENTS = 4000


class Refusal(NamedTuple):
    spec: dict
    error: graphc.Diagnostic


class Case(NamedTuple):
    """`sizes` are some that the spec allows, the least first."""

    spec: dict
    sizes: list[dict]
    refusals: list[Refusal]

    def feeds(self, sizes):
        chance, feeds = np.random.default_rng(list(sizes.values())), {}
        for name, text in self.spec["inputs"].items():
            shape = eval(text[3:], dict(sizes))
            low, dtype = (0, np.int64) if name == "ids" else (-3, np.float32)
            feeds[name] = chance.integers(low, 4, shape).astype(dtype)
        return feeds


def _options(text):
    return re.split(r"; |\n", text)


def random_case(seed):
    chance = random.Random(seed)
    spec = _declarations(chance)
    allowed = _allowed_sizes(spec)
    shapes = {name: info.shape for name, info in graphc.compile(spec).inputs.items()}
    del shapes["ids"]
    refusals = []
    for number in range(chance.randint(6, 16)):
        name, is_exact = f"v{number}", chance.random() < 0.85
        nodes, result = _random_node(chance, name, is_exact, shapes, [*spec["sizes"]])
        grown = spec | {"nodes": spec["nodes"] | nodes, "outputs": spec["outputs"] | {name: result}}
        try:
            shape = graphc.compile(grown, optimize=False).outputs[name].shape
        except graphc.SpecError as error:
            first = next(found for found in error.diagnostics if found.severity == "error")
            refusals.append(Refusal(grown, first))
            continue
        if len(shape) < 5 and all(_count(shape, sizes) <= _MOST_ELEMENTS for sizes in allowed):
            spec = grown
            shapes |= {result: shape} if is_exact and shape else {}
    spec = _with_gradients(spec) if chance.random() < 0.6 else spec
    return Case(spec, [allowed[0], *chance.sample(allowed, min(3, len(allowed)))], refusals)


def _declarations(chance):
    sizes = {
        name: {"min": chance.choice([0, 1, 1, 1, 2, 5])}
        | chance.choice([{}, {}, {}, {"max": 6}, {"multiple_of": 2}])
        for name in ["n", "m", "p"][: chance.choice([1, 2, 2, 3])]
    }
    inputs = {"ids": f"i64[{chance.choice([*sizes, 2])}]"}
    for name in sizes:
        others = chance.choice([[], [], [2], [3], [chance.choice([*sizes])], [f"{name} + 1"]])
        dims = chance.sample([name, *others], 1 + len(others))
        inputs[f"x{name}"] = f"f32[{', '.join(map(str, dims))}]"
    claims = chance.choice([[], [], [], ["n % 3 == 0"], [f"n >= {[*sizes][-1]}"]])
    return {
        "graphc": 1,
        "sizes": sizes,
        "inputs": inputs,
        "assert": claims,
        "constants": {"table": "reshape(arange(12.0) % 5, [6, 2])"},
        "graphs": GRAPHS,
        "nodes": {},
        "outputs": {"total": "sum(xn)"},
    }


def _allowed_sizes(spec):
    ranges = [
        [
            value
            for value in range(bounds["min"], bounds.get("max", _LARGEST_TRIED) + 1)
            if value % bounds.get("multiple_of", 1) == 0
        ]
        for bounds in spec["sizes"].values()
    ]
    every = (dict(zip(spec["sizes"], values, strict=True)) for values in itertools.product(*ranges))
    return [sizes for sizes in every if all(eval(claim, dict(sizes)) for claim in spec["assert"])]


def _count(shape, sizes):
    names = {"minimum": min, "maximum": max, **sizes}
    return np.prod([max(1, eval(str(dim), names)) for dim in shape])


def _random_node(chance, name, is_exact, shapes, sizes):
    x = chance.choice([*shapes])
    alike = [other for other, shape in shapes.items() if len(shape) == len(shapes[x])]
    tensors = {"X": x, "Y": chance.choice(alike), "A": str(chance.randrange(len(shapes[x])))}

    def fill(value):
        if isinstance(value, dict):
            return {key: fill(item) for key, item in value.items()}
        return re.sub(r"\b[XYADCKS]\b", choose, value) if isinstance(value, str) else value

    def choose(match):
        if match[0] in "DC":
            return f"({fill(chance.choice(_options(FORMULAS if match[0] == 'D' else CONDITIONS)))})"
        return tensors.get(match[0]) or chance.choice(sizes if match[0] == "S" else "1234")

    if not is_exact or chance.random() < 0.88:
        return {name: fill(chance.choice(_options(EXACT if is_exact else ROUNDED)))}, name
    loop = fill(chance.choice(LOOPS)) | {"stack": {"rows": "c"}}
    loop |= {"reverse": True} if "scan" in loop and chance.random() < 0.4 else {}
    return {name: {"loop": loop}}, f"{name}.{chance.choice(['c', 'rows'])}"


def _with_gradients(spec):
    loss = " + ".join(f"sum(square({result}))" for result in spec["outputs"].values())
    gradients = {"dxn": "grad(loss, xn)", "ddxn": "grad(sum(square(grad(loss, xn))) + loss, xn)"}
    wanted = dict(itertools.islice(gradients.items(), 1 + (len(spec["nodes"]) % 3 == 0)))
    return spec | {"nodes": spec["nodes"] | {"loss": loss}, "outputs": spec["outputs"] | wanted}


def outcome(session, feeds):
    """The outputs, or the messages of an index that the data has put out of range."""
    try:
        return session.run(feeds)
    except graphc.RunError as error:
        return [found.message for found in error.diagnostics]


def assert_same(found, wanted, where):
    if isinstance(wanted, list) or isinstance(found, list):
        # Back ends may come to different failures first.
        assert isinstance(wanted, list) and isinstance(found, list), (where, found, wanted)
        return
    assert found.keys() == wanted.keys(), where
    for label, array in wanted.items():
        scale = np.abs(array[np.isfinite(array)]).max(initial=1)
        assert (found[label].dtype, found[label].shape) == (array.dtype, array.shape), (
            where,
            label,
        )
        np.testing.assert_allclose(
            found[label], array, 1e-3, 1e-4 * scale, err_msg=f"{where} {label}"
        )


def check_accepted(case, backends, folder, optimize=True):
    """One session of the sized program, after a trip through a file, equals each pinned build."""
    program = graphc.compile(case.spec, optimize=optimize)
    verify(program.ir)
    program.save(Path(folder) / "sized.gcir")
    sessions = {name: graphc.load(Path(folder) / "sized.gcir").session(name) for name in backends}
    for sizes in case.sizes:
        pinned = graphc.compile(case.spec, sizes, optimize=False).session("interpreter")
        wanted = outcome(pinned, feeds := case.feeds(sizes))
        for name, session in sessions.items():
            assert_same(outcome(session, feeds), wanted, f"{name} at {sizes}")


def witness_of(error):
    notes = [note for note in error.notes if note.startswith("fails for ")]
    return notes and {name: int(value) for name, value in re.findall(r"(\w+) = (\d+)", notes[0])}


def fails_when_pinned(spec, sizes):
    try:
        graphc.compile(spec, sizes, optimize=False)
    except graphc.SpecError as error:
        return all(found.code != "G1905" for found in error.diagnostics)
    return False


def check_refused(refusal):
    """A witness is allowed, and fails. Without one, the mistake has nothing to do with sizes, or is
    to rely on an axis being 1. What could not be proved may be right."""
    spec, error = refusal
    if sizes := witness_of(error):
        assert all(eval(claim, dict(sizes)) for claim in spec["assert"]), error
        assert fails_when_pinned(spec, sizes), (
            spec["sizes"],
            spec["inputs"],
            spec["nodes"],
            str(error),
        )
    elif not re.search("G1901|happening to be 1|in one run only", str(error)):
        assert fails_when_pinned(spec, _allowed_sizes(spec)[-1]), (
            spec["sizes"],
            spec["inputs"],
            spec["nodes"],
            str(error),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("start", type=int)
    parser.add_argument("stop", type=int)
    parser.add_argument("--backend", action="append", help="by default, numpy")
    arguments, failed, witnesses = parser.parse_args(), [], 0
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GRAPHC_CACHE_DIR"] = folder
        for seed in range(arguments.start, arguments.stop):
            try:
                case = random_case(seed)
                check_accepted(case, arguments.backend or ["numpy"], folder, optimize=seed % 3 > 0)
                for refusal in case.refusals:
                    check_refused(refusal)
                    witnesses += bool(witness_of(refusal.error))
            except Exception:
                failed.append(seed)
                print(f"seed {seed} fails: {traceback.format_exc(limit=-2)}", flush=True)
    print(f"{witnesses} witnesses; these seeds fail: {failed}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
