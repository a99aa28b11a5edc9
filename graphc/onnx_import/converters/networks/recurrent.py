"""RNN, GRU and LSTM: a loop over time for each direction.

The inputs of all steps are projected by one product before the loop.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from graphc.onnx_import.converters.common import plus, positions, scaled, transposed
from graphc.onnx_import.converters.networks.activations import (
    elu,
    hard_sigmoid,
    leaky_relu,
    softsign,
    thresholded_relu,
)
from graphc.onnx_import.expr.blocks import Loop
from graphc.onnx_import.expr.demands import fits
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.subscripts import along
from graphc.onnx_import.expr.terms import Term
from graphc.onnx_import.nodes import Converter, Node
from graphc.onnx_import.refusals import Unsupported
from graphc_schema.types import Dim, DType
from graphc_schema.types.arrays import shortest_float

Activation: TypeAlias = Callable[[Term], Term]
Step: TypeAlias = Callable[..., list[Term]]
"""Takes a projected input and the states, and gives the next states, `h` first."""

# Each function, and the defaults of the alpha and beta that it takes, if it does.
_ACTIVATIONS: dict[str, tuple[Callable[..., Term], tuple[float | None, ...]]] = {
    "relu": (ops.relu, ()),
    "tanh": (ops.tanh, ()),
    "sigmoid": (ops.sigmoid, ()),
    "softplus": (ops.softplus, ()),
    "softsign": (softsign, ()),
    "affine": (lambda x, alpha, beta: scaled(x, alpha) + beta, (1, 0)),
    "leakyrelu": (leaky_relu, (0.01,)),
    "thresholdedrelu": (thresholded_relu, (1,)),
    "scaledtanh": (lambda x, alpha, beta: alpha * ops.tanh(x * beta), (None, None)),
    "hardsigmoid": (hard_sigmoid, (0.2, 0.5)),
    "elu": (elu, (1,)),
}
_IS_REVERSED = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


class _Layer(NamedTuple):
    """What one direction has. Its matrices are `[features, gates * hidden]`."""

    w: Term
    r: Term
    bias: Term | None
    peepholes: Term | None
    activations: Sequence[Activation]

    def projected(self, x: Term) -> Term:
        """With both biases."""
        if self.bias is None:
            return x @ self.w
        own, recurrent = _parts(self.bias, 2)
        return x @ self.w + (own + recurrent)


def _parts(x: Term, count: int) -> list[Term]:
    """Equal parts of the last axis."""
    cuts = [None, *(x.dims[-1] // count * number for number in range(1, count)), None]
    return [_columns(x, cuts[number], cuts[number + 1]) for number in range(count)]


def _columns(x: Term, start: Dim | None, stop: Dim | None) -> Term:
    return x[(*[slice(None)] * (x.rank - 1), slice(start, stop))]


def _clipped(node: Node, x: Term) -> Term:
    limit = shortest_float(node.attr("clip", math.inf))
    return ops.clip(x, -limit, limit) if limit < x.dtype.overflow else x


def _rnn(node: Node, layer: _Layer, x: Term) -> tuple[Term, Step]:
    [f] = layer.activations
    return layer.projected(x), lambda row, h: [f(_clipped(node, row + h @ layer.r))]


def _gru(node: Node, layer: _Layer, x: Term) -> tuple[Term, Step]:
    (f, g), cut = layer.activations, 2 * layer.r.dims[0]

    def split(term: Term) -> tuple[Term, Term]:
        return _columns(term, None, cut), _columns(term, cut, None)

    def mixed(h: Term, gates: Term, candidate: Callable[[Term], Term]) -> list[Term]:
        update, reset = _parts(f(_clipped(node, gates)), 2)
        return [(1 - update) * g(_clipped(node, candidate(reset))) + update * h]

    if not node.attr("linear_before_reset"):
        for_gates, for_candidate = split(layer.r)

        def reset_first(row: Term, h: Term) -> list[Term]:
            gates, new = split(row)
            return mixed(h, gates + h @ for_gates, lambda reset: new + (reset * h) @ for_candidate)

        return layer.projected(x), reset_first

    own_bias, recurrent_bias = _parts(layer.bias, 2) if layer.bias else (None, None)

    def reset_last(row: Term, h: Term) -> list[Term]:
        (gates, new), (more, old) = split(row), split(plus(h @ layer.r, recurrent_bias))
        return mixed(h, gates + more, lambda reset: new + reset * old)

    return plus(x @ layer.w, own_bias), reset_last


def _lstm(node: Node, layer: _Layer, x: Term) -> tuple[Term, Step]:
    (f, g, squash), is_coupled = layer.activations, node.attr("input_forget")
    peepholes = _parts(layer.peepholes, 3) if layer.peepholes else None

    def step(row: Term, h: Term, c: Term) -> list[Term]:
        *sums, candidate = _parts(row + h @ layer.r, 4)

        def gate(number: int, cell: Term) -> Term:
            """The input, output or forget gate."""
            peeped = peepholes[number] * cell if peepholes else None
            return f(_clipped(node, plus(sums[number], peeped)))

        admit = gate(0, c)
        c = (1 - admit if is_coupled else gate(2, c)) * c + admit * g(_clipped(node, candidate))
        return [gate(1, c) * squash(c), c]

    return layer.projected(x), step


def _activations(node: Node, defaults: Sequence[str], directions: int) -> Iterator[Activation]:
    """Each function takes the next alpha and beta, if it has any use for them."""
    names = node.attr("activations") or [*defaults] * directions
    # The default of RNN has two names, however many directions there are.
    if len(names) not in (len(defaults) * directions, len(defaults) * 2):
        raise ValueError(f"it needs {len(defaults)} activations for each direction")
    supplies = [
        map(shortest_float, node.attr(f"activation_{name}", ())) for name in ("alpha", "beta")
    ]

    def activation(name: str) -> Activation:
        if name.lower() not in _ACTIVATIONS:
            raise Unsupported(f"it uses the activation {name}, which the standard does not have")
        function, fallbacks = _ACTIVATIONS[name.lower()]
        numbers = [next(*pair) for pair in zip(supplies, fallbacks, strict=False)]
        if None in numbers:
            raise ValueError(f"its activation {name} needs an alpha and a beta")
        return lambda x: function(x, *numbers)

    return map(activation, names)


def _real_steps(node: Node, x: Term, lengths: Term | None) -> Term | None:
    """For `[time, batch, 1]`, whether the step is part of its sequence."""
    if lengths is None:
        return None
    lengths = lengths.cast(DType.I64)
    node.require(ops.all((lengths >= 0) & (lengths <= x.dims[0])))
    return positions(x.dims[0], 0, 3) < lengths[:, None]


def _run(
    step: Step, rows: Term, starts: Sequence[Term], real: Term | None, reverse: bool, stacks: bool
) -> list[Term]:
    """The last states, and then every `h` if it `stacks`. Padding leaves the states unchanged."""
    scans = [("projected", rows), *([("is_real", real)] if real else [])]
    loop = Loop(list(zip("hc", starts, strict=False)), scans, reverse=reverse)
    states = step(loop.rows[0], *loop.carries)
    if real:
        states = [ops.where(loop.rows[1], *pair) for pair in zip(states, loop.carries, strict=True)]
    results = loop.close(states, [("states", states[0])] if stacks else [])
    if real and stacks:
        results[-1] = ops.where(real, results[-1], 0)
    return results


def _stacked(parts: Sequence[Term], axis: int) -> Term:
    return ops.stack(parts, axis=axis) if len(parts) > 1 else ops.expand_dims(parts[0], axis)


def _check_shapes(expected: dict[str, tuple[Term | None, tuple[Dim, ...]]]) -> None:
    """Broadcasting and slicing would hide a wrong size."""
    for name, (term, shape) in expected.items():
        if term and not fits(term.dims, shape):
            raise ValueError(f"its `{name}` is {term.info}, where the shape must be {list(shape)}")


def _recurrent(
    cell: Callable[[Node, _Layer, Term], tuple[Term, Step]],
    gates: int,
    states: int,
    *default_activations: str,
) -> Converter:
    def convert(node: Node, x: Term, w: Term, r: Term, *rest: Term | None) -> list[Term | None]:
        bias, lengths, *initial, peepholes = (*rest, *[None] * 5)[: states + 3]
        if (x.rank, r.rank) != (3, 3):
            raise ValueError("it needs `X` and `R` of rank 3")
        directions = _IS_REVERSED[node.choice("direction", _IS_REVERSED)]
        batch_first = int(node.attr("layout", 0))
        x = transposed(x, [1, 0, 2]) if batch_first else x
        count, (_, batch, features) = len(directions), x.dims
        hidden = node.attr("hidden_size", r.dims[2])
        state = (batch, count, hidden) if batch_first else (count, batch, hidden)
        _check_shapes(
            {
                "W": (w, (count, gates * hidden, features)),
                "R": (r, (count, gates * hidden, hidden)),
                "B": (bias, (count, 2 * gates * hidden)),
                "sequence_lens": (lengths, (batch,)),
                "P": (peepholes, (count, 3 * hidden)),
                **{f"initial_{n}": (term, state) for n, term in zip("hc", initial, strict=False)},
            }
        )
        activations, runs = _activations(node, default_activations, count), []
        real = _real_steps(node, x, lengths)
        for at, reverse in enumerate(directions):
            layer = _Layer(
                ops.transpose(w[at]),
                ops.transpose(r[at]),
                bias[at] if bias else None,
                peepholes[at] if peepholes else None,
                [next(activations) for _ in default_activations],
            )
            zeros = ops.zeros([x.dims[1], r.dims[2]], x.dtype)
            starts = [term[along(batch_first, at)] if term else zeros for term in initial]
            rows, step = cell(node, layer, x)
            runs.append(_run(step, rows, starts, real, reverse, node.wants(0)))
        results = list(zip(*runs, strict=True))
        last = [
            _stacked([_zero_if_empty(end, lengths) if start else end for end in ends], batch_first)
            for start, ends in zip(initial, results, strict=False)
        ]
        if not node.wants(0):
            return [None, *last]
        y = _stacked(results[-1], 1)
        return [transposed(y, [2, 0, 1, 3]) if batch_first else y, *last]

    return convert


def _zero_if_empty(state: Term, lengths: Term | None) -> Term:
    """As in ONNX Runtime, a sequence of no steps ends with zeros, whatever it started with."""
    return ops.where(lengths[:, None] > 0, state, 0) if lengths else state


def lstm(before_product: Activation = lambda x: x) -> Converter:
    """`before_product` is applied to the input and to each `h`, as they meet their matrices."""

    def cell(node: Node, layer: _Layer, x: Term) -> tuple[Term, Step]:
        rows, step = _lstm(node, layer, before_product(x))
        return rows, lambda row, h, c: step(row, before_product(h), c)

    return _recurrent(cell, 4, 2, "Sigmoid", "Tanh", "Tanh")


CONVERTERS: dict[str, Converter] = {
    "RNN": _recurrent(_rnn, 1, 1, "Tanh"),
    "GRU": _recurrent(_gru, 3, 1, "Sigmoid", "Tanh"),
    "LSTM": lstm(),
}
