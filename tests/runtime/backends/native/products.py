"""Programs for the kernels of attention, narrow weights and convolution. Each is held to the
interpreter, and may name the op that it must come to."""

from typing import NamedTuple

import ml_dtypes
import numpy as np

import graphc
from graphc_runtime.backends.native.generator import prepared

_RANDOM = np.random.default_rng(0)


def _normal(*shape, dtype=np.float32):
    return _RANDOM.normal(size=shape).astype(dtype)


def _bytes(*shape, dtype=np.uint8):
    return _RANDOM.integers(0, 256, shape).astype(dtype)


class Group(NamedTuple):
    spec: dict
    outputs: list[str]
    idiom: str | None
    sizes: list[dict]
    tolerance: float = 2e-5

    @property
    def as_spec(self):
        outputs = {f"y{at}": text for at, text in enumerate(self.outputs)}
        return {"graphc": 1, **self.spec, "outputs": outputs}

    def program(self, params=None):
        return graphc.compile(self.as_spec, params)

    def feeds(self, program, sizes):
        def drawn(info):
            shape = [sizes.get(dim, dim) for dim in info.shape]
            make = _normal if info.dtype.is_float else _bytes
            return make(*shape, dtype=info.dtype.numpy)

        return {name: drawn(info) for name, info in program.inputs.items()}

    def check(self, *, is_pinned):
        for choices in [[x] for x in self.sizes[:2]] if is_pinned else [self.sizes]:
            program = self.program(choices[0] if is_pinned else None)
            names = [op.definition.name for op in prepared(program.ir).main.ops]
            assert not self.idiom or names.count(self.idiom) == len(self.outputs), names
            session = program.session("native", threads=2)
            for sizes in choices:
                feeds = self.feeds(program, sizes)
                self.compare(session.run(feeds), program.run(feeds, backend="interpreter"), sizes)

    def compare(self, found, expected, note):
        for text, name in zip(self.outputs, expected, strict=True):
            wanted = expected[name].astype(np.float64)
            assert found[name].dtype == expected[name].dtype
            room = self.tolerance * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(
                found[name].astype(np.float64), wanted, 0, room, err_msg=f"{text} at {note}"
            )


def _heads(dtype, depth=20, width=12):
    return {
        "sizes": {"n": {"min": 0}, "m": {"min": 0}},
        "inputs": {
            "q": f"{dtype}[2, n, {depth}]",
            "k": f"{dtype}[2, m, {depth}]",
            "v": f"{dtype}[2, m, {width}]",
            "b": f"{dtype}[n, m]",
        },
        "nodes": {"causal": "arange(m) <= arange(n)[:, None] + 3", "kt": "matrix_transpose(k)"},
    }


_LENGTHS = [{"n": 37, "m": 150}, {"n": 2, "m": 70}, {"n": 0, "m": 3}, {"n": 3, "m": 0}]
_CACHE = {
    "sizes": ["n", "m"],
    "imports": {"nn": "std:nn"},
    "inputs": {"q": "f32[n, 2, 3, 32]", "k": "f32[m, 2, 32]", "v": "f32[m, 2, 32]"},
    "nodes": {"past": "arange(m) <= m // 2 + arange(n)[:, None]"},
}
_WEIGHTS = {
    "half": _normal(100, 132, dtype=ml_dtypes.bfloat16),
    "short": _normal(100, 132, dtype=np.float16),
    "signed": _bytes(100, 132, dtype=np.int8),
    "plain": _bytes(132, 100),
    "q": _bytes(70, 64),
    "scale": _normal(70, 4),
    "zero": _bytes(70, 4) // 16,
}
_ROWS = [{"n": 19}, {"n": 1}, {"n": 3}, {"n": 0}]


def _weighted(**inputs):
    return {"sizes": {"n": {"min": 0}}, "inputs": inputs, "constants": _WEIGHTS}


