"""The complex Fourier transform of an open length, from `DFT` at powers of two.

At any other length `n`, ONNX Runtime's result is off by about `n` units of the last place. A fixed
length takes the fallback, which that runtime computes more accurately and mostly much faster.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.nodes import Nodes, constant, with_elements
from graphc_runtime.backends.onnx.profile import Declined, Emitter
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.linear.fourier import DFT
from graphc_schema.types import Dim, DType, product

_Pair: TypeAlias = Sequence[Value]
"""The parts of rows, each as `[rows, length, 1]`."""

_POWERS_OF_TWO = [1 << power for power in range(48)]


def _power_from(nodes: Nodes, least: Dim) -> Value:
    powers = constant(_POWERS_OF_TWO)
    enough = nodes.where(nodes("Less", powers, least), _POWERS_OF_TWO[-1], powers)
    return nodes("ReduceMin", enough, keepdims=0)


def _by_operator(nodes: Nodes, x: _Pair, padded: Value | None = None) -> _Pair:
    spectrum = nodes("DFT", nodes("Concat", *x, axis=2), padded, constant(1))
    return nodes.add("Split", [spectrum], [spectrum.dtype] * 2, axis=2, num_outputs=2)


def _times(nodes: Nodes, x: _Pair, y: _Pair) -> _Pair:
    re = nodes("Sub", nodes("Mul", x[0], y[0]), nodes("Mul", x[1], y[1]))
    return re, nodes("Add", nodes("Mul", x[0], y[1]), nodes("Mul", x[1], y[0]))


def _by_convolution(nodes: Nodes, x: _Pair, n: Dim) -> _Pair:
    """Bluestein's, as in the fallback, but to a length that is no formula of the sizes. Whole
    turns are taken off in integers, so that the angles stay exact."""
    dtype, padded = x[0].dtype, _power_from(nodes, 2 * n)
    distances = nodes("Reshape", nodes.range(-n, 2 * n), [1, -1, 1])
    squares = nodes("Add", nodes("Mul", distances, distances), n)
    steps = nodes.cast(nodes("Sub", nodes("Mod", squares, 2 * n), n), DType.F64)
    angles = nodes("Mul", nodes("Div", steps, n), math.pi)
    cos, sin = (nodes.cast(nodes(function, angles), dtype) for function in ("Cos", "Sin"))
    chirp = [nodes.slice(part, 1, n, 2 * n) for part in (cos, nodes("Neg", sin))]
    scaled = [nodes("Div", part, nodes.cast(padded, dtype)) for part in (cos, sin)]
    signal, response = (
        _by_operator(nodes, pair, padded) for pair in (_times(nodes, x, chirp), scaled)
    )
    convolved = _by_operator(nodes, _times(nodes, signal, response)[::-1])[::-1]
    return _times(nodes, [nodes.slice(part, 1, n, 2 * n) for part in convolved], chirp)


def _dft(nodes: Nodes, re: Value, im: Value) -> _Pair:
    *batch, n = shape = nodes.result.shape
    if isinstance(n, int):
        raise Declined("its length is fixed")
    rows = [nodes.shaped(part, (product(batch), n, 1)) for part in (re, im)]
    branches = {}
    for name, write in (
        ("then_branch", _by_operator),
        ("else_branch", partial(_by_convolution, n=n)),
    ):
        inner = nodes.within(nodes.block.nested("dft"))
        parts = [inner.shaped(part, shape) for part in write(inner, rows)]
        branches[name] = inner.finish(parts, [shape] * 2)
    return nodes.add("If", [nodes("Equal", _power_from(nodes, n), n)], [re.dtype] * 2, **branches)


EMITTERS: dict[OpDef, Emitter] = {DFT: with_elements(_dft)}
