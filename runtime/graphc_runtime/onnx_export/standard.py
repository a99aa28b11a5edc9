"""The profile for ONNX Runtime and the rest of the ecosystem."""

from graphc_runtime.onnx_export.emitters import EMITTERS
from graphc_runtime.onnx_export.profile import Calls, Profile
from graphc_schema.ops.checks import ASSERT
from graphc_schema.types import DType


def _dtypes(names: str) -> frozenset[DType]:
    return frozenset(map(DType.parse, names.split()))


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

STANDARD = Profile(
    opset=21,
    ir_version=10,
    emitters=EMITTERS,
    declined={ASSERT: "ONNX has no way to stop a run"},
    kernels={type: _dtypes(names) for types, names in _KERNELS.items() for type in types.split()},
    calls=Calls.FUNCTIONS,
    largest_local_constant=1024,
)
