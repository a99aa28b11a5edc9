"""Call, Loop and If: how the tensors of a parent graph meet those of the graphs that it calls.

Only this file knows the order of a site's inputs and outputs. Others ask for them by name, also for
whatever stands for those tensors: `group_inputs` takes arrays, C values or indices alike.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Generic, NamedTuple, NoReturn, TypeAlias, TypeVar, cast

from graphc_schema.diagnostics.errors import IrError
from graphc_schema.diagnostics.wording import counted
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.definition import Arity, OpDef, Operand
from graphc_schema.types import BOOL_SCALAR, INDEX_SCALAR, Dim, DType, Size, TensorInfo
from graphc_schema.types.sizes import Truth, negated, replaced

if TYPE_CHECKING:
    from graphc_schema.ir.graph import Graph


def _site_definition(name: str, identifier: str) -> OpDef:
    def rule(*infos: TensorInfo) -> NoReturn:
        raise IrError(f"a {name} op is added through its graph's method, which gives a site")

    return OpDef(name, (Operand("inputs", shared=False, arity=Arity.REST),), rule, "", identifier)


CALL = _site_definition("call", "ai.graphcore.Call:1")
LOOP = _site_definition("loop", "ai.onnx.Loop:11")
IF = _site_definition("if", "ai.onnx.If:11")

_T = TypeVar("_T")


class _Maps:
    """The index maps, derived from the named groups that each kind of site stores."""

    op: Op
    definition: ClassVar[OpDef]
    _hidden_outputs: ClassVar[int] = 0

    @property
    def called_graphs(self) -> tuple[Graph, ...]:
        raise NotImplementedError

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        raise NotImplementedError

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return self.op.outputs

    @property
    def deciders(self) -> tuple[Tensor, ...]:
        """What decides which graph runs, and how often."""
        return ()

    def guard(self, branch: int = 0) -> Truth:
        """What holds of the sizes whenever one called graph runs."""
        return True

    def _first_input(self, branch: int) -> int:
        return 0

    def argument_indices(self, branch: int = 0) -> range:
        """The op's input for each input of one called graph."""
        first = self._first_input(branch)
        return range(first, first + len(self._graph(branch).inputs))

    def arguments_of(self, branch: int = 0) -> tuple[Tensor, ...]:
        """The parent's tensor for each input of one called graph."""
        first = self._first_input(branch)
        return self.inputs[first : first + len(self._graph(branch).inputs)]

    def argument(self, index: int, branch: int = 0) -> Tensor:
        """The parent's tensor for one input of a called graph."""
        return cast(Tensor, self.op.inputs[self.graph_to_parent_input_index(index, branch)])

    def bindings(self, branch: int = 0) -> Iterator[tuple[Tensor, Tensor]]:
        """Each input of one called graph, with the parent's tensor for it."""
        return zip(self._graph(branch).inputs, self.arguments_of(branch), strict=True)

    def returns(self, branch: int = 0) -> Iterator[tuple[Tensor, Tensor]]:
        """Each output of one called graph that the op hands on, with the parent's tensor for it."""
        return zip(self._graph(branch).outputs[self._hidden_outputs :], self.outputs, strict=True)

    def counterparts(self, branch: int = 0) -> dict[Tensor, Tensor]:
        """The parent's tensor for each input of one called graph, and else for each output."""
        return dict(reversed([*self.bindings(branch), *self.returns(branch)]))

    @property
    def modified_inputs(self) -> list[Tensor]:
        """The inputs that are passed by reference. Their new values are among the outputs."""
        modified = {
            outer: None
            for branch, graph in enumerate(self.called_graphs)
            for inner, outer in self.bindings(branch)
            if inner in graph.updates
        }
        return list(modified)

    def branch_of_parent_input(self, index: int) -> int:
        for branch in range(len(self.called_graphs)):
            if index in self.argument_indices(branch):
                return branch
        raise IndexError(f"input {index} of {self.op} goes to no graph")

    def graph_to_parent_input_index(self, index: int, branch: int = 0) -> int:
        graph = self._graph(branch)
        if not 0 <= index < len(graph.inputs):
            raise IndexError(f"graph {graph.id} has no input {index}")
        return self._first_input(branch) + index

    def parent_to_graph_input_index(self, index: int) -> int:
        return index - self._first_input(self.branch_of_parent_input(index))

    def graph_to_parent_output_index(self, index: int, branch: int = 0) -> int:
        graph = self._graph(branch)
        if not self._hidden_outputs <= index < len(graph.outputs):
            raise IndexError(f"output {index} of graph {graph.id} is no output of {self.op}")
        return index - self._hidden_outputs

    def parent_to_graph_output_index(self, index: int, branch: int = 0) -> int:
        self._graph(branch)
        if not 0 <= index < len(self.outputs):
            raise IndexError(f"{self.op} has no output {index}")
        return index + self._hidden_outputs

    def graph_to_parent(self, tensor: Tensor, branch: int | None = None) -> Tensor:
        """The parent's tensor for an input, or else for an output, of a called graph."""
        for candidate in range(len(self.called_graphs)) if branch is None else [branch]:
            if outer := self.counterparts(candidate).get(tensor):
                return outer
        raise IrError(f"{tensor} has no counterpart among the inputs and outputs of {self.op}")

    def parent_to_graph(self, tensor: Tensor) -> Tensor:
        """The first input that a parent's tensor is passed to, or the output that it comes from."""
        bindings = map(self.bindings, range(len(self.called_graphs)))
        for inner, outer in itertools.chain(*bindings, self.returns()):
            if outer is tensor:
                return inner
        raise IrError(f"{tensor} has no counterpart in a graph that {self.op} calls")

    def _graph(self, branch: int) -> Graph:
        if not 0 <= branch < len(self.called_graphs):
            raise IndexError(f"{self.op} has no branch {branch}")
        return self.called_graphs[branch]


