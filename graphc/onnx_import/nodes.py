"""A node of the model, as a converter sees it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeAlias

import onnx

from graphc.onnx_import.expr.blocks import Results
from graphc.onnx_import.expr.syntax import Expr
from graphc.onnx_import.expr.terms import Term
from graphc.onnx_import.refusals import Malformed, Unsupported
from graphc_schema.types import Array, DType

Converter: TypeAlias = Callable[..., "Term | Sequence[Term | None]"]
"""Takes the node and then its inputs, of which an omitted one is None or left out."""

DTYPES: dict[int, DType] = {
    onnx.helper.np_dtype_to_tensor_dtype(dtype.numpy): dtype for dtype in DType
}


NARROW: dict[int, tuple[DType, int]] = {
    onnx.TensorProto.INT4: (DType.I8, 4),
    onnx.TensorProto.UINT4: (DType.U8, 4),
    onnx.TensorProto.INT2: (DType.I8, 2),
    onnx.TensorProto.UINT2: (DType.U8, 2),
}
"""The integers that are read with a byte for each, and their bits."""


def dtype_for(element_type: int) -> DType:
    if element_type not in DTYPES:
        known = onnx.TensorProto.DataType
        name = known.Name(element_type).lower() if element_type in known.values() else element_type
        raise Unsupported(f"it uses the element type {name}, which graphc does not have")
    return DTYPES[element_type]


class Surroundings(Protocol):
    """The graph that a node stands in."""

    assertions: list[Expr]
    read_names: set[str]

    def read(self, tensor: onnx.TensorProto | onnx.SparseTensorProto) -> Array: ...

    def make_params(self, names: Iterable[str]) -> None:
        """For named dimensions that decide the rank of an output."""

    def count_guard(self) -> None: ...

    def tentatively(self) -> AbstractContextManager[None]: ...

    def fresh_seed(self, *salt: int) -> Term: ...

    def convert_subgraph(
        self, graph: onnx.GraphProto, arguments: Sequence[Term], trips: Sequence[Term] = ()
    ) -> Results:
        """`trips` are the indices of the loops that the node has opened around the graph."""


class Node:
    """`version` is the opset that last changed the op, up to the model's."""

    def __init__(
        self,
        proto: onnx.NodeProto,
        schema: onnx.defs.OpSchema | None,
        needed: Collection[str],
        surroundings: Surroundings,
    ) -> None:
        self.version: int = schema.since_version if schema else 1
        self.output_names = list(proto.output)
        self.surroundings = surroundings
        self._schema = schema
        self._needed = needed
        self._attributes = {attribute.name: attribute for attribute in proto.attribute}
        self._unread = set(self._attributes)
        self._assumed: dict[str, onnx.AttributeProto] = {}

    @property
    def has_readers(self) -> bool:
        """Whether its results go further than straight out of the model."""
        return not self.surroundings.read_names.isdisjoint(self.output_names)

    def wants(self, output: int) -> bool:
        return output < len(self.output_names) and self.output_names[output] in self._needed

    def attr(self, name: str, default: Any = None) -> Any:
        """The attribute as plain values: as given, or else the schema's default, or else ours."""
        self._unread.discard(name)
        attribute = self._attributes.get(name) or self._default(name)
        return default if attribute is None else self._value_of(attribute)

    def assume(self, **defaults: Any) -> None:
        """Stands in for a schema. An attribute that is then not read must have its default."""
        for name, value in defaults.items():
            self._assumed[name] = onnx.helper.make_attribute(name, value)

    def count(self, name: str) -> int:
        """An attribute that must be a positive integer."""
        value = self.attr(name)
        if not isinstance(value, int) or value < 1:
            raise Malformed(f"its `{name}` must be a positive integer")
        return value

    def choice(self, name: str, allowed: Collection[str], default: str | None = None) -> str:
        """An attribute that names one of a few alternatives."""
        value: str = self.attr(name, default)
        if value not in allowed:
            raise ValueError(f"its `{name}` is `{value}`, which is none of {', '.join(allowed)}")
        return value

    def ignore(self, *names: str) -> None:
        """Declares attributes that change nothing for the dtypes that graphc has."""
        self._unread.difference_update(names)

    def require(self, condition: Term) -> None:
        """Adds an assertion, for a limit that a run could pass."""
        if not (condition.is_fixed and condition.fixed("condition").all()):
            self.surroundings.assertions.append(condition.plain)

    def refuse_unread_attributes(self) -> None:
        """An attribute that a converter does not know must not be dropped in silence."""
        for name in sorted(self._unread):
            default = self._default(name)
            if default is None or self.attr(name) != self._value_of(default):
                raise Unsupported(f"its attribute `{name}` is not supported")

    def _default(self, name: str) -> onnx.AttributeProto | None:
        declared = self._schema and self._schema.attributes.get(name)
        if declared and declared.default_value.type:
            return declared.default_value
        return self._assumed.get(name)

    def _value_of(self, attribute: onnx.AttributeProto) -> Any:
        return self._plain(onnx.helper.get_attribute_value(attribute))

    def _plain(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._plain(item) for item in value]
        if isinstance(value, onnx.TensorProto | onnx.SparseTensorProto):
            return self.surroundings.read(value)
        return value.decode(errors="replace") if isinstance(value, bytes) else value


def axis_of(axis: int, rank: int) -> int:
    """An axis counted from the front."""
    if not -rank <= axis < rank:
        raise ValueError(f"there is no axis {axis} at rank {rank}")
    return axis % rank
