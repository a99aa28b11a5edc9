"""The C that is written by hand. A program gets only the definitions that it uses.

A file has a comment and then definitions, with a blank line between any two. One whose name ends
in `_T` or `_vT` serves each dtype of its file. In it, `T` is that type, `U` the unsigned one of
its width, `M` the signed one and `F` the float, and `vT` and so on are their vectors. The functions
of libm take `T`.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from graphc_runtime.backends.native.kernels.buffers import standard_type
from graphc_runtime.backends.native.kernels.formulas import literal
from graphc_runtime.backends.native.kernels.kernel import Machine
from graphc_schema.types import DType

_SOURCES = Path(__file__).parents[1] / "c"
_FLOATS = DType.F32, DType.F64
_INTEGERS = tuple(dtype for dtype in DType if dtype.is_integer)
_WIDE = tuple(dtype for dtype in DType if dtype.itemsize >= 4)
_NARROW = tuple(dtype for dtype in _INTEGERS if dtype.itemsize < 4)
_LIBM = """copysign cos erf exp expm1 fabs floor fma fmod ilogb ldexp log log1p pow sin sqrt
    tanh""".split()

WORD = re.compile(r"/\*.*?\*/|\w+", re.DOTALL)
"""A comment counts as one."""
_COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
_ATTRIBUTE = re.compile(r" (__attribute__\(\(.*?\)\)(?=[ ;])|OPTIONAL)")
_DEFINED_NAME = re.compile(
    r"^(?:#define (\w+)|(?:typedef .*|\}) (\w+);$|\w[\w *]*[ *](\w+)[(\[])", re.MULTILINE
)
_TYPED_NAME = re.compile(rf"((?:\w+_)?v?)({'|'.join(DType)})")
_PLACEHOLDER = re.compile(r"((?:\w+_)?v?)([TUMF])")


def c_text(*names: str) -> str:
    return "\n".join((_SOURCES / name).read_text(encoding="utf-8") for name in names)


@cache
def definitions_in(file: str) -> dict[str, str]:
    found = {}
    for text in c_text(file).split("\n\n")[1:]:
        for groups in _DEFINED_NAME.findall(_ATTRIBUTE.sub("", _COMMENT.sub("", text))):
            found["".join(groups)] = text.strip()
    return found


@cache
def _words_for(dtype: DType) -> dict[str, str]:
    if dtype.is_integer:
        low, high = (literal(end, dtype) for end in dtype.bounds)
        element = "char" if dtype.itemsize == 1 else "short"
        return {
            "LEAST": low,
            "GREATEST": high,
            "ELEMENT": standard_type(dtype),
            "X86_ELEMENT": element,
        }
    exponent = dtype.overflow.bit_length()
    return {
        "ELEMENT": standard_type(dtype),
        "EPSILON": literal(2.0 ** (1 - dtype.precision), dtype),
        "SMALLEST": literal(2.0 ** (2 - exponent), dtype),
        "MAX_EXP": str(exponent),
        **{name: name + "f" * (dtype is DType.F32) for name in _LIBM},
    }


def specialised(word: str, dtype: DType) -> str:
    if found := _PLACEHOLDER.fullmatch(word):
        kind = {"T": dtype[0], "U": "u", "M": "i", "F": "f"}[found[2]]
        return f"{found[1]}{kind}{8 * dtype.itemsize}"
    if word.startswith("__builtin_ia32") or "PACKED" in word:
        return re.sub("[A-Z]+", lambda part: _x86_parts(dtype)[part[0]], word)
    return _words_for(dtype).get(word, word)


def _x86_parts(dtype: DType) -> dict[str, str]:
    """Of the names of instructions, and of gcc's builtins for them."""
    is_byte, letter = dtype.itemsize == 1, "b" if dtype.itemsize == 1 else "w"
    return {
        "PACKED": "ps" if dtype.itemsize == 4 else "pd",
        "GATHERED": "siv16sf" if dtype.itemsize == 4 else "div8df",
        "MODE": "qi" if is_byte else "hi",
        "FEW": "qi128" if is_byte else "hi256",
        "EXTENSION": f"{'z' if dtype.is_unsigned else 's'}x{letter}d",
        "TRUNCATION": f"d{letter}",
    }


@cache
def _instance(text: str, dtype: DType) -> str:
    return WORD.sub(lambda word: specialised(word[0], dtype), text)


class Library:
    """Definitions that keep their names. Of two files that have one, the first counts."""

    def __init__(self, machine: Machine, more: Sequence[str] = ()) -> None:
        vectors: dict[str, Collection[DType]] = {
            "functions.h": _FLOATS,
            "narrow.h": _NARROW,
            **dict.fromkeys(["vectors.h", "conversions.h"], (*_FLOATS, *_INTEGERS)),
        }
        self._files: dict[str, Collection[DType]] = {
            **(vectors if machine.vector_bytes else {"plain.h": _WIDE}),
            "floats.h": _FLOATS,
            "integers.h": _INTEGERS,
            "sorting.h": (*_FLOATS, *_INTEGERS),
            "linear/fourier.h": _FLOATS,
            **dict.fromkeys(["random.h", "sizes.h", *more], ()),
        }

    def _definition(self, name: str) -> str | None:
        typed = _TYPED_NAME.fullmatch(name)
        for file, dtypes in self._files.items():
            texts = definitions_in(file)
            if name in texts and not _PLACEHOLDER.fullmatch(name):
                return texts[name]
            if typed and typed[2] in dtypes and (text := texts.get(f"{typed[1]}T")):
                return _instance(text, DType.parse(typed[2]))
        return None

    def needed_by(self, code: Iterable[str]) -> list[str]:
        """Each after those that it uses."""
        seen: set[str] = set()

        def used_in(text: str) -> Iterator[str]:
            for word in dict.fromkeys(WORD.findall(text)):
                if word not in seen:
                    seen.add(word)
                    if definition := self._definition(word):
                        yield from used_in(definition)
                        yield definition

        return list(dict.fromkeys(found for text in code for found in used_in(text)))


def reached_from(roots: Iterable[str], definitions: Mapping[str, str]) -> list[str]:
    """Of definitions that each come after those that they use, the ones that are needed."""
    words, kept = {word for text in roots for word in WORD.findall(text)}, []
    for name, text in reversed([*definitions.items()]):
        if name in words:
            words.update(WORD.findall(text))
            kept.append(text)
    return kept[::-1]
