"""What a run needs beside its libraries. With that in the cache, no C has to be written to find
them."""

import ctypes
import hashlib
import json
from collections.abc import Sequence
from typing import NamedTuple

from graphc_runtime.backends.native.host.cache import cached_libraries
from graphc_runtime.backends.native.host.toolchain import Toolchain
from graphc_runtime.backends.native.kernels.strips import in_strips
from graphc_runtime.files.array_memory import (
    MOST_KEPT_BYTES,
    Memory,
    array_at,
    from_bytes,
    to_bytes,
)
from graphc_runtime.files.cache_entries import digest, is_usable, recall, remember
from graphc_runtime.files.fingerprints import this_installation
from graphc_schema.diagnostics.errors import Error
from graphc_schema.ir.formats.encoding import Encoder
from graphc_schema.ir.module import Ir
from graphc_schema.python_limits import collection_paused, deep_recursion
from graphc_schema.types import Array

_FOLDER = "manifests"


class Manifest(NamedTuple):
    libraries: Sequence[str]
    """The keys of the program's and of the host's."""
    entry_point: str
    measuring: str
    arena_bytes: int
    """Of a program without sizes."""
    measures: int
    result_measures: Sequence[int]
    """Which of them is each open dimension of the results."""
    found: Sequence[str]
    """The sizes that data decides, which are the first of them."""
    capacity_measures: Sequence[int]
    """Which is the capacity of each of those, and then that of each result with such a size."""
    places: str
    """A digest, by which to know them again."""
    in_place: Sequence[str]
    """The variables that a run changes where they lie. Their results' buffers are journals."""


class Constant(NamedTuple):
    array: Array
    packed_from: tuple[Array, str] | None


class Loaded(NamedTuple):
    manifest: Manifest
    libraries: Sequence[ctypes.CDLL]
    constants: Sequence[Array]


class ManifestEntry:
    """The place in the cache for one program. Any constant's values may have gone into the C, and
    so may the way it lies in memory."""

    def __init__(self, key: str, memory: Memory) -> None:
        self._key, self._memory = key, memory

    @staticmethod
    @deep_recursion()
    @collection_paused()
    def of(ir: Ir, toolchain: Toolchain, threads: int) -> "ManifestEntry | None":
        if not (installation := this_installation()) or not is_usable(_FOLDER):
            return None
        tensors = (tensor for graph in ir.graphs for tensor in graph.tensors.values())
        try:
            arrays = [tensor.data for tensor in tensors if tensor.is_constant]
        except (Error, MemoryError):
            # It may be one that nothing needs.
            return None
        memory, program = Memory(arrays), Encoder(lambda name: "").program(ir)
        layouts = [(memory.place_of(array), array.flags.aligned) for array in arrays]
        facts = installation, toolchain.identity, threads, program, layouts
        hashed = hashlib.sha256(json.dumps(facts).encode())
        for block in memory.blocks:
            hashed.update(block.data)
        return ManifestEntry(digest(hashed.digest()), memory)

    def load(self) -> Loaded | None:
        if not (contents := recall(_FOLDER, self._key)):
            return None
        (fields, recipes), own_blocks = from_bytes(contents)
        manifest = Manifest(*fields)
        if not (libraries := cached_libraries(manifest.libraries)):
            return None
        constants = []
        for is_own, place, packing in recipes:
            array = array_at(place, own_blocks if is_own else self._memory.blocks)
            constants.append(in_strips(array, packing) if packing else array)
        return Loaded(manifest, libraries, constants)

    def keep(self, manifest: Manifest, constants: Sequence[Constant]) -> None:
        """It holds the constants that are no view of the IR's, unless those are too large."""
        views = [x.packed_from[0] if x.packed_from else x.array for x in constants]
        places = list(map(self._memory.place_of, views))
        own = Memory([view for view, place in zip(views, places, strict=True) if not place])
        if sum(block.size for block in own.blocks) <= MOST_KEPT_BYTES:
            recipes = [
                (
                    not place,
                    place or own.place_of(view),
                    constant.packed_from and constant.packed_from[1],
                )
                for view, place, constant in zip(views, places, constants, strict=True)
            ]
            remember(_FOLDER, self._key, to_bytes([manifest, recipes], own.blocks))
