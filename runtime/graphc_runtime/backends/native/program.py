"""A compiled program, loaded into this process."""

from __future__ import annotations

import ctypes
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from graphc_runtime.analysis.requirements import failure_of
from graphc_runtime.backends.journals import UpdatesInPlace
from graphc_runtime.backends.native.host.callbacks import CALL_BACK
from graphc_runtime.backends.native.host.journals import NativeJournal
from graphc_runtime.backends.native.host.manifests import ManifestEntry
from graphc_runtime.backends.native.host.toolchain import Toolchain
from graphc_runtime.backends.native.kernels.strips import aligned_zeros
from graphc_runtime.semantics.interpreter import Interpreter
from graphc_runtime.timeouts import Timeout
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.running import timed_out
from graphc_schema.diagnostics.specs.limits import MAX_SIZE, MAX_TENSOR_BYTES
from graphc_schema.ir.module import Ir
from graphc_schema.ir.places import located
from graphc_schema.python_limits import collection_paused
from graphc_schema.types import Array, Dim, FixedShape
from graphc_schema.types.sizes import found_in

if TYPE_CHECKING:
    from graphc_runtime.backends.native.emit.hosts import Place
    from graphc_runtime.backends.native.emit.timers import Timers

_DEEPEST_FAILURE = 256
_FIRST_ROOM = 256
_PYTHON_FUNCTIONS = (
    "PyEval_SaveThread",
    "PyEval_RestoreThread",
    "PyObject_CallFunction",
    "Py_DecRef",
    "PyList_GetItem",
)
# This kind of call keeps the GIL, and raises the exception that a callback has left set.
_RUN = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.py_object, ctypes.py_object)
_MEASURE = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)


class NotCached(Exception):
    pass


class _Workspace(ctypes.Structure):
    """As in `host.c`. Runs on several threads have one each."""

    _fields_ = (
        ("program", ctypes.c_void_p),
        ("constants", ctypes.c_void_p),
        ("arena", ctypes.c_void_p),
        ("buffers", ctypes.c_void_p),
        ("clock", ctypes.c_void_p),
        ("value", ctypes.c_int64),
        ("depth", ctypes.c_int64),
        ("places", ctypes.c_int64 * _DEEPEST_FAILURE),
    )

    def __init__(
        self,
        program: int,
        constants: Sequence[int],
        buffers: int,
        measures: int | None,
        timers: Timers | None,
    ) -> None:
        self.sizes: list[int] | None = None
        """Those for which it has been prepared."""
        self.measures = (ctypes.c_int64 * (measures or 0))()
        self.results: list[tuple[FixedShape, np.dtype[Any]]] = []
        self.interpreter = Interpreter()
        self.rooms: list[int] = []
        self.exchanged: list[Sequence[Array]] = []
        """The results of a run's collectives, which another try at it must not ask for again."""
        addresses = [*[ctypes.addressof(self.measures)] * (measures is not None), *constants]
        self._constants = (ctypes.c_void_p * len(addresses))(*addresses)
        self._arena: Array | None = None
        self._buffers = (ctypes.c_void_p * buffers)()
        super().__init__(
            program, ctypes.addressof(self._constants), 0, ctypes.addressof(self._buffers)
        )
        self.clock = timers.new_clock().ctypes.data if timers else None
        self.address = ctypes.addressof(self)

    def reserve(self, nbytes: int, spare: int = 0) -> None:
        """An arena only grows. Pages that no run touches cost nothing, and with some to `spare` the
        next larger run keeps those that it has."""
        if nbytes + spare > sys.maxsize // 2:
            raise MemoryError
        if self._arena is None or self._arena.size < nbytes:
            self._arena = None
            try:
                self._arena = aligned_zeros((nbytes + spare,), np.dtype(np.uint8))
            except MemoryError:
                self._arena = aligned_zeros((nbytes,), np.dtype(np.uint8))
        self.arena = self._arena.ctypes.data


def _address(function: Any) -> int | None:
    return ctypes.cast(function, ctypes.c_void_p).value


def _source(ir: Ir, name: str) -> Callable[[Sequence[Array]], int]:
    """Reads a size from a run's arguments."""
    if isinstance(only := ir.sizes[name], int):
        return lambda arguments: only
    tensor, axis = ir.sources_of(name)[0]
    number = ir.main.inputs.index(tensor)
    return lambda arguments: arguments[number].shape[axis]


