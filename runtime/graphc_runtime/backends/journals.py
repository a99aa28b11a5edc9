"""Variables that a run changes where they lie, and what lets that be undone."""

from __future__ import annotations

import mmap
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Generic, TypeVar

import numpy as np

from graphc_schema.ir.module import Ir
from graphc_schema.types import Array
from graphc_schema.types.arrays import is_all_zero


class Journal(ABC):
    """A private copy of a variable. Before a run overwrites elements of it, it saves them here."""

    def __init__(self, value: Array) -> None:
        # A cache often starts as zeros, and pages take memory only once they are written. Those of
        # numpy are 2 MiB each.
        try:
            memory = mmap.mmap(-1, value.nbytes, access=mmap.ACCESS_COPY)
        except OSError:
            raise MemoryError from None
        self.array = np.frombuffer(memory, value.dtype).reshape(value.shape)
        if not is_all_zero(value):
            self.array[...] = value

    @abstractmethod
    def restore(self, target: Array) -> None:
        """Puts the saved elements into `array` or a copy of it. Doing so again does no harm."""

    @abstractmethod
    def clear(self) -> None: ...


_Journal = TypeVar("_Journal", bound=Journal)


class UpdatesInPlace(ABC, Generic[_Journal]):
    """An executable that can spare itself the copies of some variables."""

    def __init__(self, ir: Ir, names: Sequence[str]) -> None:
        self.in_place = names
        ids = [variable.id for variable in ir.variables]
        self._positions = {name: len(ir.main.inputs) + ids.index(name) for name in names}

    @abstractmethod
    def journal_for(self, value: Array) -> _Journal: ...

    @abstractmethod
    def run_in_place(
        self, arguments: Sequence[Array], journals: Mapping[str, _Journal]
    ) -> Sequence[Array]:
        """As `run`, but each variable that is named `in_place` has an empty journal, whose array
        is both its argument and its result."""

    def run(self, arguments: Sequence[Array]) -> Sequence[Array]:
        if not self.in_place:
            return self.run_in_place(arguments, {})
        own, journals = [*arguments], {}
        for name, at in self._positions.items():
            journals[name] = self.journal_for(own[at])
            own[at] = journals[name].array
        return self.run_in_place(own, journals)
