"""The constants and initial values of all variants, each stored once: in the text or in a file."""

from __future__ import annotations

import hashlib
import itertools
import math
import struct
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from graphc_runtime.backends.native.kernels.buffers import stored_type
from graphc_runtime.backends.native.kernels.strips import CACHE_LINE
from graphc_runtime.backends.native.standalone.spelling import MARK, identifier, initialiser
from graphc_runtime.backends.native.standalone.variants import Variant, test_for
from graphc_schema.types import Array
from graphc_schema.types.arrays import info_of

# Its mark, and a digest of all that follows. `are_weights` in C reads it.
_PREFIX = struct.Struct("<32s16s16x")


class Weight(NamedTuple):
    name: str
    offset: int
    elements: Array
    users: list[Variant]


class Weights:
    def __init__(self) -> None:
        self._weights: dict[bytes, Weight] = {}
        self.file_bytes = _PREFIX.size

    def add(self, array: Array, hint: str, user: Variant) -> Weight:
        """Of an array whose memory has no gaps, in the order of that memory."""
        count = math.prod(n for n, step in zip(array.shape, array.strides, strict=True) if step)
        elements = as_strided(array, (count,), (array.itemsize,))
        digest = hashlib.sha256(elements.view(np.uint8).data)
        digest.update(array.dtype.name.encode())
        if (key := digest.digest()) not in self._weights:
            name = f"{identifier(hint).lower()}_w{len(self._weights)}"
            self._weights[key] = Weight(name, self.file_bytes, elements, [])
            self.file_bytes += elements.nbytes + -elements.nbytes % CACHE_LINE
        if user not in (weight := self._weights[key]).users:
            weight.users.append(user)
        return weight

    def bytes_for(self, variant: Variant) -> int:
        return sum(x.elements.nbytes for x in self._weights.values() if variant in x.users)

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(b"".join(self._weights)).digest()[:16]

    def definitions(self, variants: Collection[Variant]) -> Iterator[str]:
        def users_of(weight: Weight) -> list[Variant]:
            return [variant for variant in variants if variant in weight.users]

        for users, group in itertools.groupby(filter(users_of, self._weights.values()), users_of):
            texts = "\n\n".join(
                f"static const _Alignas(ALIGNMENT) {stored_type(info_of(x.elements).dtype)} "
                f"{x.name}[] = {initialiser(x.elements)};"
                for x in group
            )
            yield (
                texts if len(users) == len(variants) else f"#if {test_for(users)}\n{texts}\n#endif"
            )

    def file(self) -> Iterator[bytes | memoryview]:
        yield _PREFIX.pack(f"{MARK}: weights\n".encode(), self.digest)
        for weight in self._weights.values():
            yield weight.elements.view(np.uint8).data
            yield bytes(-weight.elements.nbytes % CACHE_LINE)
