"""Tensor programs written as data: load a spec, check it, and run it."""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"

__all__ = [
    "BackendError",
    "DType",
    "Diagnostic",
    "Error",
    "InputError",
    "Program",
    "RunError",
    "Session",
    "Spec",
    "SpecError",
    "TensorInfo",
    "check",
    "compile",
    "diff",
    "from_onnx",
    "load",
    "loads",
    "read_table",
]

if TYPE_CHECKING:
    from graphc.api import compile, from_onnx, load, loads
    from graphc.authoring.spec import Spec
    from graphc.checking import check
    from graphc.comparing import diff
    from graphc.program import Program
    from graphc_runtime.files.tables.reading import read_table
    from graphc_runtime.session import Session
    from graphc_schema.diagnostics.diagnostic import Diagnostic
    from graphc_schema.diagnostics.errors import (
        BackendError,
        Error,
        InputError,
        RunError,
        SpecError,
    )
    from graphc_schema.types import DType, TensorInfo
else:
    # Each name is imported when it is first used, so that no command pays for numpy or pydantic
    # unless it needs them.
    _HOMES = {
        **dict.fromkeys(("compile", "from_onnx", "load", "loads"), "graphc.api"),
        **dict.fromkeys(
            ("BackendError", "Error", "InputError", "RunError", "SpecError"),
            "graphc_schema.diagnostics.errors",
        ),
        **dict.fromkeys(("DType", "TensorInfo"), "graphc_schema.types"),
        "check": "graphc.checking",
        "diff": "graphc.comparing",
        "Diagnostic": "graphc_schema.diagnostics.diagnostic",
        "Program": "graphc.program",
        "read_table": "graphc_runtime.files.tables.reading",
        "Session": "graphc_runtime.session",
        "Spec": "graphc.authoring.spec",
    }
    _MODULES = ("backends", "ir")

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return importlib.import_module(f"graphc.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'graphc' has no attribute {name!r}")
        return getattr(importlib.import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return [*__all__, *_MODULES]
