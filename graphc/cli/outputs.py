"""Printing the outputs of runs."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from graphc_runtime.files.rows import RowFile, Rows, whole
from graphc_schema.diagnostics.diagnostic import printable
from graphc_schema.types import Array, DType, TensorInfo

_EDGE = 3
_MOST_SHOWN_OF_A_JOB = 100


def as_text(outputs: Mapping[str, Rows]) -> str:
    entries = []
    for name, rows in outputs.items():
        info = TensorInfo(rows.dtype.name, rows.shape)
        shown, threshold = _abridged(rows) if isinstance(rows, RowFile) else (rows, None)
        shown = shown.astype(np.float32) if info.dtype is DType.BF16 else shown
        formatter: Any = {"bool": lambda value: str(value).lower()}
        text = np.array2string(shown, 100, separator=", ", formatter=formatter, threshold=threshold)
        gap = "\n" if "\n" in text else " "
        entries.append(f"{printable(name)}: {info} ={gap}{text}\n")
    return "".join(entries)


def _abridged(rows: RowFile) -> tuple[Array, int]:
    """Those that numpy shows, with one in the middle that it leaves out, and when it does so."""
    count = len(rows)
    if count <= 2 * _EDGE or math.prod(rows.shape) <= _MOST_SHOWN_OF_A_JOB:
        return rows[:], _MOST_SHOWN_OF_A_JOB
    return rows.take([range(_EDGE + 1), range(count - _EDGE, count)]), 0


def as_json(outputs: Mapping[str, Rows]) -> str:
    """JSON has no NaN or infinity; they are printed as Python and JavaScript spell them."""
    return json.dumps({name: whole(rows).tolist() for name, rows in outputs.items()}) + "\n"
