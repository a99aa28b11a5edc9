"""The IR: graphs of ops on typed tensors, with Call, Loop and If sites between them."""

from graphc_schema.diagnostics.errors import IrError
from graphc_schema.diagnostics.span import Span
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op, OpId, Placement
from graphc_schema.ir.printer import print_ir
from graphc_schema.ir.provenance import Label, Origin, Role
from graphc_schema.ir.scope import Scope
from graphc_schema.ir.sites import CallSite, IfSite, LoopSite, Site
from graphc_schema.ir.table import TensorTable
from graphc_schema.ir.tensor import StreamMode, Tensor, TensorKind
from graphc_schema.ir.verifier import verify
from graphc_schema.types import DType, Size, TensorInfo
from graphc_schema.types.sizes import Bounds, Sizes

__all__ = [
    "Bounds",
    "CallSite",
    "DType",
    "Graph",
    "IfSite",
    "Ir",
    "IrError",
    "Label",
    "LoopSite",
    "Op",
    "OpId",
    "Origin",
    "Placement",
    "Role",
    "Scope",
    "Site",
    "Size",
    "Sizes",
    "Span",
    "StreamMode",
    "Tensor",
    "TensorInfo",
    "TensorKind",
    "TensorTable",
    "print_ir",
    "verify",
]
