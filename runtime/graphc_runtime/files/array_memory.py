"""Arrays as they lie in memory, to keep them with their strides and with what they share."""

import bisect
import io
import json
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds

from graphc_schema.types import DTYPE_NAMES, Array, DType, TensorInfo
from graphc_schema.types.arrays import read_array

Place: TypeAlias = Sequence[Any]
"""A block's number, an offset in it, a dtype, a shape and strides, as JSON can hold them."""

MOST_KEPT_BYTES = 8 << 20
"""Of the arrays in one entry of the cache."""
_CACHE_LINE = 64


class Memory:
    """`blocks` are the bytes that the arrays span, with those that overlap joined. Their order
    follows that of the arrays, and not their addresses."""

    def __init__(self, arrays: Sequence[Array]) -> None:
        spans: list[list[int]] = []
        for low, high, at in sorted((*byte_bounds(x), at) for at, x in enumerate(arrays) if x.size):
            if spans and low < spans[-1][1]:
                spans[-1][1:] = max(high, spans[-1][1]), min(at, spans[-1][2])
            else:
                spans.append([low, high, at])
        spans.sort(key=lambda span: span[2])
        self.blocks = [_bytes_between(low, high, arrays[at]) for low, high, at in spans]
        self._spans = sorted((low, high, number) for number, (low, high, _) in enumerate(spans))

    def place_of(self, view: Array) -> Place | None:
        """None for one that lies elsewhere."""
        layout = DTYPE_NAMES[view.dtype.name], view.shape, view.strides
        if not view.size:
            return [None, 0, *layout]
        first, last = byte_bounds(view)
        if at := bisect.bisect_right(self._spans, first, key=lambda span: span[0]):
            low, high, number = self._spans[at - 1]
            if last <= high:
                return [number, view.ctypes.data - low, *layout]
        return None


def _bytes_between(low: int, high: int, owner: Array) -> Array:
    interface = {"version": 3, "data": (low, True), "shape": (high - low,), "typestr": "|u1"}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))


def array_at(place: Place, blocks: Sequence[Array]) -> Array:
    number, offset, dtype, shape, strides = place
    block = np.empty(0, np.uint8) if number is None else blocks[number]
    return np.ndarray(shape, DTYPE_NAMES[dtype].numpy, block.data, offset, strides)


def to_bytes(document: object, blocks: Sequence[Array] = ()) -> bytes:
    """A line of JSON, and then the blocks, each as far into a cache line as it is now."""
    spans, body = [], bytearray()
    for block in blocks:
        body += bytes((block.ctypes.data - len(body)) % _CACHE_LINE)
        spans.append((len(body), len(body) + block.size))
        body += block.data
    return json.dumps([document, spans], separators=(",", ":")).encode() + b"\n" + body


def from_bytes(contents: bytes) -> tuple[Any, list[Array]]:
    end = contents.index(b"\n") + 1
    document, spans = json.loads(contents[:end])
    body = read_array(io.BytesIO(contents), end, TensorInfo(DType.U8, (len(contents) - end,)))
    return document, [body[low:high] for low, high in spans]
