"""The arithmetic of the collectives. Each element is reduced in the order of the replicas, so the
result does not depend on timing, nor on how the replicas are shared among ranks."""

from collections.abc import Iterable, Sequence

import numpy as np

from graphc_runtime.replicas.ranks import ALONE, Ranks
from graphc_schema.ir.op import Op
from graphc_schema.ops.collectives import ALL_GATHER, REDUCE_SCATTER, Grouping
from graphc_schema.types import Array

_UFUNCS: dict[str, np.ufunc] = {
    "sum": np.add,
    "mean": np.add,
    "max": np.maximum,
    "min": np.minimum,
    "prod": np.multiply,
}
# Up to here one round of messages costs less than two rounds of fewer bytes.
_MOST_GATHERED_BYTES = 256 << 10


def combine(op: Op, rows: Sequence[Array], ranks: Ranks) -> Sequence[Array]:
    """The flat result for each replica of this process, from their flat operands."""
    grouping = Grouping.of(**op.attrs)
    if grouping.is_whole:
        return _within_group(op, rows, ranks)
    everyones, results = ranks.gather(rows), dict[int, Array]()
    for group in grouping.groups:
        own = _within_group(op, [everyones[replica] for replica in group], ALONE)
        results.update(zip(group, own, strict=True))
    return [results[ranks.index * len(rows) + at] for at in range(len(rows))]


def _within_group(op: Op, rows: Sequence[Array], ranks: Ranks) -> Sequence[Array]:
    if op.definition is ALL_GATHER:
        return [ranks.gather(rows).reshape(-1)] * len(rows)
    if op.definition is REDUCE_SCATTER:
        return np.split(_reduced_share(op, rows, ranks), len(rows))
    if ranks.size == 1:
        total = _reduced(op, rows)
    elif rows[0].nbytes * len(rows) * ranks.size <= _MOST_GATHERED_BYTES:
        total = _reduced(op, ranks.gather(rows))
    else:
        total = ranks.gather([_reduced_share(op, rows, ranks)]).reshape(-1)[: rows[0].size]
    return [total] * len(rows)


def _reduced_share(op: Op, rows: Sequence[Array], ranks: Ranks) -> Array:
    """This rank's equal share of the result, which is padded to be divisible."""
    if ranks.size == 1:
        return _reduced(op, rows)
    width = -(-rows[0].size // ranks.size)
    parts = np.zeros((ranks.size, len(rows), width), rows[0].dtype)
    for rank, block in enumerate(parts):
        for target, row in zip(block, rows, strict=True):
            part = row[rank * width : (rank + 1) * width]
            target[: part.size] = part
    return _reduced(op, ranks.exchange(parts).reshape(ranks.size * len(rows), width))


def _reduced(op: Op, rows: Iterable[Array]) -> Array:
    dtype, ufunc = op.output.info.dtype, _UFUNCS[op.attrs["op"]]
    first, *others = rows
    total: Array = first.astype(np.float32 if dtype.is_half else dtype.numpy)
    with np.errstate(all="ignore"):
        for row in others:
            ufunc(total, row.astype(total.dtype, copy=False), out=total)
        if op.attrs["op"] == "mean":
            total /= 1 + len(others)
        return total.astype(dtype.numpy, copy=False)
