"""Brings the outputs of a run to the host."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, pairwise
from types import SimpleNamespace
from typing import Any

import jax.numpy as jnp
import numpy as np

from graphc_schema.types import Array, FixedShape

_SMALLEST_UNCOPIED_BYTES = 32 << 10


class Parcels:
    """Each array that comes from a device has a cost, so small outputs of a dtype come as one."""

    def __init__(self, outputs: int, may_join: bool) -> None:
        self._outputs, self._may_join = outputs, may_join
        self._alone: list[int] = []
        self._joined: list[list[tuple[int, slice, FixedShape]]] = []

    def packed(self, results: Sequence[Any]) -> list[Any]:
        """While tracing. An output that is joined to others leaves None. Parcels go last."""
        small, sent = defaultdict(list), [*results]
        for at, x in enumerate(results[: self._outputs]):
            if self._may_join and x.nbytes < _SMALLEST_UNCOPIED_BYTES:
                small[x.dtype].append(at)
        self._joined = []
        for group in (group for group in small.values() if len(group) > 1):
            ends = pairwise(accumulate((results[at].size for at in group), initial=0))
            self._joined.append([(at, slice(*next(ends)), results[at].shape) for at in group])
            sent.append(jnp.concatenate([results[at].ravel() for at in group]))
            for at in group:
                sent[at] = None
        self._alone = [at for at in range(self._outputs) if sent[at] is not None]
        return sent

    def unpack(self, results: list[Any]) -> None:
        """In place. The updates stay on the device."""
        for at in self._alone:
            results[at] = _on_host(results[at])
        for pieces in self._joined[::-1]:
            parcel = np.asarray(results.pop())
            for at, span, shape in pieces:
                results[at] = parcel[span].reshape(shape).copy()


def _on_host(result: Any) -> Array:
    """An array that can be written to. Nothing else will read the memory that JAX lends it."""
    lent = np.asarray(result)
    if lent.nbytes < _SMALLEST_UNCOPIED_BYTES or not lent.flags.c_contiguous:
        return lent.copy()
    layout = {"data": (lent.ctypes.data, False), "shape": (lent.nbytes,), "typestr": "|u1"}
    owner = SimpleNamespace(__array_interface__=layout, memory=lent)
    return np.asarray(owner).view(lent.dtype).reshape(lent.shape)
