"""Packages that only some features need."""

import importlib

from graphc_schema.diagnostics.errors import BackendError
from graphc_schema.diagnostics.runs.running import missing_package


def require_extra(module: str, extra: str, purpose: str) -> None:
    """Raises `BackendError` unless the module imports. `purpose` reads as "exporting to ONNX"."""
    try:
        importlib.import_module(module)
    except ImportError as error:
        reason = None if error.name == module else str(error)
        raise BackendError(missing_package(module, extra, purpose, reason).diagnostics) from None
