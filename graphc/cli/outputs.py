"""Printing and writing the outputs of a run."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from graphc_runtime.files.tensors import write_npz, write_safetensors
from graphc_schema.atomic import write_atomically
from graphc_schema.diagnostics.diagnostic import printable
from graphc_schema.types import Array, DType
from graphc_schema.types.arrays import info_of


def as_text(outputs: Mapping[str, Array]) -> str:
    entries = []
    for name, array in outputs.items():
        shown = array.astype(np.float32) if info_of(array).dtype is DType.BF16 else array
        formatter: Any = {"bool": lambda value: str(value).lower()}
        text = np.array2string(shown, max_line_width=100, separator=", ", formatter=formatter)
        gap = "\n" if "\n" in text else " "
        entries.append(f"{printable(name)}: {info_of(array)} ={gap}{text}\n")
    return "".join(entries)


def as_json(outputs: Mapping[str, Array]) -> str:
    """JSON has no NaN or infinity; they are printed as Python and JavaScript spell them."""
    return json.dumps({name: array.tolist() for name, array in outputs.items()}) + "\n"


@contextmanager
def writing_outputs(path: Path, outputs: Mapping[str, Array]) -> Iterator[None]:
    """The file takes its place only if the block succeeds."""
    write = write_npz if path.suffix.lower() == ".npz" else write_safetensors
    with write_atomically(path) as stream:
        write(stream, outputs)
        stream.flush()
        yield
