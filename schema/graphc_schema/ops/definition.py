"""What an op's definition consists of."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from graphc_schema.diagnostics.errors import IrError
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.naming import too_few_inputs, unknown_keyword
from graphc_schema.diagnostics.specs.typing_rules import bad_attribute, mixed_dtypes, wrong_dtype
from graphc_schema.diagnostics.wording import counted
from graphc_schema.ops.axes import AxisMap, making
from graphc_schema.types import BOOL_SCALAR, Dim, DType, TensorInfo

Attrs: TypeAlias = Mapping[str, Any]
Inferred: TypeAlias = tuple[Attrs, tuple[TensorInfo, ...]]
"""The canonical attributes of a use of an op, and its results' types."""

REQUIRED: Any = type("Required", (), {"__repr__": lambda _: "REQUIRED"})()


class Trait(Enum):
    """What passes and back ends may assume of an op."""

    ELEMENTWISE = auto()
    COSTLY = auto()
    """An elementwise op whose result a gradient should save, and not compute again."""
    VIEW = auto()
    """The result only rearranges, repeats or selects the first operand's elements."""
    UPDATE = auto()
    """The result is the first operand with some elements changed, which can be done in place."""
    SIDE_EFFECT = auto()
    FAILS_WITHIN = auto()
    """A composite whose expansion checks a value that it computes, which `requires` cannot say."""
    NEEDS_SEED = auto()
    IPU_COPY = auto()
    PER_REPLICA = auto()
    """The result does not follow from the operands alone, so only a run can compute it."""
    COLLECTIVE = auto()
    """Waits for every replica, so it must run exactly where and as often as it is written."""
    FIELDWISE = auto()
    """Given records, the op applies to each field."""
    UNBATCHED = auto()
    """`Tensor.batch_axis` does not follow an operand's batch through the op."""
    INTERNAL = auto()
    """Only the compiler and expansions make this op; a spec cannot call it by name."""


class DTypeSet(NamedTuple):
    description: str
    members: frozenset[DType]
    suggestion: DType


ANY = DTypeSet("any dtype", frozenset(DType), DType.F32)
BOOLS = DTypeSet("bool", frozenset({DType.BOOL}), DType.BOOL)
FLOATS = DTypeSet("a float", frozenset(dtype for dtype in DType if dtype.is_float), DType.F32)
INTEGERS = DTypeSet(
    "an integer", frozenset(dtype for dtype in DType if dtype.is_integer), DType.I64
)
NUMBERS = DTypeSet("a number", FLOATS.members | INTEGERS.members, DType.I64)
BITS = DTypeSet("an integer or bool", INTEGERS.members | BOOLS.members, DType.I64)


class Arity(Enum):
    ONE = auto()
    LIST = auto()
    """Any number of tensors, written as one list."""
    REST = auto()
    """Any number of tensors, written as the remaining arguments."""


class Operand(NamedTuple):
    """A tensor parameter. The `shared` operands of an op have one dtype; a default of None
    lets the operand be absent."""

    name: str
    accepts: DTypeSet = ANY
    shared: bool = True
    default: Any = REQUIRED
    arity: Arity = Arity.ONE
    alias: str | None = None


class Unsuitable(Exception):
    """An attribute's value is not what its reader expects."""

    def __init__(self, expected: str, fix: str | None = None) -> None:
        self.expected = expected
        self.fix = fix


class Misfit(Fault):
    """A fault that lies with one parameter, which a cast to `remedy` may mend."""

    def __init__(self, fault: Fault, parameter: str, remedy: DType | None = None) -> None:
        super().__init__(fault.diagnostic)
        self.parameter = parameter
        self.remedy = remedy


class Attribute(NamedTuple):
    """A static parameter. `read` takes a value and the first operand's type, and gives the
    canonical form of the value, which it also accepts."""

    name: str
    read: Callable[[Any, TensorInfo], Any]
    default: Any = REQUIRED
    alias: str | None = None

    def checked(self, op: str, value: Any, subject: TensorInfo = BOOL_SCALAR) -> Any:
        try:
            return self.read(value, subject)
        except Unsuitable as refusal:
            fault = bad_attribute(op, self.name, refusal.expected, spell(value))
            raise Misfit(fault.helping(refusal.fix), self.name) from None


class Option(Attribute):
    """A static parameter that only a spec gives. The compiler writes a call that sets it as other
    ops, so the IR never has it."""


class Requirement(NamedTuple):
    """What each element of one operand must satisfy for the op not to fail."""

    operand: int
    holds: Callable[[Any], Any]
    """Elementwise, on a number or an array."""
    failure: Callable[[int | None], Fault]
    """Takes the element that broke it, if that is known."""


