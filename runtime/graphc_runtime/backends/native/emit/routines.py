"""C that is written by hand, once for both float types. A program gets only what it uses.

A file of routines has a comment and then definitions, with a blank line between any two. `T` is the
type, also at the end of a name as in `load_vT`, and the functions of libm take that type.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cache

from graphc_runtime.backends.native.emit.unit import Unit, c_text
from graphc_runtime.backends.native.kernels.formulas import literal
from graphc_schema.types import DType

_LIBM = ("copysign", "fabs", "ilogb", "ldexp", "sqrt")
_DEFINED_NAME = re.compile(r"\w+_T(?=[(;])")
_WORD = re.compile(r"/\*.*?\*/|\w+", re.DOTALL)


@cache
def _definitions(*files: str) -> dict[str, str]:
    texts = (text.strip() for file in files for text in c_text(file).split("\n\n")[1:])
    return {_DEFINED_NAME.findall(text)[0]: text for text in texts}


class Routines:
    def __init__(
        self, unit: Unit, files: Sequence[str], dtype: DType, words: Mapping[str, object]
    ) -> None:
        """`words` are replaced in the text, as macros would be."""
        exponent = dtype.overflow.bit_length()
        self._unit, self._dtype, self._texts = unit, dtype, _definitions(*files)
        self._words = {
            "EPSILON": literal(2.0 ** (1 - dtype.precision), dtype),
            "SMALLEST": literal(2.0 ** (2 - exponent), dtype),
            "MAX_EXP": exponent,
            "REGISTERS": unit.machine.registers,
            **{name: name + "f" * (dtype is DType.F32) for name in _LIBM},
            **words,
        }

    def define(self, name: str) -> str:
        """Adds it to the unit, after all that it uses, and gives its name there."""
        if name not in self._words:
            self._words[name] = "@"
            text = _WORD.sub(lambda word: self._replaced(word[0]), self._texts[name])
            self._words[name] = self._unit.define(name.removesuffix("_T"), text)
        return str(self._words[name])

    def _replaced(self, word: str) -> str:
        if word in self._texts:
            return self.define(word)
        return str(self._words.get(word, re.sub(r"(^|_)(v?)T$", rf"\1\2{self._dtype}", word)))
