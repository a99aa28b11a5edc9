"""The 64-bit integers that are seen not to fit 32 bits before any run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from graphc_runtime.backends.ipu.dtypes import NARROWED
from graphc_runtime.backends.ipu.transforms.ranges import truncated_results
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.ipu_support import op_not_on_ipu, too_wide_for_ipu
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.places import found_at, place_of
from graphc_schema.ir.sites import LoopSite
from graphc_schema.ir.tensor import Tensor, TensorKind
from graphc_schema.ops.elementwise import BITWISE_NOT
from graphc_schema.types import DType


def stream_name(tensor: Tensor) -> str:
    return f"the {'variable' if tensor.kind is TensorKind.VARIABLE else 'input'} `{tensor.id}`"


def narrowing_faults(ir: Ir, ops: Sequence[Op]) -> Iterator[Fault]:
    for tensor in filter(_is_narrowed, (*ir.main.inputs, *ir.variables)):
        role = "initial value" if tensor.kind is TensorKind.VARIABLE else "default"
        if fault := _misfit(f"the {role} of {stream_name(tensor)}", tensor):
            yield fault.at(tensor.span)
    constants = {t: t.producer for t in ir.main.results if t.is_constant}
    for op in ops:
        # A loop's bound has a diagnostic of its own.
        loop = op.site if isinstance(op.site, LoopSite) else None
        read = (*loop.carried, *loop.scanned, *loop.fixed) if loop else op.operands
        for tensor in (*read, *(t for graph in op.called_graphs for t in graph.outputs)):
            if tensor.is_constant:
                constants.setdefault(tensor, op)
    for tensor, reader in constants.items():
        if _is_narrowed(tensor) and (fault := _misfit("this constant", tensor)):
            yield fault.at(place_of(tensor) or place_of(reader or tensor))
    for op in ops:
        is_inversion = op.definition is BITWISE_NOT and op.output.info.dtype is DType.U64
        if is_inversion and op.output not in truncated_results(op.graph):
            reason = "it sets the high 32 bits, which the IPU does not hold"
            yield found_at(op_not_on_ipu("`~` on `u64`", reason, "use `u32`"), op)


def _is_narrowed(tensor: Tensor) -> bool:
    return tensor.info.dtype in NARROWED and tensor.info.fixed_size > 0


def _misfit(what: str, tensor: Tensor) -> Fault | None:
    dtype = tensor.info.dtype
    low, high = NARROWED[dtype].bounds
    for value in (int(tensor.data.max()), int(tensor.data.min())) if tensor.has_data else ():
        if not low <= value <= high:
            return too_wide_for_ipu(what, value, dtype, NARROWED[dtype])
    return None
