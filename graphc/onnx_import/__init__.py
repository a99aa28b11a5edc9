"""ONNX model to spec.

`model` reads the interface, and `walker` goes through the nodes. Each has a function in
`converters`, which computes with `terms`. `printer` turns the expressions of those into a spec.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphc_runtime.extras import require_extra
from graphc_schema.diagnostics.errors import BackendError, SpecError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.span import whole_file

if TYPE_CHECKING:
    from onnx import ModelProto

    from graphc.onnx_import.model.request import Request


def read_request(
    model: ModelProto | str | os.PathLike[str],
    params: Mapping[str, object],
    freeze: Mapping[str, Any],
    root: str | os.PathLike[str] | None,
) -> Request:
    """Raises `SpecError`, also where onnx, which the other modules import, is not installed."""
    try:
        require_extra("onnx", "onnx", "reading an ONNX model")
    except BackendError as error:
        raise SpecError(error.diagnostics) from None
    from graphc.onnx_import.model.request import Request

    source = Path(model) if isinstance(model, str | os.PathLike) else model
    with raising(SpecError, whole_file(str(source) if isinstance(source, Path) else "<model>")):
        return Request(source, params, freeze, None if root is None else Path(root))