@dataclass(eq=False)
class CallSite(_Maps):
    definition = CALL

    callee: Graph
    arguments: tuple[Tensor, ...]

    @property
    def called_graphs(self) -> tuple[Graph, ...]:
        return (self.callee,)

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return self.arguments

    def rebuilt(self, graphs: Sequence[Graph], inputs: Iterable[Tensor | None]) -> CallSite:
        """A site with the same groups, for other graphs and inputs. None leaves an input out."""
        return CallSite(graphs[0], _present(inputs))

    def check(self) -> list[TensorInfo]:
        """Checks the site against its graphs, and gives the types of its outputs."""
        _check_types(self.callee, "input", self.callee.inputs, _infos(self.arguments))
        return _infos(self.callee.outputs)


class LoopInputs(NamedTuple, Generic[_T]):
    """What a loop takes, or its body, which has the trip's number and a row of each scan."""

    trips: _T
    condition: _T
    carried: tuple[_T, ...]
    scanned: tuple[_T, ...]
    fixed: tuple[_T, ...]

    @staticmethod
    def of(inputs: Iterable[_T], carries: int, scans: int) -> LoopInputs[_T]:
        rest = iter(inputs)
        trips, condition = itertools.islice(rest, BODY_OWN_INPUTS)
        carried = tuple(itertools.islice(rest, carries))
        scanned = tuple(itertools.islice(rest, scans))
        return LoopInputs(trips, condition, carried, scanned, tuple(rest))

    def flat(self) -> list[_T]:
        return [self.trips, self.condition, *self.carried, *self.scanned, *self.fixed]


class TripResults(NamedTuple, Generic[_T]):
    """What a loop's body gives."""

    condition: _T
    carried: Sequence[_T]
    stacked: Sequence[_T] = ()

    def flat(self) -> list[_T]:
        return [self.condition, *self.carried, *self.stacked]


BODY_OWN_INPUTS = 2


def start_body(graph: Graph, iteration: str = "iteration") -> tuple[Tensor, Tensor]:
    """Gives an empty graph the inputs that every loop's body has: trip number and condition."""
    return graph.add_input(iteration, INDEX_SCALAR), graph.add_input("condition", BOOL_SCALAR)


class Resized(NamedTuple):
    """A `size` of a loop's carries. It starts as `first`, and each trip leaves it as `following`.
    After the loop it is called `final`."""

    size: Size
    first: Dim
    following: Dim
    final: Size


