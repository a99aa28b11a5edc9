"""A model's named dimensions as params, and the defaults to try for them."""

import itertools
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TypeAlias

import onnx

from graphc.onnx_import.names import Namer, identifier

Declared: TypeAlias = Sequence[int | str]
"""For each axis of an input, its size or the name of that."""

_TRIED_SIZES = (2, 3, 4, 5, 8, 16, 32, 64, 128, 224, 256, 512, 1024)


def declared_shapes(inputs: Sequence[onnx.ValueInfoProto]) -> dict[str, Declared]:
    """A dimension that the model leaves open is named after its input, and unlike any other."""
    dims = {value.name: value.type.tensor_type.shape.dim for value in inputs}
    namer = Namer(dim.dim_param for shape in dims.values() for dim in shape)

    def declared(name: str, axis: int, dim: onnx.TensorShapeProto.Dimension) -> int | str:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return dim.dim_value
        if dim.dim_param not in ("", "?", "None"):
            return dim.dim_param
        return namer.fresh(f"{identifier(name, 'input')}_dim{axis}")

    return {
        name: [declared(name, axis, dim) for axis, dim in enumerate(shape)]
        for name, shape in dims.items()
    }


def defaults_to_try(
    shapes: Collection[Declared], given: Mapping[str, int]
) -> Iterator[dict[str, int]]:
    """A model does not say which sizes it works for, so small ones are tried first. A dimension
    that only ever leads a shape is taken for a batch, and stays 1 for as long as it can."""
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