@dataclass(frozen=True, eq=False, repr=False)
class OpDef:
    """`rule`, `requires` and `work` take the operands' types by position, and the
    canonical attributes by name. `identifier` is `domain.Type:version`, where a standard op has
    the same meaning."""

    name: str
    parameters: tuple[Operand | Attribute, ...]
    rule: Callable[..., TensorInfo | tuple[TensorInfo, ...]]
    doc: str
    identifier: str | None = None
    traits: Collection[Trait] = ()
    aliases: tuple[str, ...] = ()
    results: tuple[str, ...] | None = None
    """The labels of several results. Empty where they form a list; None for one result."""
    requires: Callable[..., Sequence[Requirement]] | None = None
    axes: Callable[..., AxisMap] = making
    """Takes the shapes of the operands that are present, and the attributes. By default, as for a
    site, all of each operand is needed and nothing is said of the results."""
    work: Callable[..., Dim] | None = None
    """The cost in elementwise steps, where it is far above the size of operands and results."""
    implied: tuple[Attribute, ...] = ()
    """Attributes that repeat the field of that name of the program's target. No call gives them."""

    @cached_property
    def operands(self) -> tuple[Operand, ...]:
        return tuple(item for item in self.parameters if isinstance(item, Operand))

    @cached_property
    def attributes(self) -> tuple[Attribute, ...]:
        return *(item for item in self.parameters if type(item) is Attribute), *self.implied

    @cached_property
    def options(self) -> tuple[Option, ...]:
        return tuple(item for item in self.parameters if isinstance(item, Option))

    @cached_property
    def is_variadic(self) -> bool:
        return bool(self.operands) and self.operands[-1].arity is not Arity.ONE

    def operands_for(self, count: int) -> tuple[Operand, ...]:
        """The parameter that each of `count` inputs stands for."""
        if self.is_variadic and count >= len(self.operands) - 1:
            return self.operands[:-1] + self.operands[-1:] * (count - len(self.operands) + 1)
        if count != len(self.operands):
            raise IrError(f"{self.name} takes {counted(len(self.operands), 'input')}, not {count}")
        return self.operands

    def infer(self, infos: Sequence[TensorInfo | None], given: Attrs) -> Inferred:
        """Checks a use of this op."""
        self._check_dtypes(infos)
        attrs = self._read_attributes(infos, given) if given or self.attributes else given
        results = self.rule(*infos, **attrs)
        return attrs, results if isinstance(results, tuple) else (results,)

    def _check_dtypes(self, infos: Sequence[TensorInfo | None]) -> None:
        first: tuple[str, TensorInfo] | None = None
        for operand, info in zip(self.operands_for(len(infos)), infos, strict=True):
            if info is None:
                if operand.default is not None:
                    raise too_few_inputs(self.name, [operand.name])
            elif operand.shared and first and info.dtype is not first[1].dtype:
                wider = max(first[1].dtype, info.dtype, key=lambda d: (d.is_float, d.itemsize))
                narrower = first[0] if wider is info.dtype else operand.name
                raise Misfit(mixed_dtypes(first[1], info, wider), narrower, wider)
            elif info.dtype not in operand.accepts.members:
                expected, _, remedy = operand.accepts
                fix = f"convert it, as in `cast({operand.name}, {remedy})`"
                fault = wrong_dtype(self.name, operand.name, expected, info, fix)
                raise Misfit(fault, operand.name, remedy)
            elif operand.shared:
                first = first or (operand.name, info)

    def _read_attributes(self, infos: Sequence[TensorInfo | None], given: Attrs) -> Attrs:
        subject = (infos[0] if infos else None) or BOOL_SCALAR
        attrs = {}
        for attribute in self.attributes:
            value = given.get(attribute.name, attribute.default)
            if value is REQUIRED:
                raise too_few_inputs(self.name, [attribute.name])
            attrs[attribute.name] = attribute.checked(self.name, value, subject)
        for name in given.keys() - attrs.keys():
            raise unknown_keyword(self.name, name, attrs)
        return attrs

    @property
    def signature(self) -> str:
        """The op as a spec calls it, with its defaults."""
        parts = []
        for item in self.parameters:
            star = "*" if isinstance(item, Operand) and item.arity is Arity.REST else ""
            default = "" if item.default is REQUIRED else f"={spell(item.default)}"
            parts.append(f"{star}{item.name}{default}")
        return f"{self.name}({', '.join(parts)})"

    def __repr__(self) -> str:
        return f"OpDef({self.name})"


def spell(value: object) -> str:
    """A static value as a spec writes it."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(spell, value))}]"
    if isinstance(value, DType | float):
        return str(value)
    if value is None or isinstance(value, str | int):
        return json.dumps(value)
    return repr(value)


X = Operand("x")
FLOAT_X = Operand("x", FLOATS)
