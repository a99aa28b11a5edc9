"""Printing and writing the outputs of a run."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from graphc_runtime.tensor_files import write_npz, write_safetensors
from graphc_schema.arrays import info_of
from graphc_schema.diagnostics.diagnostic import printable
from graphc_schema.types import Array, DType


def print_text(outputs: Mapping[str, Array]) -> None:
    for name, array in outputs.items():
        heading = f"{printable(name)}: {info_of(array)} ="
        shown = array.astype(np.float32) if info_of(array).dtype is DType.BF16 else array
        formatter: Any = {"bool": lambda value: str(value).lower()}
        text = np.array2string(shown, max_line_width=100, separator=", ", formatter=formatter)
        print(heading, text, sep="\n" if "\n" in text else " ")


def print_json(outputs: Mapping[str, Array]) -> None:
    """JSON has no NaN or infinity; they are printed as Python and JavaScript spell them."""
    print(json.dumps({name: array.tolist() for name, array in outputs.items()}))


def write_outputs(path: Path, outputs: Mapping[str, Array]) -> None:
    write = write_npz if path.suffix.lower() == ".npz" else write_safetensors
    write(path, outputs)
