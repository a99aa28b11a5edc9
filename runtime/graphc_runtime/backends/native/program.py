"""A compiled program, loaded into this process."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from graphc_runtime.analysis.requirements import failure_of
from graphc_runtime.backends.native.emit.unit import ENTRY_POINT, aligned_zeros, c_text
from graphc_runtime.backends.native.generator import generate
from graphc_runtime.backends.native.host.cache import load_libraries
from graphc_runtime.backends.native.host.toolchain import Toolchain
from graphc_runtime.backends.native.kernels.kernel import Machine
from graphc_runtime.semantics.interpreter import Interpreter
from graphc_runtime.timeouts import Timeout
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.running import timed_out
from graphc_schema.ir.module import Ir
from graphc_schema.ir.places import located
from graphc_schema.types import Array

_DEEPEST_FAILURE = 256
_PYTHON_FUNCTIONS = (
    "PyEval_SaveThread",
    "PyEval_RestoreThread",
    "PyObject_CallFunction",
    "Py_DecRef",
    "PyList_GetItem",
)
# This kind of call keeps the GIL, and raises the exception that a callback has left set.
_RUN = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.py_object, ctypes.py_object)


class _Workspace(ctypes.Structure):
    """As in `host.c`. Runs on several threads have one each."""

    _fields_ = (
        ("program", ctypes.c_void_p),
        ("arena", ctypes.c_void_p),
        ("buffers", ctypes.c_void_p),
        ("value", ctypes.c_int64),
        ("depth", ctypes.c_int64),
        ("places", ctypes.c_int64 * _DEEPEST_FAILURE),
    )

    def __init__(self, program: int, arena_bytes: int, buffers: int) -> None:
        self._arena = aligned_zeros((arena_bytes,), np.dtype(np.uint8))
        self._buffers = (ctypes.c_void_p * buffers)()
        super().__init__(program, self._arena.ctypes.data, ctypes.addressof(self._buffers))
        self.address = ctypes.addressof(self)


def _address(function: Any) -> int | None:
    return ctypes.cast(function, ctypes.c_void_p).value


class NativeProgram:
    def __init__(self, ir: Ir, toolchain: Toolchain, machine: Machine) -> None:
        source, unit, arena_bytes, _ = generate(ir, machine)
        program, host = load_libraries(toolchain, source, c_text("run.h", "host.c"))
        self._places = unit.places
        self._arrays = [cast(Array, buffer.array) for buffer in unit.constants]
        self._constants = (ctypes.c_void_p * len(self._arrays))(
            *(x.ctypes.data for x in self._arrays)
        )
        self._results = [(tensor.info.shape, tensor.info.dtype.numpy) for tensor in ir.main.results]
        count = len(ir.main.inputs) + len(ir.variables) + len(self._results)
        fields = (
            *(_address(getattr(ctypes.pythonapi, name)) for name in _PYTHON_FUNCTIONS),
            _address(program[ENTRY_POINT]),
            ctypes.addressof(self._constants),
            machine.threads,
            count,
            object.__basicsize__,
        )
        self._program = (ctypes.c_void_p * len(fields))(*fields)
        self._run = _RUN(("graphc_run", host))
        self._new_workspace = partial(
            _Workspace, ctypes.addressof(self._program), arena_bytes, count
        )
        self._workspaces = [self._new_workspace()]
        self._interpreter = Interpreter()

    def run(self, arguments: Sequence[Array]) -> Sequence[Array]:
        results = [np.empty(shape, dtype) for shape, dtype in self._results]
        dense = [
            x if (flags := x.flags).c_contiguous and flags.aligned else x.copy() for x in arguments
        ]
        try:
            space = self._workspaces.pop()
        except IndexError:
            space = self._new_workspace()
        try:
            if self._run(space.address, self._call_back, dense + results):
                raise self._located(self._broken_requirement(space), space)
        except Timeout as timeout:
            raise self._located(timed_out(timeout.seconds), space) from None
        finally:
            self._workspaces.append(space)
        return results

    def _broken_requirement(self, failure: _Workspace) -> Fault:
        ops, requirement = self._places[failure.places[0]]
        assert requirement is not None
        return failure_of(ops[0], requirement, failure.value)

    def _located(self, fault: Fault, failure: _Workspace) -> Fault:
        places = failure.places[: failure.depth]
        # A site that shares its work among threads is met twice on the way out.
        for op in dict.fromkeys(op for place in places for op in self._places[place].ops):
            fault = located(fault, op)
        return fault

    def _call_back(self, place: int, buffers: int) -> None:
        """Runs an op's numpy kernel. Without a place, it is called just to let Python run."""
        if place < 0:
            return
        op = self._places[place].ops[0]
        infos = [tensor.info for tensor in (*op.operands, *op.outputs)]
        addresses = (ctypes.c_void_p * len(infos)).from_address(buffers)
        arrays = [
            np.frombuffer(
                memoryview((ctypes.c_char * info.nbytes).from_address(address)), info.dtype.numpy
            ).reshape(info.shape)
            for info, address in zip(infos, addresses, strict=True)
        ]
        operands, results = arrays[: len(op.operands)], arrays[len(op.operands) :]
        for target, value in zip(results, self._interpreter.run_op(op, operands), strict=True):
            target[...] = value

    def close(self) -> None:
        self._workspaces.clear()