GROUPS = {
    "masks": Group(
        _heads("f32"),
        [
            "softmax(where(causal, q @ kt / 4, -inf)) @ v",
            # Some queries see nothing, and so all keys alike.
            "softmax(where(b < 2.2, -1e9, (2 * q) @ kt)) @ v",
            # The keys that are left out still count.
            "softmax(where(causal, (3 * q) @ kt * 0.1 + b, -2.0) / 2) @ v",
            "softmax((4 * q) @ kt * 0.1 + where(arange(m) < 40, 0.0, -3e38)) @ v",
        ],
        "attention",
        _LENGTHS,
    ),
    "doubles": Group(
        _heads("f64"), ["softmax(where(b > 2.2, q @ kt, -inf)) @ v"], "attention", _LENGTHS, 1e-12
    ),
    "halves": Group(
        _heads("bf16"),
        ["softmax(where(causal, q @ kt / 8, -inf)) @ v"],
        "attention",
        _LENGTHS,
        2e-2,
    ),
    "arrangements": Group(
        _CACHE,
        [
            'einsum("grqk,kgd->qgrd", softmax(where(past, einsum("qgrd,kgd->grqk", q, k), -inf)),'
            " v)",
            'einsum("hk,khd->hd", softmax(einsum("khd,hd->hk", k, q[0, :, 0]) / 6), v)',
            'einsum("qgrk,kgd->qgrd", softmax(einsum("qgrd,kgd->qgrk", q, k) / 6), v)',
            "softmax(k[:, 0] @ q[0, 0, 0]) @ v[:, 1]",
            "nn.attention(reshape(q, [n, 192]), reshape(k, [m, 64]), reshape(v, [m, 64]), past,"
            " heads=6, kv_heads=2)",
        ],
        "attention",
        [{"n": 9, "m": 130}, {"n": 1, "m": 64}],
    ),
    "narrow weights": Group(
        _weighted(x="f32[n, 132]", z="f32[n, 100]"),
        [
            "x @ cast(half, f32).T",
            "x[:, :128] @ cast(short, f32)[:99, 2:130].T",
            "z @ cast(short, f32)",
            "x @ (cast(signed, f32) * 0.5).T",
            "x @ dequantize(plain, 0.25, 100)",
            "cast(half, f32)[argsort(z[:, 0])[:5] % 100]",
        ],
        None,
        _ROWS,
    ),
    "pairs of bf16": Group(
        _weighted(x="bf16[n, 132]", z="bf16[n, 100]"), ["x @ half.T", "z @ half"], None, _ROWS, 8e-3
    ),
    "quantised weights": Group(
        _weighted(x="f32[n, 128]"),
        [
            "x @ dequantize(q, scale, zero, bits=4, block=32).T",
            "dequantize(cast(q, i8), scale[:, :2], bits=4, block=64) @ x.T",
            "x[:, :64] @ dequantize(q, scale, 128, block=16).T",
            "concat([x, x], axis=1) @ dequantize(q, scale[:, :1], 1.5, bits=2).T",
        ],
        "quantised_product",
        _ROWS,
    ),
    "convolutions": Group(
        {
            "sizes": {"n": {"min": 0}, "h": {"min": 3}},
            "inputs": {"x": "f32[n, 32, h, 13]", "w": "f32[20, 32, 2, 3]"},
            "constants": {"square": _normal(36, 32, 3, 3), "each": _normal(36, 1, 3, 3)},
            "nodes": {"first": "conv(x, square, padding=1)"},
        },
        [
            "max_pool(relu(first), 3, stride=2, padding=1)",
            "conv(first, each, padding=1, groups=36)",
            "conv(x, square, stride=2)",
            "conv(x, w[:, :, :1, :1] * 2)",
            "conv(tile(x, [1, 1, 4, 1]), square * w[0, 0, 0, 0])",
            "grad(sum(sin(conv(x, w, padding=1) / 9)), w)",
            "grad(sum(sin(conv(x, w, dilation=[2, 1]) / 9)), x)",
        ],
        None,
        [{"n": 5, "h": 9}, {"n": 1, "h": 61}, {"n": 0, "h": 3}],
    ),
    "images of one row": Group(
        {"sizes": ["n"], "inputs": {"x": "f32[2, 8, 1, n]", "w": "f32[16, 8, 1, 3]"}},
        ["conv(x, w, padding=[0, 1])", "conv(x, w[:5], padding=[0, 1])"],
        None,
        [{"n": 50}, {"n": 1}],
    ),
    "in loops": Group(
        _weighted(x="f32[n, 64]")
        | {
            "nodes": {
                name: {"loop": {"times": 4, "carry": {"v": "x"}, "next": {"v": text}}}
                for name, text in {
                    "attended": "softmax(v @ x.T / 8) @ x",
                    "scaled": "tanh(v @ dequantize(q[:64], 0.002, 128).T)",
                }.items()
            }
        },
        ["attended.v", "scaled.v", "cast(softmax(x @ x.T / 99), i32) @ cast(9 * x, i32)"],
        None,
        [{"n": 256}, {"n": 2}],
    ),
    "bytes": Group(
        _weighted(x="u8[n, 132]", z="i8[132, 9]", zero_of_x="u8"),
        [
            "cast(x, i32) @ cast(signed.T, i32)",
            "(cast(x, f64) - cast(zero_of_x, f64)) @ dequantize(plain, cast(1, f64), plain[0])",
            "cast(cast(x, i8), i64) @ (cast(z, i64) - 7)",
        ],
        "byte_product",
        _ROWS,
        0,
    ),
}
