"""The statement for one primitive op."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import lru_cache, partial
from types import MethodDescriptorType

import numpy as np

from graphc_runtime.analysis.effects import open_requirements
from graphc_runtime.backends.numpy.buffers import Plan
from graphc_runtime.backends.numpy.scalars import Code, ScalarCoder, is_python_number
from graphc_runtime.backends.numpy.sizes import Preamble, SizeCoder
from graphc_runtime.backends.numpy.writing import Module, Writer
from graphc_runtime.semantics.kernels.kernel import Kernel, Memory, check_requirement
from graphc_runtime.semantics.kernels.layout import size_as, slices_of
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.checks import ASSERT
from graphc_schema.ops.creation import SIZE
from graphc_schema.ops.definition import Requirement
from graphc_schema.ops.finding import FIND
from graphc_schema.ops.indexing import (
    DYNAMIC_SLICE,
    DYNAMIC_UPDATE,
    GATHER,
    SCATTER,
    SCATTER_ADD,
    SLICE,
    selection,
)
from graphc_schema.types import Dim, DType, Shape, Size, TensorInfo
from graphc_schema.types.sizes import found_in, interval_of

_DEEPEST_EXPRESSION = 12


class Function:
    """One Python function while it is written."""

    def __init__(self, module: Module, preamble: Preamble) -> None:
        self.module = module
        self.writer = Writer()
        self.scalars = ScalarCoder(module, self.settle)
        self.sizes = SizeCoder(preamble)
        self.journals: dict[Tensor, str] = {}
        """For the results of updates that change a variable."""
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

    def size(self, value: Dim, info: TensorInfo) -> Code:
        """As a scalar. In a run that gets to read it, it fits an integer dtype."""
        dtype, share = info.dtype, self.module.share
        if dtype is DType.BOOL:
            return Code(f"({self.sizes.text(value)} > 0)", dtype, depth=1)
        if dtype.is_integer:
            least, most = dtype.bounds
            low, high = (max(least, min(end, most)) for end in interval_of(value))
            return Code(self.sizes.text(value), dtype, low=low, high=high)
        text = self.sizes.text(value)
        call = f"{share(size_as, 'size_as')}({text}, {share(dtype, dtype.name)})"
        if found_in(value):
            return Code(self.from_numpy(call, info), dtype, depth=1)
        return Code(self.sizes.derived(self.from_numpy(call, info), f"{text}_{dtype}"), dtype)

    def find(self, values: Mapping[Size, str]) -> None:
        self.writer.assign([*map(self.sizes.text, values)], [*values.values()])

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
                self._write_check(op, op.requirements[0], "False")
            return
        if op.definition is SIZE:
            self.codes[op.output] = self.function.size(op.attrs["value"], op.output.info)
            if found_in(op.attrs):
                # It may be found anew before it is read.
                self.codes[op.output] = self.codes[op.output]._replace(depth=1)
                self.settled(op.output)
            return
        if op.definition is FIND:
            self.function.find({op.attrs["size"]: self[op.operands[0]].text})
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
        if unchecked:
            self._write_checks(op, unchecked)
        if len(op.outputs) > 1:
            self._write_several(op)
            return
        result = self.codes[op.output] = self.function.variable(op.output)
        if op.definition in (SCATTER, SCATTER_ADD) and _has_scalar_indices(op):
            self._write_store(op, result.text)
        else:
            self.function.writer.assign([result.text], [self._expression(op)])

    def _write_several(self, op: Op) -> None:
        function, call = self.function, self._kernel_call(op, self.plan.kernels[op])
        self.codes.update((tensor, function.variable(tensor)) for tensor in op.outputs)
        names = [self.codes[tensor].text for tensor in op.outputs]
        function.writer.line(f"{', '.join(names)} = {call}")
        for name, tensor in zip(names, op.outputs, strict=True):
            function.writer.assign([name], [function.from_numpy(name, tensor.info)])

    def _write_checks(self, op: Op, requirements: Sequence[Requirement]) -> None:
        doubts = _unchecked_if_zero(op)
        if not doubts:
            return
        values = [self.settled(op.operands[each.operand]).text for each in requirements]
        test = " or ".join(f"{self.function.sizes.text(dim)} == 0" for dim in doubts)
        with nullcontext() if 0 in doubts else self.function.writer.block(f"if {test}"):
            for requirement, value in zip(requirements, values, strict=True):
                self._write_check(op, requirement, value)

    def _write_check(self, op: Op, requirement: Requirement, value: str) -> None:
        function = self.function
        if op.is_sized:
            checker, sizes = _sized_checker(op, requirement.operand), function.sizes.all()
        else:
            checker, sizes = partial(check_requirement, requirement), []
        arguments = ", ".join([value, *sizes])
        function.writer.line(f"{function.module.share(checker, 'check')}({arguments})")

    def _writable(self, op: Op, window: str = "") -> str:
        x = op.operands[0]
        if journal := self.function.journals.get(op.output):
            subscript = window or self._subscript(op, op.operands[2:])
            self.function.writer.line(
                f"{journal}.save({self.function.module.share(np.s_, 'at')}[{subscript}])"
            )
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
        first, text = self.settled(start), function.sizes.text
        if first.low < 0 or (first.high <= length - size) is not True:
            given, first = first.text, function.variable(start)
            function.writer.assign([first.text], [given])
            with function.writer.block(f"if not 0 <= {given} <= {text(length - size)}"):
                self._write_check(op, op.requirements[0], given)
                function.writer.line(f"{first.text} += {text(length)}")
        subscript = ":, " * axis + f"{first.text}:{first.text} + {text(size)}"
        result = self.codes[op.output] = function.variable(op.output)
        if update:
            function.writer.assign([result.text], [self._writable(op, subscript)])
            function.writer.line(f"{result.text}[{subscript}] = {self._new_value(op)}")
        else:
            copied = ".copy()" * (op in self.plan.copied_views)
            function.writer.assign([result.text], [f"{self[x].text}[{subscript}]{copied}"])

    def _subscript(self, op: Op, indices: Sequence[Tensor]) -> str:
        texts = iter([self[index].text for index in indices])
        subscript = self.function.sizes.subscript
        entries = [subscript(cut) if cut else next(texts) for cut in slices_of(op)]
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
        arguments += map(self.function.sizes.text, kernel.arguments)
        if isinstance(kernel.run, MethodDescriptorType):
            return f"{arguments[0]}.{kernel.run.__name__}({', '.join(arguments[1:])})"
        return f"{share(kernel.run, f'np_{op.definition.name}')}({', '.join(arguments)})"


def _has_scalar_indices(op: Op) -> bool:
    return bool(op.output.info.shape) and not any(index.info.shape for index in op.operands[2:])


def _unchecked_if_zero(op: Op) -> Shape:
    """numpy makes the op's checks itself unless one of these is 0. It checks only indices, misreads
    a u64 past the range of i64, and may not check where nothing is selected."""
    if op.definition not in (GATHER, SCATTER, SCATTER_ADD):
        return (0,)
    x, *indices = (tensor.info for tensor in op.operands)
    indices = indices if op.definition is GATHER else indices[1:]
    if any(index.dtype is DType.U64 for index in indices):
        return (0,)
    dims = x.shape + selection(x, *indices, pattern=op.attrs["pattern"]).shape
    return tuple(dim for dim in dict.fromkeys(dims) if (dim > 0) is not True)


def _sized_checker(op: Op, operand: int) -> Callable[..., None]:
    """It takes the operand and then all the sizes, which seldom change."""

    @lru_cache(maxsize=1)
    def requirement_at(*values: int) -> Requirement:
        sizes = dict(zip(op.graph.ir.sizes.theory.bounds, values, strict=False))
        [only] = [each for each in op.requirements_at(sizes) if each.operand == operand]
        return only

    return lambda value, *sizes: check_requirement(requirement_at(*sizes), value)
