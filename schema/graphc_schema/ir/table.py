"""The tensors of one graph, by id."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from graphc_schema.diagnostics.errors import IrError
from graphc_schema.ir.provenance import Label
from graphc_schema.ir.scope import Scope
from graphc_schema.ir.tensor import Data, Tensor, TensorKind
from graphc_schema.types import TensorInfo

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from graphc_schema.ir.graph import Graph


class TensorTable:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._by_id: dict[str, Tensor] = {}

    def __len__(self) -> int:
        return len(self._by_id)

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_id)

    def __contains__(self, id: object) -> bool:
        return id in self._by_id

    def __getitem__(self, id: str) -> Tensor:
        if id not in self._by_id:
            raise UnknownTensor(f"graph {self._graph.id} has no tensor {id}")
        return self._by_id[id]

    def values(self) -> Iterable[Tensor]:
        return self._by_id.values()

    def add(self, id: str, kind: TensorKind, info: TensorInfo, data: Data | None = None) -> Tensor:
        self._check_free(id)
        tensor = self._by_id[id] = Tensor(id, kind, info, self._graph, data)
        return tensor

    def _add_named(
        self, id: str, kind: TensorKind, info: TensorInfo, data: Data | None = None
    ) -> Tensor:
        tensor = self.add(id, kind, info, data)
        tensor.label = Label(tensor.name)
        return tensor

    def add_activation(self, id: str, info: TensorInfo) -> Tensor:
        return self._add_named(id, TensorKind.ACTIVATION, info)

    def add_stream(self, id: str, info: TensorInfo) -> Tensor:
        """A stream is what a run is fed, so it also becomes an input of the graph."""
        stream = self._add_named(id, TensorKind.STREAM, info)
        self._graph.inputs.append(stream)
        return stream

    def add_variable(
        self, id: str, data: Data | ArrayLike, info: TensorInfo | None = None
    ) -> Tensor:
        """`info` is its type in one replica, if the data has a row for each."""
        stored = Data.of(data)
        return self._add_named(id, TensorKind.VARIABLE, info or stored.info, stored)

    def add_constant(self, id: str, data: Data | ArrayLike) -> Tensor:
        stored = Data.of(data)
        return self._add_named(id, TensorKind.CONSTANT, stored.info, stored)

    def make_constant(self, id: str, data: Data | ArrayLike) -> Tensor:
        """Turns a tensor that no op produces into a constant."""
        tensor = self[id]
        if tensor.producer:
            raise IrError(f"cannot make {id} a constant: {tensor.producer} produces it")
        tensor.data = data
        tensor.kind = TensorKind.CONSTANT
        self._drop_inputs({tensor})
        return tensor

    def of_kind(self, *kinds: TensorKind) -> list[Tensor]:
        """Kind by kind, each sorted by id."""
        found = [tensor for tensor in self._by_id.values() if tensor.kind in kinds]
        return sorted(found, key=lambda tensor: (kinds.index(tensor.kind), tensor.id))

    def rename(self, tensor: Tensor, id: str) -> None:
        """The label stays, but for a stream's or a variable's: callers know those by their ids."""
        self._check_free(id)
        self._by_id[id] = self._by_id.pop(tensor.id)
        tensor.id = id
        if tensor.kind is TensorKind.STREAM or tensor.kind is TensorKind.VARIABLE:
            tensor.label = Label(id)

    def remove(self, id: str) -> None:
        """Removes a tensor that nothing refers to. An unknown id is ignored, as in PopART."""
        if tensor := self._by_id.get(id):
            if tensor.producer or tensor.consumers or tensor in self._graph.results:
                raise IrError(f"cannot remove {id}, which is in use")
            self.discard({tensor})

    def remove_isolated(self, keep_io: bool = False) -> None:
        """Removes the tensors with neither producer nor consumer, but for streams if `keep_io`.
        What the graph gives, and what a subgraph takes, always stay."""
        graph = self._graph
        kept = {*graph.results, *graph.updates, *(() if graph.is_main else graph.inputs)}
        isolated = {
            tensor
            for tensor in self._by_id.values()
            if not (tensor.producer or tensor.consumers or tensor in kept)
            and not (keep_io and tensor.kind is TensorKind.STREAM)
        }
        self.discard(isolated)

    def discard(self, tensors: set[Tensor]) -> None:
        """Removes tensors that are known to be unused."""
        self._drop_inputs(tensors)
        for tensor in tensors:
            del self._by_id[tensor.id]

    def find(self, name: str, scope: Scope | None = None) -> str:
        """The id that `name` has in the innermost scope that holds it."""
        id = self._search(name, scope)
        if id is None:
            raise UnknownTensor(f"there is no tensor {name} in the scope '{scope or ''}'")
        return id

    def contains(self, name: str, scope: Scope | None = None) -> bool:
        return self._search(name, scope) is not None

    def _search(self, name: str, scope: Scope | None) -> str | None:
        ids = (outer.add_to(name) for outer in (scope or Scope()).outwards())
        return next((id for id in ids if id in self._by_id), None)

    def _check_free(self, id: str) -> None:
        if id in self._by_id:
            raise IrError(f"graph {self._graph.id} already has a tensor {id}")

    def _drop_inputs(self, tensors: set[Tensor]) -> None:
        self._graph.inputs[:] = [tensor for tensor in self._graph.inputs if tensor not in tensors]


class UnknownTensor(IrError, KeyError):
    """No tensor has the id that was asked for."""
