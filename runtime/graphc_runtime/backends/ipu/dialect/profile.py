"""The profile for PopART."""

from graphc_runtime.backends.ipu.dialect import collectives, indexing, networks, reductions
from graphc_runtime.backends.ipu.dialect.operators import SUBSTITUTES
from graphc_runtime.backends.ipu.dtypes import NARROWED
from graphc_runtime.backends.onnx.emitters import EMITTERS
from graphc_runtime.backends.onnx.profile import Calls, Profile, kernel_table
from graphc_schema.composites import EXPANSIONS
from graphc_schema.ops import OPS
from graphc_schema.ops.checks import ASSERT
from graphc_schema.ops.finding import FIND
from graphc_schema.types import DType

# PopART lacks the others, or rewrites them by formulas that lose digits or overflow.
_WHOLE = {OPS[name] for name in ("relu", "sigmoid", "mean", "arcsin")}

# No more than PopART's definitions list. Only 32-bit types compute, and a `u32` goes as an `i32`
# where just its bits matter.
_KERNELS = {
    "Add Sub Mul Div Mod Max Min ReduceMax ReduceMin": "f32 i32 u32",
    "Less LessOrEqual Greater GreaterOrEqual": "f32 i32 u32",
    "Abs Neg Where ReduceSum": "f32 i32",
    "Equal": "f32 i32 bool",
    "BitwiseAnd BitwiseOr BitwiseXor BitwiseNot": "i32 u32",
    "BitShift": "u32",
    "Conv MatMul": "f16 f32",
    "Gather ScatterElements DynamicUpdate": "f16 f32 i32 u32",
    "ai.graphcore.ReplicatedAllGather ai.graphcore.ReplicatedAllReduce": "f16 f32 i32 u32",
    "ai.graphcore.ReplicatedReduceScatter": "f16 f32 i32 u32",
}

_STAND_INS = {
    **dict.fromkeys((DType.BOOL, DType.I8, DType.I16, DType.U32), (DType.I32,)),
    **dict.fromkeys((DType.U8, DType.U16), (DType.I32, DType.U32)),
    DType.F16: (DType.F32,),
}

POPART = Profile(
    opset=11,
    ir_version=6,
    emitters={
        **{op: emit for op, emit in EMITTERS.items() if op not in EXPANSIONS or op in _WHOLE},
        **collectives.EMITTERS,
        **indexing.EMITTERS,
        **networks.EMITTERS,
        **reductions.EMITTERS,
    },
    declined={ASSERT: "a run on the device cannot be stopped", FIND: "it needs fixed shapes"},
    kernels=kernel_table(_KERNELS),
    stand_ins=_STAND_INS,
    calls=Calls.CALLEES,
    largest_local_constant=1024,
    narrowed=NARROWED,
    substitutes=SUBSTITUTES,
    has_small_initializers=False,
    reads_bools_twice=True,
)
