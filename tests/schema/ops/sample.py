"""What the table of samples consists of, and the arrays that samples are made from."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

NUMPY = {
    "bool": np.dtype(bool),
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
}
FLOATS = ("f32", "f64", "f16", "bf16")
SIGNED = ("i32", "i64", "i8", "i16")
INTEGERS = (*SIGNED, "u8", "u16", "u32", "u64")
NUMBERS = FLOATS + INTEGERS
BITS = (*INTEGERS, "bool")
ALL = (*NUMBERS, "bool")

_NAMES = {dtype: name for name, dtype in NUMPY.items()}


def dtype_name(array):
    return _NAMES[array.dtype]


def type_of(array):
    return f"{dtype_name(array)}{list(array.shape)}"


def spelled(value):
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(spelled, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps(value)


@dataclass(frozen=True)
class Sample:
    """A use of an op. `reference` takes the arguments, with floats widened to f64, and the
    keywords. Its value is wrapped or rounded to `gives`, the dtype of the result."""

    op: str
    reference: Callable
    arguments: tuple
    keywords: dict
    gives: str | tuple[str, ...]
    """A tuple where the op has several results."""
    ulps: float = 0
    """The error allowed, in units of the last place of the result's magnitude plus `scale`."""
    scale: float = 0
    form: str | None = None
    """The expression, with `{}` for each argument, where it is not a plain call."""

    def source(self):
        """The expression, and the array for each name in it."""
        arrays = {}

        def write(value):
            if isinstance(value, list):
                return f"[{', '.join(map(write, value))}]"
            if not isinstance(value, np.ndarray):
                return spelled(value)
            name = f"x{len(arrays)}"
            arrays[name] = value
            return name

        parts = list(map(write, self.arguments))
        if self.form:
            return self.form.format(*parts), arrays
        parts += [f"{name}={write(value)}" for name, value in self.keywords.items()]
        return f"{self.op}({', '.join(parts)})", arrays

    def __str__(self):
        text, arrays = self.source()
        return " ".join([text, *map(type_of, arrays.values())])


def sample(op, reference, *arguments, gives=None, ulps=0, scale=0, form=None, **keywords):
    """Unless `gives` says otherwise, the result has the dtype of the first array."""
    if gives is None:
        first = arguments[0][0] if isinstance(arguments[0], list) else arguments[0]
        gives = dtype_name(first)
    return Sample(op, reference, arguments, keywords, gives, ulps, scale, form)


@dataclass(frozen=True)
class Refusal:
    """An expression that gives a diagnostic with this code, and with these words in it."""

    code: str
    words: str
    text: str
    arrays: dict = field(default_factory=dict)

    def __str__(self):
        return " ".join([self.text, *map(type_of, self.arrays.values())])


def rejected(code, words, text, **types):
    """Each type is the shape of an f32 tensor, or an array."""
    arrays = {
        name: given if isinstance(given, np.ndarray) else np.zeros(given, np.float32)
        for name, given in types.items()
    }
    return Refusal(code, words, text, arrays)


def failing(code, words, text, **arrays):
    return Refusal(code, words, text, arrays)


def array(dtype, values):
    if dtype in FLOATS:
        values = np.array(values, np.float64)
    return np.array(values, NUMPY[dtype])


def data(dtype, *shape, seed=0):
    """Small values of both signs. Those of an integer dtype repeat, which gives ties."""
    generator = np.random.default_rng([seed, *shape])
    if dtype in FLOATS:
        return array(dtype, generator.normal(size=shape))
    low, high = (-4, 5) if dtype in SIGNED else (0, 2 if dtype == "bool" else 9)
    return array(dtype, generator.integers(low, high, shape))


def edges(dtype):
    """The values at which implementations go wrong."""
    if dtype == "bool":
        return array(dtype, [False, True])
    if dtype in FLOATS:
        info = ml_dtypes.finfo(NUMPY[dtype])
        extremes = [float(info.max), -float(info.max), float(info.smallest_normal)]
        plain = [0.0, -0.0, 1, -1, 0.5, -2.5, 3, 1.5, 1e-3, 100, -20]
        return array(dtype, [*plain, *extremes, math.inf, -math.inf, math.nan])
    info = np.iinfo(NUMPY[dtype])
    values = [0, 1, 2, 7, info.bits - 1, info.bits, info.max // 2 + 1, info.max]
    return array(dtype, values + ([-1, -3, info.min + 1, info.min] if info.min else []))


def by_element(function):
    """Applies a function of Python's numbers, whose integers never overflow, with broadcasting."""

    def apply(*operands):
        objects = [np.asarray(operand).astype(object) for operand in operands]
        return np.frompyfunc(function, len(objects), 1)(*objects)

    return apply
