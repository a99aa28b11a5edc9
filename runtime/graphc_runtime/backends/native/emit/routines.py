"""Definitions of the library that have parameters, so that a program may need several versions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from graphc_runtime.backends.native.emit.library import WORD, definitions_in, specialised
from graphc_runtime.backends.native.emit.unit import Unit
from graphc_schema.types import DType


class Routines:
    def __init__(
        self, unit: Unit, files: Sequence[str], dtype: DType, words: Mapping[str, object]
    ) -> None:
        """`words` are replaced in the text, as macros would be."""
        self._unit, self._dtype, self._words = unit, dtype, dict(words)
        self._texts = {name: x for file in files for name, x in definitions_in(file).items()}

    def define(self, name: str) -> str:
        """Adds it to the unit, after all that it uses, and gives its name there."""
        if name not in self._words:
            self._words[name] = "@"
            text = WORD.sub(lambda word: self._replaced(word[0]), self._texts[name])
            self._words[name] = self._unit.define(name.removesuffix("_T"), text)
        return str(self._words[name])

    def _replaced(self, word: str) -> str:
        if word in self._texts:
            return self.define(word)
        return str(self._words.get(word, specialised(word, self._dtype)))
