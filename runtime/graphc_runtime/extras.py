"""Packages that only some features need."""

import importlib
import re
from contextlib import suppress

from graphc_schema.diagnostics.errors import BackendError
from graphc_schema.diagnostics.runs.running import missing_package


def require_extra(module: str, extra: str, purpose: str) -> None:
    """Raises `BackendError` unless the module imports. `purpose` reads as "exporting to ONNX"."""
    try:
        importlib.import_module(module)
    except Exception as error:  # a package whose parts do not match may raise anything
        is_absent = isinstance(error, ImportError) and error.name == module
        reason = None if is_absent else str(error).partition("\n")[0]
        fault = missing_package(module, purpose, reason, how_to_install(extra))
        raise BackendError(fault.diagnostics) from None


def how_to_install(extra: str) -> str:
    """By the packages' own names, which serve however graphc was installed."""
    from importlib.metadata import PackageNotFoundError, requires

    lines = []
    with suppress(PackageNotFoundError):
        lines = requires("graphc-toolchain") or []
    found = (re.fullmatch(rf"""(.+?) ?; extra == ['"]{extra}['"]""", line) for line in lines)
    packages = " ".join(f'"{match[1]}"' for match in found if match) or f'".[{extra}]"'
    return f"install the `{extra}` extra: `pip install {packages}`"
