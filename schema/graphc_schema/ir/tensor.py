"""Tensors, and the data that some of them hold."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum, StrEnum
from typing import TYPE_CHECKING

from graphc_schema.diagnostics.errors import IrError
from graphc_schema.diagnostics.span import Span
from graphc_schema.ir.provenance import Label
from graphc_schema.ops.creation import SIZE
from graphc_schema.types import Array, Dim, Number, TensorInfo
from graphc_schema.types.sizes import equal_shapes

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from graphc_schema.ir.graph import Graph
    from graphc_schema.ir.module import Ir
    from graphc_schema.ir.op import Op


class TensorKind(Enum):
    ACTIVATION = "activation"
    CONSTANT = "constant"
    VARIABLE = "variable"
    STREAM = "stream"


class StreamMode(StrEnum):
    """Whether an input has a value for each replica, or one for all."""

    REPLICATE = "replicate"
    BROADCAST = "broadcast"


class Data:
    """A read-only array that is made, or read from its file, when it is first needed."""

    __slots__ = ("_array", "_checksum", "_load", "info")

    def __init__(self, info: TensorInfo, load: Callable[[], Array]) -> None:
        self.info = info
        self._load: Callable[[], Array] | None = load
        self._checksum = ""

    @staticmethod
    def of(values: Data | ArrayLike) -> Data:
        """Holds a copy, so that the caller's later changes do not reach the program."""
        if isinstance(values, Data):
            return values
        import numpy as np

        from graphc_schema.types.arrays import info_of

        array = np.array(values, order="C")
        info = info_of(array)
        return Data(info, lambda: array.astype(info.dtype.numpy, copy=False))

    @staticmethod
    def of_numbers(numbers: Sequence[Number], info: TensorInfo) -> Data:
        def load() -> Array:
            from graphc_schema.types.arrays import from_numbers

            return from_numbers(numbers, info)

        return Data(info, load)

    @property
    def is_loaded(self) -> bool:
        return self._load is None

    @property
    def array(self) -> Array:
        if self._load:
            self._array, self._load = self.read(), None
        return self._array

    def read(self) -> Array:
        """The array, which is not kept if it had to be read for this."""
        if not (load := self._load):
            return self._array
        from graphc_schema.types.arrays import with_plain_bools

        array = with_plain_bools(load()).view()
        array.flags.writeable = False
        return array

    @property
    def checksum(self) -> str:
        """The SHA-256 of its elements' bytes, in row-major order."""
        if not self._checksum:
            import hashlib

            self._checksum = hashlib.sha256(self.read().ravel().view("u1").data).hexdigest()
        return self._checksum


class Tensor:
    """A value of a graph. `stored` is its data before anything has been computed or read.
    `label` is None unless the spec, or whoever built the graph, has named it."""

    __slots__ = (
        "consumers",
        "graph",
        "id",
        "info",
        "kind",
        "label",
        "pinned_ipu",
        "producer",
        "span",
        "stored",
        "stream_mode",
    )

    def __init__(
        self, id: str, kind: TensorKind, info: TensorInfo, graph: Graph, stored: Data | None = None
    ) -> None:
        self.id = id
        self.kind = kind
        self.info = info
        self.graph = graph
        self.stored = stored
        self.label: Label | None = None
        self.producer: Op | None = None
        self.consumers: list[Op] = []
        self.stream_mode = StreamMode.REPLICATE
        self.span: Span | None = None
        self.pinned_ipu: int | None = None

    @property
    def ir(self) -> Ir:
        return self.graph.ir

    @property
    def name(self) -> str:
        """The id without its graph's scope."""
        return self.id.removeprefix(self.graph.prefix)

    @property
    def hint(self) -> str:
        """A word for it in generated code: its name if it has a label, or else what made it."""
        if self.label:
            return self.name
        return self.producer.definition.name if self.producer else self.kind.value

    @property
    def is_constant(self) -> bool:
        return self.kind is TensorKind.CONSTANT

    @property
    def formula(self) -> Dim | None:
        """What a `size` op made it from. Like a constant, such a tensor is made again in each graph
        that needs it, so that a loop always shows its length, and a branch its guard."""
        op = self.producer
        return op.attrs["value"] if op and op.definition is SIZE else None

    @property
    def is_constant_or_size(self) -> bool:
        return self.is_constant or self.formula is not None

    @property
    def has_data(self) -> bool:
        return self.stored is not None

    @property
    def starts_by_replica(self) -> bool:
        """Of a variable: whether its data has a row for each replica."""
        return self.kind is TensorKind.VARIABLE and self.require_data().info != self.info

    def require_data(self) -> Data:
        if self.stored is None:
            raise IrError(f"tensor {self.id} has no data")
        return self.stored

    @property
    def data(self) -> Array:
        return self.require_data().array

    @data.setter
    def data(self, values: Data | ArrayLike) -> None:
        self.stored = Data.of(values)
        self.info = self.stored.info

    @property
    def ipu(self) -> int | None:
        """The one that was set, or else the producer's, or the first that a consumer has."""
        if self.pinned_ipu is not None:
            return self.pinned_ipu
        ops = [self.producer] if self.producer else self.consumers
        return next((op.placement.ipu for op in ops if op.placement.ipu is not None), None)

    @ipu.setter
    def ipu(self, ipu: int | None) -> None:
        self.pinned_ipu = ipu

    @property
    def batch_axis(self) -> int | None:
        """The producer decides, or else a consumer, which takes its batch on the first axis."""
        axis = self.producer.output_batch_axis if self.producer else None
        if axis is None and self.consumers:
            axis = 0
        return axis if axis is not None and axis < self.info.rank else None

    def clone(self, graph: Graph) -> Tensor:
        """A tensor of the same kind and type, with no data or edges, and in no table."""
        copied = Tensor(f"clone_{self.id}", self.kind, self.info, graph)
        copied.stream_mode, copied.span = self.stream_mode, self.span
        return copied

    def __str__(self) -> str:
        return self.id

    def __repr__(self) -> str:
        return f"Tensor({self.id}: {self.info})"


def may_be_default(data: TensorInfo, declared: TensorInfo) -> bool:
    """Whether data has an input's type for some sizes, or is a scalar to fill it with."""
    if declared.is_fixed or data.dtype is not declared.dtype:
        return data == declared
    return not data.shape or equal_shapes(data.shape, declared.shape) is not False
