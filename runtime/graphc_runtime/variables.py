"""The variables that a session keeps between runs."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from graphc_runtime.backends.journals import Journal, UpdatesInPlace
from graphc_runtime.feeds import conform, for_each_replica
from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.runs.feeding import unknown_feed
from graphc_schema.ir.module import Ir
from graphc_schema.types import Array
from graphc_schema.types.arrays import non_finite_values

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class _State(NamedTuple):
    """It is replaced in one step, so that no interrupt finds a run half kept."""

    arrays: Mapping[str, Array]
    """Those that a run has made may lie on its back end's device."""
    unfinished: Mapping[str, Journal]
    """The journals of a run that has not succeeded, which have the true values of some elements."""


class _UnknownVariable(InputError, KeyError):
    pass


class Variables(Mapping[str, Array]):
    """A session's variables by name. Reading gives a copy, and assigning takes one."""

    def __init__(self, ir: Ir, lock: threading.Lock) -> None:
        self._lock = lock
        # A signal's handler may read a variable in the middle of a run.
        self._in_use = threading.RLock()
        self._infos = {tensor.id: ir.fed_info(tensor) for tensor in ir.variables}
        arrays = {x.id: for_each_replica(x.data, self._infos[x.id]) for x in ir.variables}
        self._state = _State(arrays, {})
        self._journals: dict[str, Journal] = {}
        """Only their arrays are ever written to."""
        self._borrower: Callable[[], object] = lambda: None
        """The executable whose kind of journal they are."""
        self._given_non_finite: dict[str, set[str]] = {name: set() for name in self._infos}

    def __len__(self) -> int:
        return len(self._infos)

    def __iter__(self) -> Iterator[str]:
        return iter(self._infos)

    def __contains__(self, name: object) -> bool:
        return name in self._infos

    def __getitem__(self, name: str) -> Array:
        self._check_known(name)
        with self._in_use:
            return self._copy_of(name)

    def _copy_of(self, name: str) -> Array:
        arrays, unfinished = self._state
        copy = np.asarray(arrays[name]).copy()
        if name in unfinished:
            unfinished[name].restore(copy)
        return copy

    @contextmanager
    def _held(self) -> Iterator[Mapping[str, Array]]:
        """All of them, as they were between two runs. They stay so until the block ends."""
        with self._in_use:
            arrays, unfinished = self._state
            yield {
                name: self._copy_of(name) if name in unfinished else np.asarray(array)
                for name, array in arrays.items()
            }

    def __setitem__(self, name: str, value: ArrayLike) -> None:
        self._check_known(name)
        with raising(InputError):
            array = conform(value, self._infos[name], f"variable `{name}`").copy()
        # A run that is under way would otherwise commit its update over this value.
        with self._lock:
            self._give({name: array})

    def _give(self, arrays: Mapping[str, Array]) -> None:
        """For values from outside, whose NaNs and infinities are taken to be meant."""
        for name, array in arrays.items():
            self._given_non_finite[name] |= non_finite_values(array)
        self._settled()
        self._replace(arrays)

    def _settled(self) -> Mapping[str, Array]:
        """Undoes a run that has failed. That waits until now, since a second interrupt could cut
        short whatever the run itself did about the first."""
        arrays, unfinished = self._state
        if unfinished:
            with self._in_use:
                for journal in unfinished.values():
                    journal.restore(journal.array)
                self._state = _State(arrays, {})
        return arrays

    def _lent_to(self, executable: UpdatesInPlace[Any]) -> Mapping[str, Journal]:
        """For a run that holds them `_in_use`. Until `_replace`, what it changes does not count."""
        arrays = dict(self._settled())
        if self._borrower() is not executable:
            self._journals = {}
            self._borrower = weakref.ref(executable)
        journals = self._journals
        for name in executable.in_place:
            if name not in journals or journals[name].array is not arrays[name]:
                journals[name] = executable.journal_for(arrays[name])
                arrays[name] = journals[name].array
            journals[name].clear()
        self._state = _State(arrays, journals)
        return journals

    def _replace(self, arrays: Mapping[str, Array]) -> None:
        self._state = _State({**self._arrays, **arrays}, {})

    @property
    def _arrays(self) -> Mapping[str, Array]:
        return self._state.arrays

    def _check_known(self, name: str) -> None:
        if name not in self._infos:
            raise _UnknownVariable(unknown_feed("variable", name, self._infos).diagnostics)

    def __repr__(self) -> str:
        return f"Variables({', '.join(f'{name}: {info}' for name, info in self._infos.items())})"
