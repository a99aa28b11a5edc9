"""The profile for ONNX Runtime and the rest of the ecosystem."""

from graphc_runtime.onnx_export.emitters import EMITTERS
from graphc_runtime.onnx_export.profile import Calls, Profile, kernel_table
from graphc_schema.ops import FAMILIES
from graphc_schema.ops.checks import ASSERT
from graphc_schema.types import DType

_NUMBERS = "f32 f64 i8 i16 i32 i64 u8 u16 u32 u64"

# What ONNX allows, and ONNX Runtime's CPU provider has a kernel for.
_KERNELS = {
    "ArgMax ArgMin ReduceMax ReduceMin": "f32 f64 i8 i32 i64 u8",
    "Less LessOrEqual Greater GreaterOrEqual ScatterElements": _NUMBERS,
    "Conv": "f32",
    "Expand": f"{_NUMBERS} f16 bool",
    "MatMul Max Min TopK": "f32 f64 i32 i64",
    "Neg": "f32 f64 i8 i16 i32 i64",
    "Pad": "f32 f64 i8 i32 i64 u8 u32 u64",
    "Where": "f32 f64 i32 i64 u8",
}

_STAND_INS = {
    DType.BOOL: (DType.U8, DType.I32),
    **dict.fromkeys((DType.I8, DType.I16, DType.U8, DType.U16), (DType.I32,)),
    # A `u64` keeps its bits, but not its order.
    **dict.fromkeys((DType.U32, DType.U64), (DType.I64,)),
    **dict.fromkeys((DType.F16, DType.BF16), (DType.F32,)),
}

STANDARD = Profile(
    opset=21,
    ir_version=10,
    emitters=EMITTERS,
    declined={
        ASSERT: "ONNX has no way to stop a run",
        **dict.fromkeys(FAMILIES["Replicas"], "standard ONNX has no replicas"),
    },
    kernels=kernel_table(_KERNELS),
    stand_ins=_STAND_INS,
    calls=Calls.FUNCTIONS,
    largest_local_constant=1024,
)
