"""The files that hold expected values: which may be written, and their new contents."""

from __future__ import annotations

import io
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from graphc.compiler.queries.spec_tests import Expectation, ExpectedFile, SpecTest
from graphc.sources.files import HUB_SCHEME
from graphc.tools.testing.values import Refusal
from graphc_runtime.files.outputs import write_npy, write_npz
from graphc_runtime.files.tensors import (
    ONLY_KEY,
    open_tensors,
    reading_safetensors,
    usable,
    write_safetensors,
)
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.files import damaged_file
from graphc_schema.diagnostics.wording import listing
from graphc_schema.types import Array

_WRITABLE = (".npy", ".npz", ".safetensors")


def key_in(file: ExpectedFile, field: str) -> str:
    return ".".join(filter(None, ((file.key or "").removesuffix("."), field)))


def check_is_ours(file: ExpectedFile, folders: list[Path]) -> None:
    """A spec must not be able to have just any file replaced."""
    if file.written.startswith(HUB_SCHEME):
        raise Refusal("its file is on Hugging Face", "expect it from a local file")
    if file.path.suffix.lower() not in _WRITABLE:
        raise Refusal(f"it writes only {listing(_WRITABLE)} files")
    if "\0" in file.written:
        raise Refusal("no file can have that name")
    if os.path.exists(file.path) and not os.path.isfile(file.path):  # noqa: PTH110, PTH113
        raise Refusal(f"`{file.written}` is not a regular file")
    if not any(Path(os.path.realpath(file.path)).is_relative_to(x.resolve()) for x in folders):
        raise Refusal(f"`{file.written}` is outside the folders that it may write to")


def names_held(expectation: Expectation, file: ExpectedFile) -> list[str]:
    """The results that a file which could not be read as expected is meant to hold: those that it
    has keys for, or else all."""
    keys = {key_in(file, field): name for name, field in expectation.fields.items()}
    try:
        stored = open_tensors(file.path) if os.path.lexists(file.path) else {}
    except Fault:
        raise Refusal(
            f"`{file.written}` cannot be read", "delete it, to have it made anew"
        ) from None
    prefix = key_in(file, "")
    held = [key for key in stored if not prefix or f"{key}.".startswith(f"{prefix}.")]
    if strays := [key for key in held if key not in keys]:
        fix = "select a tensor with `key`, or delete the file, to have it made anew"
        raise Refusal(f"`{file.written}` has {listing(strays)}, which it would have to drop", fix)
    return [keys[key] for key in held or keys]


def check_may_hold(file: ExpectedFile, key: str, test: SpecTest) -> None:
    if test.is_read(file.path, key):
        fix = "give the expected value a file or a key of its own"
        raise Refusal(f"the spec also reads it from `{file.written}` as data", fix)
    if (file.path.suffix.lower() == ".npy") != (key == ONLY_KEY):
        if key:
            raise Refusal("a `.npy` file holds one tensor, with no key", "use a `.npz` file")
        raise Refusal(f"it has no key in `{file.written}`", "add a `key`, or use a `.npy` file")


def contents_with(path: Path, suffix: str, arrays: Mapping[str, Array]) -> bytes:
    """All else that the file holds is kept."""
    stream = io.BytesIO()
    if suffix == ".npy":
        write_npy(stream, arrays[ONLY_KEY])
    elif suffix == ".npz":
        write_npz(stream, arrays)
        if path.exists():
            _copy_other_members(path, stream)
    elif path.exists():
        with reading_safetensors(path) as (stored, metadata):
            kept = {key: usable(x).array for key, x in stored.items() if key not in arrays}
        write_safetensors(stream, {**kept, **arrays}, metadata or None)
    else:
        write_safetensors(stream, arrays)
    return stream.getvalue()


def _copy_other_members(path: Path, stream: io.BytesIO) -> None:
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(stream, "a") as new:
        replaced = set(new.namelist())
        for member in old.infolist():
            try:
                if member.filename not in replaced:
                    new.writestr(member, old.read(member))
            except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
                raise damaged_file(path, ".npz", str(error)) from None
