"""The exporter for each consumer of models. Only asking for one needs onnx."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from graphc_runtime.extras import require_extra
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.runs.exporting import cannot_export

if TYPE_CHECKING:
    from graphc_runtime.backends.onnx.model import Exported
    from graphc_schema.ir.module import Ir


def exporter_for(target: str) -> Callable[[Ir], Exported]:
    if target not in ("onnx", "ipu"):
        fault = cannot_export("the program", f"there is no target {target!r}")
        raise SpecError(fault.helping("the targets are `onnx` and `ipu`").diagnostics)
    require_extra("onnx", "onnx", "exporting to ONNX")
    if target == "ipu":
        from graphc_runtime.backends.ipu.export import export_for_popart

        return export_for_popart
    from graphc_runtime.backends.onnx.model import export_model

    return export_model
