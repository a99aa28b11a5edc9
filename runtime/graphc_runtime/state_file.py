"""A session's variables on disk: a safetensors file, with its format version in the metadata."""

import re
from collections.abc import Mapping
from pathlib import Path

from graphc_runtime.tensor_files import open_safetensors, usable, write_safetensors
from graphc_schema.diagnostics.feeding import foreign_state
from graphc_schema.diagnostics.files import damaged_file, newer_file
from graphc_schema.diagnostics.wording import listing
from graphc_schema.types import Array, TensorInfo

VERSION = 1
_VERSION_KEY = "graphc_state"


def write_state(path: Path, variables: Mapping[str, Array]) -> None:
    write_safetensors(path, variables, {_VERSION_KEY: str(VERSION)})


def read_state(path: Path, infos: Mapping[str, TensorInfo]) -> dict[str, Array]:
    """A safetensors file from elsewhere serves too, if it holds just these variables."""
    stored, metadata = open_safetensors(path)
    version = metadata.get(_VERSION_KEY, str(VERSION))
    if not re.fullmatch("[0-9]{1,9}", version):
        raise damaged_file(path, "state", f"`{version}` is not a format version")
    if int(version) > VERSION:
        raise newer_file(path, "state", int(version), VERSION)
    differences = []
    if missing := sorted(infos.keys() - stored.keys()):
        differences.append(f"it lacks {listing(missing)}")
    if extra := sorted(stored.keys() - infos.keys()):
        differences.append(f"it holds {listing(extra)}, which this program does not have")
    tensors = {name: usable(stored[name]) for name in infos if name in stored}
    differences += [
        f"`{name}` is {data.info} there, and {infos[name]} here"
        for name, data in tensors.items()
        if data.info != infos[name]
    ]
    if differences:
        raise foreign_state(path, "; ".join(differences[:4]))
    return {name: data.array.copy() for name, data in tensors.items()}