class NativeProgram(UpdatesInPlace[NativeJournal]):
    """The generator is imported only if the cache lacks the program, or a run fails."""

    @collection_paused()
    def __init__(
        self,
        ir: Ir,
        toolchain: Toolchain,
        threads: int,
        timers: Timers | None = None,
        *,
        only_if_cached: bool = False,
    ) -> None:
        self._ir, self._toolchain, self._threads = ir, toolchain, threads
        self._known_places: Sequence[Place] | None = None
        entry = None if timers else ManifestEntry.of(ir, toolchain, threads)
        if not (loaded := entry and entry.load()):
            if only_if_cached:
                raise NotCached
            from graphc_runtime.backends.native.building import build

            loaded, self._known_places = build(ir, toolchain, threads, entry, timers)
        self._manifest, (program, host), self._arrays = loaded
        super().__init__(ir, self._manifest.in_place)
        self._host = host
        updated = enumerate(ir.main.updates, len(ir.main.outputs))
        self._journaled = {at: x.id for at, x in updated if x.id in self.in_place}
        """By the numbers of their results."""
        self._has_sizes = bool(ir.sizes.bounds or self._manifest.found)
        self._measure = _MEASURE((self._manifest.measuring, program)) if self._has_sizes else None
        self._sources = [_source(ir, name) for name in ir.sizes]
        count = len(ir.main.inputs) + len(ir.variables) + len(ir.main.results)
        fields = (
            *(_address(getattr(ctypes.pythonapi, name)) for name in _PYTHON_FUNCTIONS),
            _address(program[self._manifest.entry_point]),
            threads,
            count,
            object.__basicsize__,
        )
        self._program = (ctypes.c_void_p * len(fields))(*fields)
        self._run = _RUN(("graphc_run", host))
        constants = [array.ctypes.data for array in self._arrays]
        measures = self._manifest.measures if self._has_sizes else None
        self._new_workspace = partial(
            _Workspace, ctypes.addressof(self._program), constants, count, measures, timers
        )
        self._workspaces = [self._new_workspace()]
        if not self._has_sizes:
            self._prepare(self._workspaces[0], [])

    def journal_for(self, value: Array) -> NativeJournal:
        return NativeJournal(value, self._host)

    def run_in_place(
        self, arguments: Sequence[Array], journals: Mapping[str, NativeJournal]
    ) -> Sequence[Array]:
        dense = [
            x if (flags := x.flags).c_contiguous and flags.aligned else x.copy() for x in arguments
        ]
        try:
            space = self._workspaces.pop()
        except IndexError:
            space = self._new_workspace()
        try:
            sizes = [source(arguments) for source in self._sources]
            if sizes != space.sizes:
                self._prepare(space, sizes)
            space.exchanged.clear()
            while True:
                results = [np.empty(shape, dtype) for shape, dtype in space.results]
                for at, name in self._journaled.items():
                    results[at] = journals[name].memory
                call_back = partial(self._call_back, space, iter([*space.exchanged]))
                if not self._run(space.address, call_back, dense + results):
                    for at, name in self._journaled.items():
                        results[at] = journals[name].array
                    return self._trimmed(results, space) if self._manifest.found else results
                for journal in journals.values():
                    journal.restore(journal.array)
                    journal.clear()
                if self._make_room(space):
                    self._prepare(space, sizes)
                    continue
                if not self._places:
                    # They are lost, but the interpreter meets the same failure.
                    return space.interpreter.run_main(self._ir, arguments)
                raise self._located(self._broken_requirement(space), space)
        except Timeout as timeout:
            raise self._located(timed_out(timeout.seconds), space) from None
        finally:
            self._workspaces.append(space)

    def _make_room(self, space: _Workspace) -> bool:
        """Whether the run stopped for want of it."""
        capacities = [space.measures[at] for at in self._manifest.capacity_measures]
        outgrown = [at for at, _ in enumerate(space.rooms) if space.measures[at] > capacities[at]]
        for at in outgrown:
            if space.measures[at] > MAX_SIZE:
                raise MemoryError
            space.rooms[at] = min(2 * space.measures[at], MAX_SIZE)
        return bool(outgrown)

    def _trimmed(self, results: Sequence[Array], space: _Workspace) -> Sequence[Array]:
        for result, shape in zip(results, self._result_shapes(space), strict=True):
            if result.shape != shape:
                result.resize(shape, refcheck=False)
        return results

    def _result_shapes(self, space: _Workspace) -> list[FixedShape]:
        numbers = iter(self._manifest.result_measures)

        def length(dim: Dim) -> int:
            return dim if isinstance(dim, int) else int(space.measures[next(numbers)])

        return [tuple(map(length, tensor.info.shape)) for tensor in self._ir.main.results]

    def _prepare(self, space: _Workspace, sizes: list[int]) -> None:
        space.sizes, space.depth = None, 0
        # A run that finds no memory leaves the next one to start afresh.
        rooms, space.rooms = space.rooms or [_FIRST_ROOM] * len(self._manifest.found), []
        if self._measure:
            given = [*sizes, *rooms]
            nbytes = self._measure((ctypes.c_int64 * len(given))(*given), space.measures)
            space.reserve(nbytes, spare=nbytes)
        else:
            space.reserve(self._manifest.arena_bytes)
        held = (space.measures[at] for at in self._manifest.capacity_measures[len(rooms) :])
        space.results = [
            ((next(held),) if found_in(x.info.shape) else shape, x.info.dtype.numpy)
            for x, shape in zip(self._ir.main.results, self._result_shapes(space), strict=True)
        ]
        for at in self._journaled:
            space.results[at] = (0,), space.results[at][1]
        if any(math.prod(shape) > MAX_TENSOR_BYTES // 8 for shape, _ in space.results if rooms):
            raise MemoryError
        space.interpreter = Interpreter(dict(zip(self._ir.sizes, sizes, strict=True)))
        space.sizes, space.rooms = sizes, rooms

    @property
    def _places(self) -> Sequence[Place]:
        """Empty if the generator no longer gives those of the library."""

        def find() -> Sequence[Place]:
            from graphc_runtime.backends.native.building import places_of

            return places_of(self._ir, self._toolchain, self._threads, self._manifest)

        if self._known_places is None:
            # A timeout must not stop this, and reaches only the thread of the run.
            with ThreadPoolExecutor(1) as pool:
                found = pool.submit(find)
                while self._known_places is None:
                    with suppress(Timeout):
                        self._known_places = found.result()
        return self._known_places

    def _broken_requirement(self, failure: _Workspace) -> Fault:
        ops, requirement = self._places[failure.places[0]]
        assert requirement is not None
        return failure_of(ops[0], requirement, failure.value, sizes=self._sizes_in(failure))

    def _sizes_in(self, space: _Workspace) -> dict[str, int]:
        found = dict(zip(self._manifest.found, space.measures, strict=False))
        return {**space.interpreter.sizes, **found}

    def _located(self, fault: Fault, failure: _Workspace) -> Fault:
        places = failure.places[: failure.depth] if failure.depth and self._places else ()
        # A site that shares its work among threads is met twice on the way out.
        for op in dict.fromkeys(op for place in places for op in self._places[place].ops):
            fault = located(fault, op)
        return fault

    def _call_back(
        self, space: _Workspace, earlier: Iterator[Sequence[Array]], place: int, buffers: int
    ) -> None:
        """Runs an op that is left to Python. Without a place, it just lets Python run."""
        if place < 0:
            return
        op, sizes = self._places[place].ops[0], self._sizes_in(space)
        infos = [tensor.info.pinned(sizes) for tensor in (*op.operands, *op.outputs)]
        addresses = (ctypes.c_void_p * len(infos)).from_address(buffers)
        arrays = [
            np.frombuffer(
                memoryview((ctypes.c_char * info.fixed_nbytes).from_address(address)),
                info.dtype.numpy,
            ).reshape(info.fixed_shape)
            for info, address in zip(infos, addresses, strict=True)
        ]
        operands, results = arrays[: len(op.operands)], arrays[len(op.operands) :]
        if (values := next(earlier, None)) is None:
            if op.definition is CALL_BACK:
                op.attrs["function"](operands, sizes)
            values = space.interpreter.run_op(op, operands) if op.outputs else ()
            space.exchanged += [[x.copy() for x in values]] if space.rooms else []
        for target, value in zip(results, values, strict=True):
            target[...] = value

    def close(self) -> None:
        self._workspaces.clear()
