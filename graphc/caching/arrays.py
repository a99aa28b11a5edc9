"""The data of a cached program. Weights stay in their files, and an entry says where."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from graphc.sources.files import Files
from graphc_runtime.files.array_memory import MOST_KEPT_BYTES, Memory, array_at
from graphc_runtime.files.tensors import usable
from graphc_schema.ir.formats.encoding import Json
from graphc_schema.ir.formats.gcir import data_at
from graphc_schema.ir.tensor import Data
from graphc_schema.reads import FileVersion
from graphc_schema.types import Array, TensorInfo

# Up to this size, the optimiser makes constants that are views of others.
_LARGEST_UNSOUGHT_BYTES = 16 << 10
_SAMPLE_BYTES = 64
_BYTES_BETWEEN_SAMPLES = 1024


def homes_of(arrays: Iterable[Data], files: Files) -> tuple[list[Json], list[Array]] | None:
    """Where each will be found again, and the blocks of those that the entry must hold itself. None
    if these are too large."""
    homes: dict[Data, Json] = dict.fromkeys(arrays)
    for (method, *words), answer in files.answers.items():
        if method == "tensors":
            held = {x: [method, *map(str, words), key] for key, x in answer.items() if x in homes}
            homes.update(held)
    for file in files.models:
        # Data of a subclass is computed, and may be vast.
        sought = [x for x, home in homes.items() if not home and type(x) is Data]
        sought = [x for x in sought if x.info.fixed_nbytes > _LARGEST_UNSOUGHT_BYTES]
        homes.update({x: ["model", str(file.path), at] for x, at in _offsets(sought, file).items()})
    homeless = [data for data, home in homes.items() if not home]
    if sum(data.info.fixed_nbytes for data in homeless) > MOST_KEPT_BYTES:
        return None
    memory = Memory([data.array for data in homeless])
    homes.update({data: ["entry", memory.place_of(data.array)] for data in homeless})
    return list(homes.values()), memory.blocks


def data_in(home: Json, info: TensorInfo, files: Files, blocks: Sequence[Array]) -> Data:
    match home:
        case "tensors", written, folder, key:
            return usable(files.tensors(written, Path(folder), None)[key])
        case "model", path, offset:
            return data_at(files.model(Path(path)), offset, info)
    return Data(info, partial(array_at, home[1], blocks))


def _offsets(arrays: Sequence[Data], file: FileVersion) -> dict[Data, int]:
    """Of those whose bytes stand in the file. One pass samples it, and an array that is there holds
    one of the samples, near its middle."""
    if not arrays:
        return {}
    with file.open() as stream:
        contents = stream.read()
    starts = range(0, len(contents), _BYTES_BETWEEN_SAMPLES)
    samples, offsets = {contents[at : at + _SAMPLE_BYTES]: at for at in starts}, {}
    for data in arrays:
        own = data.array.tobytes()
        for at in range(len(own) // 2, len(own) // 2 + _BYTES_BETWEEN_SAMPLES):
            offset = samples.get(own[at : at + _SAMPLE_BYTES], -1) - at
            if offset >= 0 and contents.startswith(own, offset):
                offsets[data] = offset
                break
    return offsets
