"""Brings a program to the form that the tracer takes."""

from collections.abc import Mapping, Sequence

from graphc_runtime.backends.jax.emitters import EMITTERS, linear
from graphc_runtime.transforms.fallbacks import with_fallbacks
from graphc_runtime.transforms.flatten import Flattener
from graphc_runtime.transforms.pin import pin_sizes
from graphc_runtime.transforms.pipeline import run_passes
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.creation import IOTA
from graphc_schema.ops.definition import OpDef
from graphc_schema.python_limits import deep_recursion
from graphc_schema.types.sizes import found_in


class _Flattener(Flattener):
    def should_fold(self, op: Op, operands: Sequence[Tensor]) -> bool:
        """A view costs XLA nothing, where a constant would be another array on the device."""
        return not (op.is_view or op.definition is IOTA) or op.output.info.size == 1


def prepared(ir: Ir) -> Ir:
    """For all its sizes, which so share its constants."""
    ir = _Flattener(ir).flattened()
    while lacking := {op.definition for graph in ir.graphs for op in graph.ops if _is_padded(op)}:
        emitted: set[OpDef] = {*EMITTERS} - lacking
        ir = _Flattener(with_fallbacks(ir, emitted)).flattened()
    return ir


def _is_padded(op: Op) -> bool:
    """Whether it is linear algebra on matrices whose sides data decides."""
    if op.definition not in linear.EMITTERS or not any(y.info.size for y in op.outputs):
        return False
    return bool(found_in(op.operands[0].info.shape[-2:]))


def at_sizes(ir: Ir, sizes: Mapping[str, int]) -> Ir:
    with deep_recursion():
        return run_passes(pin_sizes(ir, sizes)) if sizes else ir
