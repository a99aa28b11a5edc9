"""Activations, and products and convolutions with their neighbours fused in."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from graphc.onnx_import.converters.arithmetic import gemm
from graphc.onnx_import.converters.common import moved, plus, scaled
from graphc.onnx_import.converters.microsoft.domain import in_domain
from graphc.onnx_import.converters.networks.activations import (
    elu,
    hard_sigmoid,
    leaky_relu,
    softsign,
    thresholded_relu,
)
from graphc.onnx_import.converters.networks.convolution import conv
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.terms import Term
from graphc.onnx_import.nodes import Node
from graphc.onnx_import.refusals import Malformed, Unsupported
from graphc_schema.types.arrays import shortest_float

# Each function, and how many numbers it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Term], int]] = {
    "": (lambda x: x, 0),
    "Relu": (ops.relu, 0),
    "Tanh": (ops.tanh, 0),
    "Sigmoid": (ops.sigmoid, 0),
    "Softplus": (ops.softplus, 0),
    "Softsign": (softsign, 0),
    "HardSwish": (lambda x: x * hard_sigmoid(x, 1 / 6, 0.5), 0),
    "Elu": (elu, 1),
    "LeakyRelu": (leaky_relu, 1),
    "ThresholdedRelu": (thresholded_relu, 1),
    "Clip": (ops.clip, 2),
    "HardSigmoid": (hard_sigmoid, 2),
    "Selu": (lambda x, alpha, gamma: elu(x, alpha) * gamma, 2),
    "ScaledTanh": (lambda x, alpha, beta: alpha * ops.tanh(x * beta), 2),
    "ParametricSoftplus": (lambda x, alpha, beta: alpha * ops.softplus(x * beta), 2),
}


def _activated(node: Node, x: Term, numbers: Sequence[float]) -> Term:
    if (name := node.attr("activation", "")) not in _ACTIVATIONS:
        raise Unsupported(f"its activation {name} is not supported")
    function, count = _ACTIVATIONS[name]
    if len(numbers) < count:
        raise Malformed(f"its activation {name} lacks a parameter")
    return function(x, *map(shortest_float, numbers[:count]))


def _fused_conv(node: Node, x: Term, w: Term, bias: Term | None, z: Term | None) -> Term:
    node.assume(group=1)
    return _activated(node, plus(conv(node, x, w, bias), z), node.attr("activation_params", ()))


def _fused_gemm(node: Node, a: Term, b: Term, c: Term | None) -> Term:
    node.assume(alpha=1.0, beta=1.0)
    given = (node.attr(f"activation_{name}") for name in ("alpha", "beta", "gamma"))
    return _activated(node, gemm(node, a, b, c), [number for number in given if number is not None])


def _fused_matmul(node: Node, a: Term, b: Term) -> Term:
    def arranged(x: Term, name: str) -> Term:
        x = moved(x, 0, -2) if node.attr(f"transBatch{name}") else x
        return moved(x, -1, -2) if node.attr(f"trans{name}") and x.rank > 1 else x

    return scaled(arranged(a, "A") @ arranged(b, "B"), node.attr("alpha", 1))


def _fast_gelu(node: Node, x: Term, bias: Term | None) -> Term:
    return ops.gelu(plus(x, bias), approximate="tanh")


def _quick_gelu(node: Node, x: Term) -> Term:
    alpha = node.attr("alpha", 1.702)
    return ops.silu(x) if alpha == 1 else x * ops.sigmoid(x * alpha)


CONVERTERS = in_domain(
    Gelu=lambda node, x: ops.gelu(x),
    BiasGelu=lambda node, x, bias: ops.gelu(x + bias),
    FastGelu=_fast_gelu,
    QuickGelu=_quick_gelu,
    FusedConv=_fused_conv,
    FusedGemm=_fused_gemm,
    FusedMatMul=_fused_matmul,
    TransposeMatMul=_fused_matmul,
)
