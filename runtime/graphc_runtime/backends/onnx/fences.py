"""Keeps ONNX Runtime's optimiser from the rewrites that change a result, or break the model.

Each of them joins a node to the one that reads it. A fence between the two is a `Flatten` and a
`Reshape` back: it copies nothing, and no rewrite removes it or looks through it. The runtime
inlines functions and decided branches first, so a value is also fenced where it changes graphs.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import Flag, auto

from graphc_runtime.backends.onnx.draft import Block, Node, Value
from graphc_runtime.backends.onnx.nodes import Integers, Nodes, constant, known
from graphc_runtime.backends.onnx.profile import Profile
from graphc_runtime.backends.onnx.translation import Translator
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.sites import CallSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.elementwise import ADD, CAST, DIVIDE, MULTIPLY, SUBTRACT
from graphc_schema.ops.linear.products import MATMUL
from graphc_schema.types import DType
from graphc_schema.types.sizes import Condition


class _Seen(Flag):
    """What the optimiser may take a value for."""

    NOTHING = 0
    CONSTANT = auto()
    CAST = auto()
    """Two casts become one, which rounds otherwise, or none, which a subgraph is not told. A cast
    between a transpose and a product changes places with the transpose, which can crash."""
    PRODUCT = auto()
    SCALED = auto()
    """A constant factor moves into the product beside it, and so does an overflow."""
    RECIPROCAL = auto()
    """`1 / x * y` becomes `y / x`."""
    FUSIBLE = CAST | PRODUCT | SCALED | RECIPROCAL


_OPERATORS = {"Cast": _Seen.CAST, "MatMul": _Seen.PRODUCT, "Conv": _Seen.PRODUCT}
# With a constant, these may be dropped, or become part of the node before.
_ABSORBED = {"Add", "Sub", "Mul", "Div", "BatchNormalization"}
_LEAST_F32 = 2.0**-149


class FencingTranslator(Translator):
    def __init__(self, profile: Profile, integers: Integers) -> None:
        super().__init__(profile, integers)
        self._seen: dict[Value, _Seen] = {}

    def _op(self, nodes: Nodes, operands: Sequence[Value | None]) -> Sequence[Value]:
        op, start = nodes.op, len(nodes.block.nodes)
        if isinstance(op.site, CallSite) and self._is_inlined(op.site):
            return super()._op(nodes, operands)
        if op.definition is MATMUL:
            operands = [self._widened(nodes, x) for x in filter(None, operands)]
        if hazards := self._hazards(nodes, operands):
            operands = self._fenced(nodes, filter(None, operands), op.operands, hazards)
        if op.definition in (ADD, SUBTRACT) and self._may_add_zero(nodes, operands):
            results: Sequence[Value] = [_sum(nodes, *filter(None, operands))]
        elif op.definition in (MULTIPLY, DIVIDE) and any(map(_passes_for_one, operands)):
            negated = [
                constant(-x.data.array, x.dtype) if x and x.data and _passes_for_one(x) else x
                for x in operands
            ]
            [product] = super()._op(nodes, negated)
            results = [product if all(map(_passes_for_one, operands)) else nodes("Neg", product)]
        else:
            results = super()._op(nodes, operands)
        for node in nodes.block.nodes[start:]:
            self._seen.update(dict.fromkeys(node.outputs, self._result_of(node)))
        return results

    def _both_ways(
        self, nodes: Nodes, condition: Condition, operands: Sequence[Value | None]
    ) -> Sequence[Value]:
        fenced = iter(self._fenced(nodes, filter(None, operands), nodes.op.operands))
        return super()._both_ways(nodes, condition, [x and next(fenced) for x in operands])

    def _subgraph(self, nodes: Nodes, graph: Graph, arguments: Sequence[Value]) -> list[Value]:
        results = super()._subgraph(nodes, graph, arguments)
        is_loop_body = bool(nodes.block.inputs)
        return results if is_loop_body else self._fenced(nodes, results, graph.outputs)

    def _function_body(self, nodes: Nodes, graph: Graph) -> list[Value]:
        self._seen.update(dict.fromkeys(nodes.block.inputs, _Seen.CONSTANT))
        return self._fenced(nodes, super()._function_body(nodes, graph), graph.outputs)

    def _hazards(self, nodes: Nodes, operands: Sequence[Value | None]) -> _Seen:
        """What the op's operands must not be taken for."""
        definition = nodes.op.definition
        if nodes.op.site:
            return _Seen.FUSIBLE
        if definition in (MULTIPLY, DIVIDE):
            scales = any(map(self._may_be_constant, filter(None, operands)))
            return _Seen.RECIPROCAL | (_Seen.PRODUCT if scales else _Seen.NOTHING)
        if definition is MATMUL:
            return _Seen.SCALED | _Seen.CAST
        return _Seen.CAST if definition is CAST else _Seen.NOTHING

    def _widened(self, nodes: Nodes, x: Value) -> Value:
        """Makes an emitter's cast early, so that a fence can follow it."""
        if not x.dtype.is_half or x.data:
            return x
        wide = nodes.cast(x, DType.F32)
        self._seen[wide] = _Seen.CAST | self._seen_as(x) & _Seen.CONSTANT
        return wide

    def _fenced(
        self,
        nodes: Nodes,
        values: Iterable[Value],
        tensors: Sequence[Tensor],
        hazards: _Seen = _Seen.FUSIBLE,
    ) -> list[Value]:
        def fenced(value: Value, tensor: Tensor) -> Value:
            seen = self._seen_as(value)
            if not (seen & hazards and tensor.info.size):
                return value
            behind = nodes.shaped(nodes("Flatten", value, axis=0), tensor.info.shape)
            self._seen[behind] = seen & _Seen.CONSTANT
            return behind

        return [fenced(*pair) for pair in zip(values, tensors, strict=True)]

    def _may_add_zero(self, nodes: Nodes, operands: Sequence[Value | None]) -> bool:
        """The optimiser drops `x + 0`, which is not `x` for -0. It sees an `f64` as an `f32`."""
        pairs = zip(filter(None, operands), nodes.op.operands, strict=True)
        scalars = [x for x, tensor in pairs if tensor.info.size == 1 and x.dtype.is_float]
        return bool(nodes.result.size) and any(
            self._may_be_constant(x)
            if (values := known(x)) is None
            else (abs(values.astype(float)) < _LEAST_F32).all()
            for x in scalars
        )

    def _seen_as(self, value: Value) -> _Seen:
        return _Seen.CONSTANT if value.data else self._seen.get(value, _Seen.NOTHING)

    def _may_be_constant(self, value: Value) -> bool:
        return _Seen.CONSTANT in self._seen_as(value)

    def _result_of(self, node: Node) -> _Seen:
        if isinstance(node.type, Block):
            return _Seen.CONSTANT
        inputs = list(filter(None, node.inputs))
        constants = list(filter(self._may_be_constant, inputs))
        seen = _OPERATORS.get(node.type, _Seen.NOTHING)
        if constants == inputs:
            seen |= _Seen.CONSTANT
        if node.type == "Transpose" or (constants and node.type in _ABSORBED):
            for value in inputs:
                seen |= self._seen_as(value) & _Seen.FUSIBLE
        if node.type in ("Mul", "Div") and inputs[0].dtype.is_float:
            assert node.origin
            has_scalar = any(tensor.info.size == 1 for tensor in node.origin.operands)
            scalars = [x for x in constants if (x.data.info.size == 1 if x.data else has_scalar)]
            if scalars:
                seen |= _Seen.SCALED
            if node.type == "Div" and inputs[0] in scalars:
                seen |= _Seen.RECIPROCAL
        return seen


def _passes_for_one(x: Value | None) -> bool:
    """The optimiser drops a factor that is 1 as an `f32`, but not its negative."""
    if not (x and x.data and x.dtype is DType.F64 and x.data.info.size == 1):
        return False
    return bool(0 < abs(x.data.array.item() - 1) < 2.0**-23)


def _sum(nodes: Nodes, x: Value, y: Value) -> Value:
    """An addition or a subtraction as a `Sum`, which the optimiser leaves."""
    y = nodes("Neg", y) if nodes.op.definition is SUBTRACT else y
    return nodes("Sum", x, y)
