"""An export, compiled and called through its header's functions."""

import ctypes
import tempfile
from pathlib import Path

import numpy as np

import graphc
from graphc_runtime.backends.interface import Backend
from tests.standalone.targets import HERE

_GUARD = 64


def guarded(shape, dtype):
    """Its base has bytes after it, which nothing may change."""
    nbytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.full(nbytes + _GUARD, 0xA5, np.uint8)[:nbytes].view(dtype).reshape(shape)


def is_intact(array):
    return (array.base[array.nbytes :] == 0xA5).all()


def words(*numbers):
    """Each member of the header's structs takes one."""
    return (ctypes.c_int64 * len(numbers))(*numbers)


class Loaded:
    def __init__(self, program, target=HERE["gcc-sse2"], flags=("-O1",), **options):
        self.ir = program.ir
        with tempfile.TemporaryDirectory() as folder:
            program.to_c(folder, name="it", vectors=target.vectors, **options)
            threads = ["-fopenmp"] * (options.get("threads", 1) > 1)
            target.compile(
                *flags, *threads, "-shared", "-fPIC", "it.c", "-o", "it.so", "-lm", cwd=folder
            )
            self.library = it = ctypes.CDLL(f"{folder}/it.so")
            file = Path(folder, "it.weights")
            self.weights = np.fromfile(file, np.uint64) if file.exists() else None
        it.it_memory.restype, it.it_error.restype = ctypes.c_size_t, ctypes.c_char_p
        it.it_open.restype = ctypes.c_void_p
        it.it_open.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p]
        it.it_run.argtypes = [ctypes.c_void_p] * 3
        fields = [(f"x{at}", ctypes.c_void_p) for at in range(len(self.ir.variables))]
        if fields:
            it.it_state.restype = type("Variables", (ctypes.Structure,), {"_fields_": fields})
            it.it_state.argtypes = [ctypes.c_void_p]

    def memory(self, **sizes):
        return self.library.it_memory(words(*(sizes[name] for name in self.ir.sizes)))

    def open(self, nbytes):
        self.buffer = guarded((nbytes,), np.uint8)
        weights = None if self.weights is None else self.weights.ctypes.data
        self.session = self.library.it_open(self.buffer.ctypes.data, nbytes, weights)
        return self.session

    @property
    def variables(self):
        """Views of the session's own."""
        state = self.ir.variables and self.library.it_state(self.session)
        return {
            x.id: np.frombuffer(
                (ctypes.c_char * x.info.fixed_nbytes).from_address(getattr(state, f"x{at}")),
                x.info.dtype.numpy,
            ).reshape(x.info.shape)
            for at, x in enumerate(self.ir.variables)
        }

    def call(self, sizes, inputs, outputs):
        """The message, unless the status is 0. What is not given is null."""
        given, wanted = (
            [arrays[name].ctypes.data if name in arrays else 0 for name in names]
            for arrays, names in ((inputs, self.ir.inputs), (outputs, self.ir.outputs))
        )
        given = words(*(sizes[name] for name in self.ir.sizes), *given)
        status = self.library.it_run(self.session, given, words(*wanted))
        assert is_intact(self.buffer)
        return self.library.it_error(status).decode() if status else None

    def run(self, inputs=(), **sizes):
        """The outputs, or the message."""
        inputs = {
            name: np.array(x, self.ir.inputs[name].dtype.numpy, order="C")
            for name, x in dict(inputs).items()
        }
        outputs = {
            name: guarded(info.pinned(sizes).shape, info.dtype.numpy)
            for name, info in self.ir.outputs.items()
        }
        message = self.call(sizes, inputs, outputs)
        assert all(map(is_intact, outputs.values()))
        return message or outputs


class _Executable(Loaded):
    def execute(self, arguments):
        sizes = self.ir.sizes_in([x.shape for x in arguments])
        assert self.open(self.memory(**sizes))
        for own, given in zip(
            self.variables.values(), arguments[len(self.ir.inputs) :], strict=True
        ):
            own[...] = given
        found = Loaded.run(self, zip(self.ir.inputs, arguments, strict=False), **sizes)
        if isinstance(found, str):
            raise graphc.RunError([graphc.Diagnostic("G0800", "error", found)])
        return [*found.values(), *(self.variables[x.id].copy() for x in self.ir.main.updates)]

    run = execute

    def close(self):
        pass


def as_backend(target, flags=("-O1",), **options):
    """Each run has a new session, with just the memory that its sizes ask for."""

    def prepare(threads=1):
        return lambda ir: _Executable(graphc.Program(ir), target, flags, threads=threads, **options)

    return Backend(prepare, ("threads",), takes_sizes=True)
