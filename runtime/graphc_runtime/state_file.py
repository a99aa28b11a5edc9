"""A session's variables on disk: a safetensors file, whose metadata has the format version and
a checksum."""

import re
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from graphc_runtime.tensor_files import open_safetensors, usable, write_safetensors
from graphc_schema.atomic import write_atomically
from graphc_schema.diagnostics.feeding import foreign_state
from graphc_schema.diagnostics.files import damaged_file, newer_file
from graphc_schema.diagnostics.wording import listing
from graphc_schema.types import Array, TensorInfo

VERSION = 1
# One entry holds both, as `VERSION:CHECKSUM`: the library writes several in a random order.
_STAMP_KEY = "graphc_state"


def write_state(path: Path, variables: Mapping[str, Array]) -> None:
    with write_atomically(path) as stream:
        write_safetensors(stream, variables, {_STAMP_KEY: f"{VERSION}:{_checksum(variables)}"})


def read_state(path: Path, infos: Mapping[str, TensorInfo]) -> dict[str, Array]:
    """A safetensors file from elsewhere serves too, if it holds just these variables."""
    stored, metadata = open_safetensors(path)
    version, _, checksum = metadata.get(_STAMP_KEY, str(VERSION)).partition(":")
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
    variables = {name: data.array.copy() for name, data in tensors.items()}
    if _STAMP_KEY in metadata and checksum != _checksum(variables):
        raise damaged_file(path, "state", "it is damaged: its checksum does not match")
    return variables


def _checksum(variables: Mapping[str, Array]) -> str:
    """The CRC-32 of the variables' bytes, in the order of their names."""
    checksum = 0
    for name in sorted(variables):
        contents = np.ascontiguousarray(variables[name]).reshape(-1).view(np.uint8)
        checksum = zlib.crc32(contents.data, checksum)
    return f"{checksum:08x}"