@dataclass(eq=False)
class LoopSite(_Maps):
    """Makes at most `trips` trips, while the condition holds. With scans or stacks, `trips` is a
    constant or a size, their length; `reverse` walks them from the last row. But if the loop has a
    `length`, it finds that size: its stacks have a row for each trip that it makes."""

    definition = LOOP
    _hidden_outputs = 1

    body: Graph
    trips: Tensor
    condition: Tensor
    carried: tuple[Tensor, ...]
    scanned: tuple[Tensor, ...]
    fixed: tuple[Tensor, ...]
    reverse: bool = False
    length: Size | None = None
    resized: tuple[Resized, ...] = ()

    @property
    def called_graphs(self) -> tuple[Graph, ...]:
        return (self.body,)

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return (self.trips, self.condition, *self.carried, *self.scanned, *self.fixed)

    @property
    def deciders(self) -> tuple[Tensor, ...]:
        return (self.trips, self.condition, self.parts.next_condition)

    def group_inputs(self, inputs: Iterable[_T]) -> LoopInputs[_T]:
        """Takes an item for each input of the op, or of its body."""
        return LoopInputs.of(inputs, len(self.carried), len(self.scanned))

    def group_results(self, results: Iterable[_T]) -> TripResults[_T]:
        """Takes an item for each output of the body."""
        condition, *handed_on = results
        return TripResults(condition, *self.group_outputs(handed_on))

    def group_outputs(self, outputs: Sequence[_T]) -> tuple[Sequence[_T], Sequence[_T]]:
        """Takes an item for each output of the op, and gives those of carries and of stacks."""
        return tuple(outputs[: len(self.carried)]), tuple(outputs[len(self.carried) :])

    def rebuilt(self, graphs: Sequence[Graph], inputs: Iterable[Tensor | None]) -> LoopSite:
        trips, condition, carried, scanned, fixed = self.group_inputs(inputs)
        assert trips and condition
        groups = _present(carried), _present(scanned), _present(fixed)
        return LoopSite(
            graphs[0], trips, condition, *groups, self.reverse, self.length, self.resized
        )

    @property
    def parts(self) -> BodyParts:
        """The body's inputs and outputs, in the groups that this site gives them."""
        body = self.body
        return BodyParts(*self.group_inputs(body.inputs), *self.group_results(body.outputs))

    @property
    def carry_inputs(self) -> range:
        """The carries' indices among the op's inputs, and among the body's."""
        return range(BODY_OWN_INPUTS, BODY_OWN_INPUTS + len(self.carried))

    @property
    def finals(self) -> tuple[Tensor, ...]:
        """The carries after the last trip."""
        return self.outputs[: len(self.carried)]

    @property
    def stacks(self) -> tuple[Tensor, ...]:
        return self.outputs[len(self.carried) :]

    @property
    def static_trips(self) -> Dim | None:
        return int(self.trips.data) if self.trips.is_constant else self.trips.formula

    @property
    def may_exit_early(self) -> bool:
        def is_true(tensor: Tensor) -> bool:
            return tensor.is_constant and bool(tensor.data)

        parts = self.parts
        goes_on = parts.next_condition is parts.condition or is_true(parts.next_condition)
        return not (is_true(self.condition) and goes_on)

    @property
    def surely_runs(self) -> bool:
        """Whether constants and bounds show that the loop makes a trip."""
        starts = self.condition.is_constant and bool(self.condition.data)
        return starts and ((self.static_trips or 0) > 0) is True

    def check(self) -> list[TensorInfo]:
        """Checks the site against its graphs, and gives the types of its outputs."""
        if (self.trips.info, self.condition.info) != (INDEX_SCALAR, BOOL_SCALAR):
            raise IrError("a loop's trips must be i64[], and its condition bool[]")
        body, rows = self.body, [info.with_shape(info.shape[1:]) for info in _infos(self.scanned)]
        carried = _infos(self.parts.carried if self.resized else self.carried)

        def carried_with(changes: dict[Size, Dim]) -> list[TensorInfo]:
            return [x.with_shape(replaced(x.shape, changes)) if changes else x for x in carried]

        taken = [INDEX_SCALAR, BOOL_SCALAR, *carried, *rows, *_infos(self.fixed)]
        _check_types(body, "input", body.inputs, taken)
        _check_types(
            body, "carry", self.carried, carried_with({x.size: x.first for x in self.resized})
        )
        given = [BOOL_SCALAR, *carried_with({x.size: x.following for x in self.resized})]
        _check_types(body, "output", body.outputs[: len(given)], given)
        finals = carried_with({x.size: x.final for x in self.resized})
        stacked, length = _infos(body.outputs[len(given) :]), self.length or self.static_trips
        if (stacked and length is None) or any(
            scan.info.shape[:1] != (self.static_trips,) for scan in self.scanned
        ):
            raise IrError("a loop that scans or stacks needs constant trips, equal to their length")
        if self.length and self.reverse:
            raise IrError("a loop that finds its length cannot start from the last row")
        return [*finals, *(info.with_shape((cast(Dim, length), *info.shape)) for info in stacked)]


