"""What a graph uses each of its values for, as far as that bears on training."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from enum import IntEnum
from functools import cache

import onnx

from graphc.onnx_import.model.graphs import (
    Nodes,
    is_standard,
    names_defined_by,
    qualified_type,
    schedule,
    subgraphs_of,
)
from graphc.onnx_import.nodes import DTYPES
from graphc.onnx_import.refusals import Malformed


class Role(IntEnum):
    """A value with several uses has the greatest of their roles."""

    FIXED = 0
    """No gradient reaches it, or none should: a shape, a running mean, a quantiser's scale."""
    SETTING = 1
    """Where a single number is seldom learnt: an exponent, a bound, an epsilon."""
    START = 2
    """The first value of a loop's state."""
    OPERAND = 3


# By the position of the input, where the standard's own mark is missing or is not the whole story.
_ROLES: dict[str, dict[int, Role]] = {
    op: dict.fromkeys(positions, role)
    for role, ops in {
        Role.FIXED: {
            "Attention": [3],
            "BatchNormalization": [3, 4],
            "DequantizeLinear": [1],
            "EyeLike": [0],
            "QLinearConv": [1, 4, 6],
            "QuantizeLinear": [0, 1],
            "Range": [0, 1, 2],
            "RoiAlign": [1],
            "RotaryEmbedding": [1, 2],
            "Upsample": [1],
            "com.microsoft.DequantizeLinear": [1],
            "com.microsoft.DynamicQuantizeLSTM": [8, 10],
            "com.microsoft.DynamicQuantizeMatMul": [2],
            "com.microsoft.GatherBlockQuantized": [2],
            "com.microsoft.GroupQueryAttention": [7, 8, 10],
            "com.microsoft.MatMulBnb4": [2],
            "com.microsoft.MatMulIntegerToFloat": [2, 3],
            "com.microsoft.MatMulNBits": [2, 3],
            "com.microsoft.QAttention": [3, 4],
            "com.microsoft.RotaryEmbedding": [2, 3],
        },
        Role.SETTING: {
            "Clip": [1, 2],
            "Max": [0, 1],
            "Min": [0, 1],
            "Pow": [1],
            "Sqrt": [0],
            "Where": [1, 2],
        },
        Role.START: {"GRU": [5], "LSTM": [5, 6], "RNN": [5]},
        Role.OPERAND: {"AffineGrid": [0], "DFT": [0], "GridSample": [1], "STFT": [0]},
    }.items()
    for op, positions in ops.items()
}
_ON_INTEGERS = tuple(f"com.microsoft.{op}" for op in ("QEmbed", "QGemm", "QLinear", "Quantize"))
_SAME_VALUES = frozenset("Cast CastLike Expand Identity Reshape Squeeze Unsqueeze".split())
_NO_GRADIENT = onnx.defs.OpSchema.DifferentiationCategory.NonDifferentiable
_INTEGERS = frozenset(number for number, dtype in DTYPES.items() if not dtype.is_float)


@cache
def _standard_role(op: str, position: int) -> Role:
    if position in _ROLES.get(op, ()):
        return _ROLES[op][position]
    if op.startswith(_ON_INTEGERS):
        return Role.FIXED
    inputs = onnx.defs.get_schema(op).inputs if onnx.defs.has(op) else []
    marks = [formal.differentiation_category for formal in inputs[position : position + 1]]
    return Role.FIXED if marks == [_NO_GRADIENT] else Role.OPERAND


class Roles:
    """Follows each use back from the outputs, through subgraphs and the model's functions."""

    def __init__(self, functions: Mapping[tuple[str, str, str], onnx.FunctionProto]) -> None:
        self._functions = functions
        self._of_functions: dict[tuple[str, str, str], list[Role]] = {}

    def in_graph(self, graph: onnx.GraphProto) -> dict[str, Role]:
        return self.in_body(graph.node, [value.name for value in graph.output])

    def in_body(self, nodes: Nodes, results: Sequence[str]) -> dict[str, Role]:
        """Gives a role for any name."""
        roles = defaultdict(lambda: Role.FIXED, dict.fromkeys(results, Role.OPERAND))
        # The walker reports a graph that is malformed or nested too deeply, with its place.
        with suppress(Malformed, RecursionError):
            rooted = {name for node in nodes if node.op_type == "Sqrt" for name in node.input}
            for node in reversed(schedule(nodes, results)[0]):
                if own := max((roles[name] for name in node.output if name), default=Role.FIXED):
                    is_epsilon = node.op_type == "Add" and node.output[0] in rooted
                    for name, role in self._uses(node, own):
                        roles[name] = max(roles[name], Role.SETTING if is_epsilon else role)
        return roles

    def _uses(self, node: onnx.NodeProto, own: Role) -> Iterator[tuple[str, Role]]:
        """`own` is the role of the node's results."""
        if (key := (node.domain, node.op_type, node.overload)) in self._functions:
            yield from zip(node.input, self._of_function(key), strict=False)
        elif node.domain == "ai.onnx.ml":
            yield from ((name, Role.OPERAND) for name in node.input)
        elif graphs := list(subgraphs_of(node)):
            for graph in graphs:
                yield from self._uses_by_subgraph(node, graph)
        elif _has_roles(node) and not _casts_to_integers(node):
            most = own if node.op_type in _SAME_VALUES else Role.OPERAND
            for position, name in enumerate(node.input):
                yield name, min(_standard_role(qualified_type(node), position), most)

    def _of_function(self, key: tuple[str, str, str]) -> list[Role]:
        if key not in self._of_functions:
            self._of_functions[key] = []  # for a call of itself, which the walker refuses
            function = self._functions[key]
            roles = self.in_body(function.node, function.output)
            self._of_functions[key] = [roles[name] for name in function.input]
        return self._of_functions[key]

    def _uses_by_subgraph(
        self, node: onnx.NodeProto, graph: onnx.GraphProto
    ) -> Iterator[tuple[str, Role]]:
        roles = self.in_graph(graph)
        yield from ((name, roles[name]) for name in roles.keys() - names_defined_by(graph))
        scans = sum(item.i for item in node.attribute if item.name == "num_scan_inputs")
        # The inputs of a Loop or Scan and of its body line up from the end, scanned ones first.
        pairs = zip(reversed(node.input), reversed(graph.input), strict=False)
        for number, (name, formal) in enumerate(pairs):
            yield name, min(roles[formal.name], Role.OPERAND if number < scans else Role.START)


def _has_roles(node: onnx.NodeProto) -> bool:
    return is_standard(node.domain) or node.domain == "com.microsoft"


def _casts_to_integers(node: onnx.NodeProto) -> bool:
    targets = (item.i for item in node.attribute if item.name == "to")
    return node.op_type == "Cast" and not _INTEGERS.isdisjoint(targets)
