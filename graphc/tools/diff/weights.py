"""Which of a program's data has changed, and by how much."""

from __future__ import annotations

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import zip_longest
from typing import TypeAlias

import numpy as np

from graphc.compiler.queries.written import Written
from graphc.tools.diff.changes import Change, Distance, changes_between
from graphc.tools.inspection.weights import Weight
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ir.printer import SHOWN_DIGITS, data_text
from graphc_schema.ir.tensor import Data
from graphc_schema.types import Array

_CHUNK = 1 << 16

_Contents: TypeAlias = dict[tuple[str, str], Data]
"""The data that goes by one name, under its type and its checksum."""


def weight_changes(old: Iterable[Weight], new: Iterable[Weight]) -> list[Change]:
    """Those that have moved furthest come first. A variable or a default that only one program has
    is a change of the interface."""
    before, after = _by_name(old), _by_name(new)
    gone: dict[frozenset[tuple[str, str]], list[str]] = defaultdict(list)
    for (kind, name), contents in before.items():
        if kind == "constant" and (kind, name) not in after:
            gone[frozenset(contents)].append(name)
    changes: list[Change] = []
    for (kind, name), contents in after.items():
        if (kind, name) in before:
            changes += _changes(kind, name, before[kind, name], contents)
        elif kind == "constant" and (formers := gone[frozenset(contents)]):
            text = _text(next(iter(contents.values())))
            changes.append(Change(kind, name, text, text, former_name=formers.pop(0)))
        elif kind == "constant":
            changes += _changes(kind, name, {}, contents)
    for name in (name for names in gone.values() for name in names):
        changes += _changes("constant", name, before["constant", name], {})
    return sorted(changes, key=_urgency, reverse=True)


def file_changes(old: Written, new: Written) -> list[Change]:
    """For a library. No build of it reads the data within its graphs, or that of its imports."""
    return changes_between("file", dict(_file_checksums(old)), dict(_file_checksums(new)))


def _file_checksums(spec: Written, prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, find in spec.reads.items():
        # One that is not there is an error only for those who call its graph.
        with suppress(Fault, OSError), find().open("rb") as stream:
            checksum = hashlib.file_digest(stream, "sha256").hexdigest()
            yield prefix + name, f"sha256:{checksum[:SHOWN_DIGITS]}"
    for alias, imported in spec.imports.items():
        yield from _file_checksums(imported, f"{prefix}{alias}/")


def _urgency(change: Change) -> tuple[int, float]:
    if (distance := change.distance) is None:
        return 0, math.inf
    return distance.newly_not_finite, math.inf if distance.relative is None else distance.relative


def _by_name(weights: Iterable[Weight]) -> dict[tuple[str, str], _Contents]:
    named: dict[tuple[str, str], _Contents] = {}
    for kind, name, data in weights:
        named.setdefault((kind, name), {})[str(data.info), data.checksum] = data
    return named


def _changes(kind: str, name: str, old: _Contents, new: _Contents) -> Iterator[Change]:
    lost = [data for key, data in old.items() if key not in new]
    gained = [data for key, data in new.items() if key not in old]
    for before, after in zip_longest(lost, gained):
        change = Change(kind, name, _text(before), _text(after))
        if before and after and before.info.shape == after.info.shape:
            yield change._replace(distance=_distance(before.read(), after.read()))
        elif kind == "constant" or (kind == "default" and before and after):
            yield change


def _text(data: Data | None) -> str | None:
    return f"{data.info} = {data_text(data)}" if data else None


def _distance(old: Array, new: Array) -> Distance:
    changed = spoilt = 0
    largest = moved = whole = 0.0
    old, new = old.reshape(-1), new.reshape(-1)
    with np.errstate(all="ignore"):
        for start in range(0, old.size, _CHUNK):
            ours, theirs = old[start : start + _CHUNK], new[start : start + _CHUNK]
            changed += int(np.count_nonzero(_differs(ours, theirs)))
            before, after = ours.astype(np.float64), theirs.astype(np.float64)
            was_finite, is_finite = np.isfinite(before), np.isfinite(after)
            spoilt += int(np.count_nonzero(was_finite & ~is_finite))
            steps = _steps(ours, theirs)[was_finite & is_finite]
            largest = max(largest, float(steps.max(initial=0)))
            moved = math.hypot(moved, _norm(steps))
            whole = math.hypot(whole, _norm(np.abs(before[was_finite])))
    relative = moved / whole if whole else math.nan
    return Distance(changed, old.size, _if_finite(largest), _if_finite(relative), spoilt)


def _differs(old: Array, new: Array) -> Array:
    """By their bits, as for a checksum: a NaN is like itself, and 0 unlike -0."""
    if old.dtype != new.dtype:
        old, new = old.astype(np.float64), new.astype(np.float64)
    bits = f"u{old.itemsize}"
    return np.asarray(old.view(bits) != new.view(bits))


def _steps(old: Array, new: Array) -> Array:
    if old.dtype == new.dtype and old.dtype.kind in "iu":
        # As floats, large integers would be rounded before they are subtracted.
        gaps = np.maximum(old, new) - np.minimum(old, new)
        return np.asarray(gaps.view(f"u{old.itemsize}"), np.float64)
    return np.abs(new.astype(np.float64) - old.astype(np.float64))


def _norm(magnitudes: Array) -> float:
    """Scaled, so that no square overflows or vanishes."""
    top = float(magnitudes.max(initial=0))
    return top and top * math.sqrt(np.square(magnitudes / top).sum())


def _if_finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