class BodyParts(NamedTuple):
    iteration: Tensor
    condition: Tensor
    carried: tuple[Tensor, ...]
    rows: tuple[Tensor, ...]
    fixed: tuple[Tensor, ...]
    next_condition: Tensor
    next_carried: Sequence[Tensor]
    stacked: Sequence[Tensor]


@dataclass(eq=False)
class IfSite(_Maps):
    definition = IF

    condition: Tensor
    then_branch: Graph
    else_branch: Graph
    then_inputs: tuple[Tensor, ...]
    else_inputs: tuple[Tensor, ...]

    @property
    def called_graphs(self) -> tuple[Graph, ...]:
        return (self.then_branch, self.else_branch)

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return (self.condition, *self.then_inputs, *self.else_inputs)

    def _first_input(self, branch: int) -> int:
        return 1 + branch * len(self.then_inputs)

    @property
    def deciders(self) -> tuple[Tensor, ...]:
        return (self.condition,)

    def guard(self, branch: int = 0) -> Truth:
        if (formula := self.condition.formula) is None:
            return True
        return negated(formula > 0) if branch else formula > 0

    def group_inputs(self, inputs: Iterable[_T]) -> tuple[_T, list[_T], list[_T]]:
        """Takes an item for each input of the op, and gives the condition's and each branch's."""
        condition, *rest = inputs
        return condition, rest[: len(self.then_inputs)], rest[len(self.then_inputs) :]

    def rebuilt(self, graphs: Sequence[Graph], inputs: Iterable[Tensor | None]) -> IfSite:
        condition, for_then, for_else = self.group_inputs(inputs)
        assert condition
        return IfSite(condition, graphs[0], graphs[1], _present(for_then), _present(for_else))

    def check(self) -> list[TensorInfo]:
        """Checks the site against its graphs, and gives the types of its outputs."""
        if self.condition.info.dtype is not DType.BOOL or self.condition.info.size != 1:
            raise IrError(f"a condition is one bool, not {self.condition.info}")
        _check_types(self.then_branch, "input", self.then_branch.inputs, _infos(self.then_inputs))
        _check_types(self.else_branch, "input", self.else_branch.inputs, _infos(self.else_inputs))
        results = _infos(self.then_branch.outputs)
        _check_types(self.else_branch, "output", self.else_branch.outputs, results)
        return results


Site: TypeAlias = CallSite | LoopSite | IfSite


def _present(tensors: Iterable[Tensor | None]) -> tuple[Tensor, ...]:
    return tuple(filter(None, tensors))


def _infos(tensors: Iterable[Tensor]) -> list[TensorInfo]:
    return [tensor.info for tensor in tensors]


def _check_types(
    graph: Graph, noun: str, tensors: Sequence[Tensor], needed: Sequence[TensorInfo]
) -> None:
    if len(tensors) != len(needed):
        have = counted(len(tensors), noun)
        raise IrError(f"graph {graph.id} has {have}, and its site needs {len(needed)}")
    for tensor, info in zip(tensors, needed, strict=True):
        if tensor.info != info:
            raise IrError(f"{noun} {tensor} of graph {graph.id} is {tensor.info}, not {info}")
