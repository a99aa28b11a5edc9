"""What two versions of some plain data have in common."""

from collections import defaultdict, deque
from collections.abc import Hashable, Mapping, Sequence
from typing import Any


def is_same(old: object, new: object) -> bool:
    """Unlike `==`, this tells 1 from 1.0 and from true, and finds a NaN the same as another."""
    return old is new or _fingerprint(old) == _fingerprint(new)


def _fingerprint(data: object) -> Hashable:
    if isinstance(data, dict):
        return frozenset((key, _fingerprint(value)) for key, value in data.items())
    if isinstance(data, list):
        return tuple(map(_fingerprint, data))
    return repr(data) if isinstance(data, str | int | float | None) else id(data)


def predecessors(old: Sequence[Any], new: Sequence[Any]) -> list[int | None]:
    """For each new item, the old one that it is or was made from."""
    if len(old) == len(new) and all(isinstance(item, int | float) for item in old):
        return list(range(len(old)))
    found = _equals(old, new)
    free = set(range(len(old))) - set(found.values())
    for j, i in _likest_first(_mappings(old, free), _mappings(new, range(len(new)) - found.keys())):
        if j not in found and i in free:
            found[j] = i
            free.remove(i)
    for j in range(len(new)):
        if j not in found and (i := found.get(j - 1, j - 1) + 1) in free:
            found[j] = i
            free.remove(i)
    return [found.get(j) for j in range(len(new))]


def _equals(old: Sequence[Any], new: Sequence[Any]) -> dict[int, int]:
    places: dict[Hashable, deque[int]] = defaultdict(deque)
    for i, item in enumerate(old):
        places[_fingerprint(item)].append(i)
    return {j: same.popleft() for j, item in enumerate(new) if (same := places[_fingerprint(item)])}


def _mappings(items: Sequence[Any], indices: set[int]) -> dict[int, set[Hashable]]:
    """The keys and the entries of each."""
    return {
        i: {*items[i], *((key, _fingerprint(value)) for key, value in items[i].items())}
        for i in indices
        if isinstance(items[i], dict)
    }


def _likest_first(
    old: Mapping[int, set[Hashable]], new: Mapping[int, set[Hashable]]
) -> list[tuple[int, int]]:
    scored = ((-len(old[i] & new[j]), abs(i - j), j, i) for i in old for j in new)
    return [(j, i) for shared, _, j, i in sorted(scored) if shared]
