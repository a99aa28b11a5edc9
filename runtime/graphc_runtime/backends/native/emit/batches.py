"""Kernels that do the same to each row or matrix of a batch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from graphc_runtime.backends.native.emit.builder import Builder
from graphc_runtime.backends.native.kernels.amounts import times
from graphc_runtime.backends.native.kernels.buffers import stored_type
from graphc_runtime.backends.native.kernels.kernel import Kernel
from graphc_runtime.backends.native.kernels.lines import Lines, counting
from graphc_runtime.backends.native.kernels.values import Value, buffers_of
from graphc_schema.types import Dim, DType, product


class Batch:
    """A task is one position along the leading axes. Its body has a pointer to its own part of each
    value, and `name` is the one into the result."""

    def __init__(
        self, build: Builder, hint: str, result: Value, leading: Sequence[Dim], name: str
    ) -> None:
        self._build, self._leading = build, leading
        self._values: list[Value] = []
        self._pointers: list[str] = []
        self.kernel = Kernel(hint, result.load, build.names)
        self.kernel.tasks = times(leading)
        self._declare(name, "out", result)

    def _declare(self, name: str, start: str, value: Value) -> None:
        step = self.kernel.count(product(value.shape[len(self._leading) :]))
        self._values.append(value)
        self._pointers.append(
            f"{stored_type(value.dtype)} *const {name} = {start} + task * {step};"
        )

    def output(self, name: str, dtype: DType, *shape: Dim) -> Value:
        value = self._build.allocate(dtype, (*self._leading, *shape))
        self.kernel.parameters.append(f"{stored_type(dtype)} *all_{name}")
        self.kernel.arguments.append(self._build.names.pointer_to(value.load))
        self._declare(name, f"all_{name}", value)
        return value

    def read(self, name: str, value: Value) -> list[str]:
        """Gives the strides within a part."""
        build, kernel = self._build, self.kernel
        shape = (product(self._leading), *value.shape[len(self._leading) :])
        view = build.reshaped(build.viewable(value), shape)
        self._values.append(view.reshaped(value.shape) or view)
        step, *strides = map(kernel.count, view.load.strides)
        start = f"{kernel.pointer(view.load)} + task * {step}"
        self._pointers.append(f"const {stored_type(view.dtype)} *const {name} = {start};")
        return strides

    @contextmanager
    def body(self) -> Iterator[Lines]:
        """Calls the kernel once that is written."""
        kernel = self.kernel
        bounds = ("first", "last") if kernel.tasks != 1 else (0, 1)
        with kernel.lines.block(counting("task", *bounds)):
            kernel.lines.add(*self._pointers)
            yield kernel.lines
        self._build.call(kernel, buffers_of(*self._values))
