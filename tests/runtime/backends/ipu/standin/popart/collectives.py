"""The operators across replicas. In a run each replica has a thread; while loading there are none,
and every replica is taken to hold the same."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from .errors import popart_exception, popart_runtime_error

_OPERATORS = {0: np.sum, 1: np.mean, 2: np.prod, 3: np.min, 4: np.max}
_current = threading.local()


def on_each_replica(count, work):
    barrier, slots = threading.Barrier(count), [None] * count

    def live(replica):
        _current.meeting = replica, barrier, slots
        try:
            result = work(replica)
            _everyones(None)
        except BaseException:
            barrier.abort()
            raise
        return result

    if count == 1:
        return [work(0)]
    with ThreadPoolExecutor(count) as pool:
        replicas = [pool.submit(live, replica) for replica in range(count)]
    # The error of the replica that failed, and not of those that were waiting for it.
    for replica in replicas:
        if not isinstance(replica.exception(), threading.BrokenBarrierError):
            replica.result()
    return [replica.result() for replica in replicas]


def _everyones(x):
    _, barrier, slots = _current.meeting
    slots[_current.meeting[0]] = x
    barrier.wait()
    values = list(slots)
    barrier.wait()
    if len({np.shape(value) if value is not None else None for value in values}) > 1:
        raise popart_runtime_error("The replicas wait in different places, and would hang")
    return values


def _group(attributes):
    """This replica's place in its group, and the members."""
    count, stride, size = attributes["__collectiveReplicaGrouping"]
    if min(count, stride, size) < 1 or count % (stride * size):
        raise popart_exception("The number of replicas must be divisible by stride * groupSize")
    replica = getattr(_current, "meeting", [0])[0]
    place = replica // stride % size
    return place, [replica + (at - place) * stride for at in range(size)]


def _rows(x, attributes):
    count = attributes["__collectiveReplicaGrouping"][0]
    rows = _everyones(x) if hasattr(_current, "meeting") else [x] * count
    if len(rows) != count:
        raise popart_exception(f"A grouping of {count} replicas in a session of {len(rows)}")
    return np.stack([rows[member] for member in _group(attributes)[1]])


def _all_reduce(x, **attributes):
    reduce = _OPERATORS[attributes.get("__collectiveOperator", 0)]
    return np.asarray(reduce(_rows(x, attributes), axis=0), x.dtype)


def _reduce_scatter(x, **attributes):
    place, members = _group(attributes)
    padded = np.pad(_all_reduce(x, **attributes).ravel(), (0, -x.size % len(members)))
    return padded.reshape(len(members), -1)[place]


COLLECTIVES = {
    "ReplicatedAllGather": lambda x, **attributes: _rows(x, attributes).ravel(),
    "ReplicatedAllReduce": _all_reduce,
    "ReplicatedReduceScatter": _reduce_scatter,
}
