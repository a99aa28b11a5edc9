"""Programs that are too large or too deep for ONNX."""

from graphc_runtime.onnx_export.profile import Profile
from graphc_schema.ir.module import Ir


def check_limits(ir: Ir, profile: Profile) -> None:
    pass
