"""A model's named dimensions as params, and the defaults to try for them."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping

import onnx

from graphc.onnx_import.names import identifier

_TRIED_SIZES = (2, 3, 4, 5, 8, 16, 32, 64, 128, 224, 256, 512, 1024)


def dimension_names(value: onnx.ValueInfoProto) -> list[int | str]:
    """Each size, or its name. One that the model leaves open is named after its input."""
    return [
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else dim.dim_param
        if dim.dim_param not in ("", "?", "None")
        else f"{identifier(value.name, 'input')}_dim{axis}"
        for axis, dim in enumerate(value.type.tensor_type.shape.dim)
    ]


def defaults_to_try(
    inputs: Iterable[onnx.ValueInfoProto], given: Mapping[str, int]
) -> Iterator[dict[str, int]]:
    """A model does not say which sizes it works for, so small ones are tried first. A dimension
    that only ever leads a shape is taken for a batch, and stays 1 for as long as it can."""
    shapes = [dimension_names(value) for value in inputs]
    names = dict.fromkeys(dim for shape in shapes for dim in shape if isinstance(dim, str))
    inner = {dim for shape in shapes for dim in shape[1:]}
    ones = dict.fromkeys(names, 1)
    # One size at 2 is for a mask as long as a past and a present of 1 each.
    candidates = [ones, *(ones | {name: 2} for name in names if name in inner)]
    for growing, size in itertools.product((inner, names), _TRIED_SIZES):
        candidates.append({name: size if name in growing else 1 for name in names})
    tried = []
    for candidate in candidates:
        sizes = candidate | dict(given)
        sizes |= {name: _sum_of_products(name, sizes) for name in names if name not in given}
        if sizes not in tried:
            tried.append(sizes)
            yield sizes


def _sum_of_products(name: str, sizes: Mapping[str, int]) -> int:
    """Exporters name a dimension `past_length + 1` to say how it follows from others."""
    addends = [[word.strip() for word in addend.split("*")] for addend in name.split("+")]
    known = {word: int(word) for word in re.findall(r"\b[0-9]{1,9}\b", name)} | dict(sizes)
    if not all(word in known for addend in addends for word in addend):
        return sizes[name]
    return sum(math.prod(known[word] for word in addend) for addend in addends)
