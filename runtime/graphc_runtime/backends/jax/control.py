"""Branches and loops as XLA's own."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from graphc_runtime.analysis.effects import Search, open_requirements
from graphc_runtime.backends.jax.checking import Checker, Status
from graphc_runtime.backends.jax.loop_forms import goes_in_pairs, summed_products
from graphc_runtime.backends.jax.replicas import Team
from graphc_runtime.backends.jax.stopping import Workload
from graphc_schema.ir.findings import Findings, own_findings
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import IfSite, LoopInputs, LoopSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.types import DType, TensorInfo

_Tree = TypeVar("_Tree")

_ENDLESS = DType.I64.bounds[1]
# Up to here, computing both sides of a branch takes less time than choosing one.
_MOST_WORK_OF_BOTH_SIDES = 1024
# A loop with more work makes no more trips once a check has failed.
_MOST_WASTED_WORK = 2.0**32


MayGoOn = Callable[[LoopSite, Array], Array | None]
"""Takes a count that goes up by one from each time to the next. None is always."""


class _Side(NamedTuple):
    """What a branch gives."""

    results: Sequence[Array]
    status: Status
    found: dict[str, Array]


class _Trip(NamedTuple):
    """What one starts from."""

    number: Array
    condition: Array
    carried: Sequence[Array]
    stacks: Sequence[Array]
    status: Status | None
    """None in a loop that checks nothing."""
    found: dict[str, Array]
    """The sizes of the carries."""


def _is_checked(op: Op) -> bool:
    return bool(open_requirements(op) or op.is_collective or own_findings(op))


def _either(condition: Array, then: _Tree, otherwise: _Tree) -> _Tree:
    return jax.tree.map(lambda x, y: jnp.where(condition, x, y), then, otherwise)


class Control:
    """All replicas go through a site that holds a collective if any of them does, and those that
    would not stand by: their status has not `passed` within, and their values stay."""

    def __init__(
        self, checker: Checker, team: Team, may_go_on: MayGoOn, call: Callable[..., list[Array]]
    ) -> None:
        """`call` traces a graph of a site, from its arguments and the number of its branch."""
        self._padding, self._checker, self._team = checker.padding, checker, team
        self._may_go_on, self._call = may_go_on, call
        self._findings, self._workload = Findings(), Workload()
        self._has_checks = Search(_is_checked).at
        self._meets = Search(lambda op: op.is_collective and team.replicas > 1).at
        self._unchecked = checker.status

    def arrive(self, op: Op) -> None:
        """A replica goes no further alone: to a collective, or into what may never end."""
        checker, team = self._checker, self._team
        is_long = op.site and op.graph.is_main and self._may_take_long(op)
        if team.replicas > 1 and (op.is_collective or is_long):
            have_all_come = team.count(checker.status.passed) == team.replicas
            if op.is_collective:
                checker.add(op, None, have_all_come)
            else:
                checker.status = checker.status.only_if(have_all_come)

    def _may_take_long(self, op: Op) -> bool:
        return self._workload.of_op(op) > _MOST_WASTED_WORK

    def choose(self, site: IfSite, operands: Sequence[Array]) -> Sequence[Array]:
        checker, padding = self._checker, self._padding
        condition, *arguments = site.group_inputs(operands)
        condition, status, found = condition.reshape(()), checker.status, padding.found
        names, meets = self._findings.found_by(site.op), self._meets(site.op)

        def side(branch: int) -> _Side:
            # Under `vmap` both sides run, and the one that is not taken might never end.
            is_guarded = meets or self._may_take_long(site.op)
            checker.status = status.only_if(condition != branch) if is_guarded else status
            padding.found = found
            results = self._call(site, arguments[branch], branch)
            return _Side(results, checker.status, {name: padding.found[name] for name in names})

        def side_of_team(branch: int) -> Any:
            zeros = [padding.zeros(tensor.info) for tensor in site.outputs]
            nothing = _Side(zeros, status, {name: found[name] for name in names})
            is_taken = self._team.count(status.passed & (condition != branch)) > 0
            return lax.cond(is_taken, lambda: side(branch), lambda: nothing)

        if meets:
            chosen = _either(condition, side_of_team(0), side_of_team(1))
        elif self._workload.of_op(site.op) <= _MOST_WORK_OF_BOTH_SIDES:
            chosen = _either(condition, side(0), side(1))
        else:
            chosen = lax.cond(condition, lambda: side(0), lambda: side(1))
        checker.status = chosen.status if self._has_checks(site.op) else status
        padding.found = found | chosen.found
        return chosen.results

    def loop(self, site: LoopSite, operands: Sequence[Array]) -> Sequence[Array]:
        checker, padding, op = self._checker, self._padding, site.op
        given = site.group_inputs(operands)
        if isinstance(site.static_trips, int) and 0 <= site.static_trips <= DType.I32.bounds[1]:
            given = given._replace(trips=jnp.int32(site.static_trips))
        checker.find(op, {each.size: padding.length(each.first) for each in site.resized})
        status, found, meets = checker.status, padding.found, self._meets(op)
        is_guarded, in_pairs = meets or self._may_take_long(op), goes_in_pairs(site, self._workload)

        def has_trips_left(trip: _Trip) -> list[Array | None]:
            return [
                None if site.static_trips == _ENDLESS else trip.number < given.trips,
                trip.condition if site.may_exit_early else None,
            ]

        def goes_on(trip: _Trip) -> Array:
            own = trip.status or status
            turn = trip.number >> 1 if in_pairs else trip.number
            # XLA can count the trips only of a loop that has just the first of these.
            conditions = [
                *has_trips_left(trip),
                own.passed if is_guarded and own is not self._unchecked else None,
                self._may_go_on(site, self._team.most_on_device(turn)),
            ]
            return reduce(operator.and_, jax.tree.leaves(conditions), jnp.bool_(True))

        def step(trip: _Trip) -> _Trip:
            checker.status, padding.found = trip.status or status, found | trip.found
            return self._trip(site, given, trip)

        def two_steps(trip: _Trip) -> _Trip:
            trip = step(trip)
            is_due = reduce(operator.and_, jax.tree.leaves(has_trips_left(trip)))
            return _either(is_due, step(trip), trip)

        def step_of_team(trip: _Trip) -> _Trip:
            is_own = goes_on(trip)
            standing_by = trip._replace(status=trip.status and trip.status.only_if(is_own))
            return _either(is_own, step(standing_by), trip)

        stacks = [self._new_stack(site, tensor.info) for tensor in site.stacks]
        last = self._start(
            site, jnp.zeros_like(given.trips), given.condition, given.carried, stacks
        )
        if meets:
            last = lax.while_loop(lambda x: self._team.count(goes_on(x)) > 0, step_of_team, last)
        elif site.static_trips != 0:
            last = lax.while_loop(goes_on, two_steps if in_pairs else step, last)
        checker.status, padding.found = last.status or status, found
        checker.find(op, {each.final: last.found[str(each.size)] for each in site.resized})
        checker.find(op, {site.length: last.number} if site.length else {})
        return [*self._fitted(self._finals(site, given, last), site.finals), *last.stacks]

    @staticmethod
    def _finals(site: LoopSite, given: LoopInputs[Array], last: _Trip) -> list[Array]:
        finals = [*last.carried]
        kept = dict(zip((*site.scanned, *site.stacks), (*given.scanned, *last.stacks), strict=True))
        for product in summed_products(site):
            at, left, right = product
            finals[at] = product.total(given.carried[at], kept[left.rows], kept[right.rows])
        return finals

    def _new_stack(self, site: LoopSite, info: TensorInfo) -> Array:
        if info.is_fixed and not site.may_exit_early:
            return lax.empty(info.fixed_shape, info.dtype.numpy)
        return self._padding.zeros(info)

    def _trip(self, site: LoopSite, given: LoopInputs[Array], trip: _Trip) -> _Trip:
        row = given.trips - 1 - trip.number if site.reverse else trip.number
        rows = tuple(_row(x, row) for x in given.scanned)
        number = trip.number.astype(jnp.int64)
        own = LoopInputs(number, jnp.bool_(True), tuple(trip.carried), rows, given.fixed)
        condition, carried, stacked = site.group_results(self._call(site, own.flat()))
        stacks = [_with_row(*pair, row) for pair in zip(trip.stacks, stacked, strict=True)]
        following = {each.size: self._padding.length(each.following) for each in site.resized}
        self._checker.find(site.op, following)
        return self._start(site, trip.number + 1, condition, carried, stacks)

    def _start(
        self,
        site: LoopSite,
        number: Array,
        condition: Array,
        carried: Sequence[Array],
        stacks: Sequence[Array],
    ) -> _Trip:
        found = {str(each.size): self._padding.found[str(each.size)] for each in site.resized}
        carried = self._fitted(carried, site.parts.carried)
        status = self._checker.status if self._has_checks(site.op) else None
        return _Trip(number, condition, carried, stacks, status, found)

    def _fitted(self, arrays: Sequence[Array], tensors: Sequence[Tensor]) -> list[Array]:
        pairs = zip(arrays, tensors, strict=True)
        return [self._padding.fitted(x, tensor.info.shape) for x, tensor in pairs]


def _row(x: Array, at: Array) -> Array:
    if not len(x):
        return jnp.zeros(x.shape[1:], x.dtype)
    return lax.dynamic_index_in_dim(x, at, keepdims=False, allow_negative_indices=False)


def _with_row(x: Array, row: Array, at: Array) -> Array:
    if not len(x):
        return x
    return lax.dynamic_update_index_in_dim(x, row, at, 0, allow_negative_indices=False)
