"""The statement for one primitive op."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from types import MethodDescriptorType

import numpy as np

from graphc_runtime.analysis.effects import open_requirements
from graphc_runtime.backends.numpy.buffers import Plan
from graphc_runtime.backends.numpy.scalars import Code, ScalarCoder, is_python_number
from graphc_runtime.backends.numpy.writing import Module, Writer, literal
from graphc_runtime.semantics.kernels.kernel import Kernel, Memory, check_requirement
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.checks import ASSERT
from graphc_schema.ops.definition import Requirement
from graphc_schema.ops.indexing import (
    DYNAMIC_SLICE,
    DYNAMIC_UPDATE,
    GATHER,
    SCATTER,
    SCATTER_ADD,
    SLICE,
    Run,
    selection,
    slice_of,
)
from graphc_schema.types import DType, TensorInfo

_DEEPEST_EXPRESSION = 12


class Function:
    """One Python function while it is written."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.writer = Writer()
        self.scalars = ScalarCoder(module, self.settle)
        module.functions.append(self.writer)

    def variable(self, tensor: Tensor) -> Code:
        return Code.name(self.module.namer.fresh(tensor.hint), tensor.info.dtype)

    def settle(self, code: Code, hint: str = "value") -> Code:
        """A name or a literal with the expression's value, wrapped."""
        code = self.scalars.wrapped(code)
        if not code.depth:
            return code
        name = self.module.namer.fresh(hint)
        self.writer.assign([name], [code.text])
        return code._replace(text=name, names=frozenset({name}), depth=0)

    def constant(self, tensor: Tensor) -> Code:
        info, array = tensor.info, tensor.data
        if not info.shape and is_python_number(info.dtype):
            return Code.number(array.item(), info.dtype)
        return Code(self.module.share(array if info.shape else array[()], tensor.hint), info.dtype)

    def from_numpy(self, text: str, info: TensorInfo) -> str:
        """Converts an array or a numpy scalar to the form in which generated code holds it."""
        if info.shape:
            return text
        if not is_python_number(info.dtype):
            return f"{text}[()]"
        return f"{python_type_name(info.dtype)}({text})"

    def to_numpy(self, text: str, info: TensorInfo) -> str:
        if info.shape or not is_python_number(info.dtype):
            return text
        return f"{self.module.share(info.dtype.numpy.type, info.dtype)}({text})"


def python_type_name(dtype: DType) -> str:
    return "float" if dtype.is_float else "int" if dtype.is_integer else "bool"


