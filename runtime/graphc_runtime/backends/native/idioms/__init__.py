"""Groups of ops that one kernel does better than theirs would. Each becomes an op of its own, which
only this back end knows."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from graphc_runtime.backends.native.idioms.attention import attention
from graphc_runtime.backends.native.idioms.matching import Mismatch, Rewrite
from graphc_runtime.backends.native.idioms.narrow import NarrowFlattener
from graphc_runtime.backends.native.idioms.quantised import byte_product, quantised_product
from graphc_runtime.transforms.common_subexpressions import merge_common_subexpressions
from graphc_runtime.transforms.dead_code import remove_dead_code
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import CAST
from graphc_schema.ops.linear.products import MATMUL
from graphc_schema.ops.networks import SOFTMAX
from graphc_schema.ops.quantisation import DEQUANTIZE

# By the op that ends them. Each raises `Mismatch` for an op that it does not describe.
_IDIOMS: dict[OpDef, Sequence[Callable[[Op], Rewrite]]] = {
    MATMUL: (attention, byte_product, quantised_product),
    CAST: (byte_product,),
}
_TELLING_COMPOSITES = SOFTMAX, DEQUANTIZE


def flatten_with_idioms(ir: Ir) -> Ir:
    """They may span calls, so they are looked for once those are inlined."""
    flat = NarrowFlattener(ir, _TELLING_COMPOSITES).flattened()
    rewrites, ops = dict[Op, Rewrite](), [op for graph in flat.graphs for op in graph.ops]
    for op in ops:
        for idiom in _IDIOMS.get(op.definition, ()):
            with suppress(Mismatch):
                rewrites[op] = idiom(op)
                break
    if rewrites:
        # The layers of a model mostly share a mask, and so all that is derived from it.
        flat = remove_dead_code(merge_common_subexpressions(_Replacer(flat, rewrites).run()))
    elif not any(op.definition in _TELLING_COMPOSITES for op in ops):
        return flat
    return NarrowFlattener(flat).flattened()


class _Replacer(Rewriter):
    def __init__(self, source: Ir, rewrites: dict[Op, Rewrite]) -> None:
        super().__init__(source)
        self._rewrites = rewrites

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        if op not in self._rewrites:
            return super().rewrite_op(op, copy)
        build = Builder(copy.target, op, {})
        result = self._rewrites[op](lambda tensor: Term(build, copy[tensor]))
        result.tensor.label = op.output.label
        return [result.tensor]
