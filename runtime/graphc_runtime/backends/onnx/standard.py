"""The profile for ONNX Runtime and the rest of the ecosystem."""

from graphc_runtime.backends.onnx.emitters import EMITTERS, fourier
from graphc_runtime.backends.onnx.profile import Calls, Profile, kernel_table
from graphc_runtime.backends.onnx.signed_zeros import SUBSTITUTES
from graphc_schema.ops import FAMILIES, OPS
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
    "Sum": "f32 f64",
    "Where": "f32 f64 i32 i64 u8",
}

_STAND_INS = {
    DType.BOOL: (DType.U8, DType.I32),
    **dict.fromkeys((DType.I8, DType.I16, DType.U8, DType.U16), (DType.I32,)),
    # A `u64` keeps its bits, but not its order.
    **dict.fromkeys((DType.U32, DType.U64), (DType.I64,)),
    **dict.fromkeys((DType.F16, DType.BF16), (DType.F32,)),
}

# ONNX Runtime's `Sigmoid` rounds small results to 0, as does its `LogSoftmax`. Its optimiser takes
# a `ReduceMean` and a `Sqrt` in the right places for a layer norm, whatever they compute.
_EXPANDED = {OPS["sigmoid"], OPS["mean"]}

STANDARD = Profile(
    opset=21,
    ir_version=10,
    emitters={op: emitter for op, emitter in EMITTERS.items() if op not in _EXPANDED}
    | fourier.EMITTERS,
    declined={
        ASSERT: "it must first be made a status",
        **dict.fromkeys(FAMILIES["Replicas"], "standard ONNX has no replicas"),
    },
    kernels=kernel_table(_KERNELS),
    stand_ins=_STAND_INS,
    calls=Calls.FUNCTIONS,
    largest_local_constant=1024,
    substitutes=SUBSTITUTES,
)