class Block:
    """One graph's ops while they are written into a function."""

    def __init__(
        self, function: Function, plan: Plan, arguments: Iterable[tuple[Tensor, Code]]
    ) -> None:
        self.function = function
        self.plan = plan
        self.codes = dict(arguments)
        self._uses = Counter(plan.graph.results)
        self._uses.update(tensor for op in plan.ops for tensor in op.operands)

    def unwrapped(self, tensor: Tensor) -> Code:
        if tensor not in self.codes:
            self.codes[tensor] = self.function.constant(tensor)
        return self.codes[tensor]

    def __getitem__(self, tensor: Tensor) -> Code:
        return self.function.scalars.wrapped(self.unwrapped(tensor))

    def settled(self, tensor: Tensor) -> Code:
        self.codes[tensor] = self.function.settle(self[tensor], tensor.hint)
        return self.codes[tensor]

    def truth(self, condition: Tensor) -> str:
        return self[condition].text + (".item()" if condition.info.shape else "")

    def write_primitive(self, op: Op) -> None:
        unchecked = open_requirements(op)
        if op.definition is ASSERT:
            with self.function.writer.block(f"if not {self.truth(op.operands[0])}"):
                self.function.writer.line(f"{self._checker(op.requirements[0])}(False)")
            return
        if op.is_elementwise and not op.output.info.shape:
            operands = [self.unwrapped(tensor) for tensor in op.operands]
            if code := self.function.scalars.elementwise(op, operands):
                self.codes[op.output] = code
                # An op that can fail needs a line of its own, by which its failure is placed.
                if unchecked or self._uses[op.output] != 1 or code.depth > _DEEPEST_EXPRESSION:
                    self.settled(op.output)
                return
        if op.definition in (DYNAMIC_SLICE, DYNAMIC_UPDATE):
            self._write_window(op)
            return
        if not _numpy_checks_indices(op):
            for requirement in unchecked:
                value = self.settled(op.operands[requirement.operand])
                self.function.writer.line(f"{self._checker(requirement)}({value.text})")
        result = self.codes[op.output] = self.function.variable(op.output)
        if op.definition in (SCATTER, SCATTER_ADD) and _has_scalar_indices(op):
            self._write_store(op, result.text)
        else:
            self.function.writer.assign([result.text], [self._expression(op)])

    def _checker(self, requirement: Requirement) -> str:
        return self.function.module.share(partial(check_requirement, requirement), "check")

    def _writable(self, op: Op) -> str:
        x = op.operands[0]
        if op in self.plan.overwrites:
            return self[x].text
        source = self.function.to_numpy(self[x].text, x.info)
        return f"{self.function.module.share(np.array, 'copy')}({source}, order='C')"

    def _new_value(self, update: Op) -> str:
        # numpy's assignment misses some overlaps, such as that of `x[::2] = x[:6]`.
        return self[update.operands[1]].text + ".copy()" * (update in self.plan.overlapping)

    def _write_store(self, op: Op, result: str) -> None:
        subscript = self._subscript(op, op.operands[2:])
        symbol = "=" if op.definition is SCATTER else "+="
        self.function.writer.assign([result], [self._writable(op)])
        self.function.writer.line(f"{result}[{subscript}] {symbol} {self._new_value(op)}")

    def _write_window(self, op: Op) -> None:
        x, *update, start = op.operands
        function, axis = self.function, op.attrs["axis"]
        size, length = (update or op.outputs)[0].info.shape[axis], x.info.shape[axis]
        first = self.settled(start)
        if first.low < 0 or first.high > length - size:
            given, first = first.text, function.variable(start)
            function.writer.assign([first.text], [given])
            with function.writer.block(f"if not 0 <= {given} <= {length - size}"):
                function.writer.line(f"{self._checker(op.requirements[0])}({given})")
                function.writer.line(f"{first.text} += {length}")
        subscript = ":, " * axis + f"{first.text}:{first.text} + {size}"
        result = self.codes[op.output] = function.variable(op.output)
        if update:
            function.writer.assign([result.text], [self._writable(op)])
            function.writer.line(f"{result.text}[{subscript}] = {self._new_value(op)}")
        else:
            copied = ".copy()" * (op in self.plan.copied_views)
            function.writer.assign([result.text], [f"{self[x].text}[{subscript}]{copied}"])

    def _subscript(self, op: Op, indices: Sequence[Tensor]) -> str:
        texts = iter([self[index].text for index in indices])
        entries = [
            next(texts) if run is None else _slice_text(run, size)
            for run, size in zip(op.attrs["pattern"], op.operands[0].info.shape, strict=True)
        ]
        while len(entries) > 1 and entries[-1] == ":":
            entries.pop()
        return ", ".join(entries)

    def _expression(self, op: Op) -> str:
        info, kernel = op.output.info, self.plan.kernels[op]
        if op.definition in (GATHER, SLICE) and op.operands[0].info.shape:
            x, subscript = self[op.operands[0]].text, self._subscript(op, op.operands[1:])
            if not info.shape and is_python_number(info.dtype):
                return f"{x}.item({subscript})"
            text = f"{x}[{subscript}]"
            if not info.shape:
                return text
        else:
            text = self._kernel_call(op, kernel)
        if op in self.plan.copied_views and info.shape:
            return f"{text}.copy()"
        # A fresh array of rank 0 serves as a scalar, since nothing can overwrite it.
        if kernel.memory in (Memory.FRESH, Memory.UFUNC) and not is_python_number(info.dtype):
            return text
        return self.function.from_numpy(text, info)

    def _kernel_call(self, op: Op, kernel: Kernel) -> str:
        share = self.function.module.share
        beside_array = kernel.memory is Memory.UFUNC and bool(op.output.info.shape)
        arguments = []
        for tensor in op.operands:
            if tensor.is_constant:
                arguments.append(share(tensor.data, tensor.hint))
            elif beside_array:
                arguments.append(self[tensor].text)
            else:
                arguments.append(self.function.to_numpy(self[tensor].text, tensor.info))
        if kernel.memory is Memory.OVERWRITE:
            arguments[0] = self._writable(op)
            if op in self.plan.overlapping:
                arguments[1] = self._new_value(op)
        elif op in self.plan.overwrites:
            arguments.append(self[self.plan.overwrites[op]].text)
        if isinstance(kernel.run, MethodDescriptorType):
            return f"{arguments[0]}.{kernel.run.__name__}({', '.join(arguments[1:])})"
        return f"{share(kernel.run, f'np_{op.definition.name}')}({', '.join(arguments)})"


def _has_scalar_indices(op: Op) -> bool:
    return bool(op.output.info.shape) and not any(index.info.shape for index in op.operands[2:])


def _numpy_checks_indices(op: Op) -> bool:
    """numpy misreads a u64 past the range of i64, and may not check where nothing is selected."""
    if op.definition not in (GATHER, SCATTER, SCATTER_ADD):
        return False
    x, *indices = (tensor.info for tensor in op.operands)
    indices = indices if op.definition is GATHER else indices[1:]
    selected = selection(x, *indices, pattern=op.attrs["pattern"])
    return bool(selected.size and x.size) and all(index.dtype is not DType.U64 for index in indices)


def _slice_text(run: Run, size: int) -> str:
    if run == (0, size, 1):
        return ":"
    bounds = slice_of(run)
    text = f"{literal(bounds.start)}:{'' if bounds.stop is None else literal(bounds.stop)}"
    return text if bounds.step == 1 else f"{text}:{literal(bounds.step)}"
