"""Loops and branches whose results have lengths that data decides."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

from graphc.onnx_import.expr.blocks import Loop, Results, branch
from graphc.onnx_import.expr.demands import surely
from graphc.onnx_import.expr.found import ledger
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.run_values import (
    as_size,
    found_sizes_of,
    is_of_the_run,
    loosened,
    measured,
    of_the_run,
)
from graphc.onnx_import.expr.syntax import Expr, Name
from graphc.onnx_import.expr.terms import Term, as_term
from graphc_schema.types import Dim
from graphc_schema.types.sizes import Condition, equal, found_in

Axes: TypeAlias = frozenset[tuple[int, int]]
"""Each is the position of a carry, and one of its axes."""


def _found_since(first: int, names: Collection[str]) -> bool:
    """Whether one of the sizes belongs to the block that starts at this serial number."""
    return any(ledger().exprs[name].serial >= first for name in names)


def _typed_as(term: Term, like: Term) -> Term:
    """For a site to take two tensors as one type, where the compiler lets their lengths differ."""
    is_alike = (term.dtype, term.rank) == (like.dtype, like.rank)
    return of_the_run(term.expr, like.info if is_alike else term.info, term)


class ResizingLoop(Loop):
    """Its carries may change their lengths on the `changing` axes. If it has neither scans nor a
    trip count with a formula, its stacks have a row for each trip that is made."""

    def __init__(
        self, carries: Sequence[tuple[str, Term]], changing: Axes, *rest: Any, **how: Any
    ) -> None:
        self._changing = [
            sorted(axis for own, axis in changing if own == at) for at in range(len(carries))
        ]
        starts = zip(carries, self._changing, strict=True)
        super().__init__([(hint, loosened(x, axes)) for (hint, x), axes in starts], *rest, **how)
        pairs = zip(self.carries, self._changing, strict=True)
        self.carries = [measured(carry, *axes) for carry, axes in pairs]

    def changed_by(self, following: Sequence[Term]) -> Axes:
        return frozenset(
            (at, axis)
            for at, (carry, value) in enumerate(zip(self.carries, following, strict=False))
            for axis, (old, new) in enumerate(zip(carry.dims, value.dims, strict=False))
            if carry.rank == value.rank
            if axis in self._changing[at] or not surely(equal(old, new))
        )

    def close(
        self,
        following: Sequence[Term],
        stacks: Sequence[tuple[str, Term]] = (),
        *,
        assertions: Sequence[Expr] = (),
        **how: Any,
    ) -> list[Term]:
        count, checks, values = len(self.carries), list(assertions), list(following)
        is_joined = [_found_since(self._first, found_in(row.dims)) for _, row in stacks]
        plain = [stack for stack, joins in zip(stacks, is_joined, strict=True) if not joins]
        for stack, joins in zip(stacks, is_joined, strict=True):
            values += [self._joined(*stack, checks)] if joins else []
        triples = zip(values, self.carries, self._changing, strict=True)
        values = [_typed_as(value, carry) if axes else value for value, carry, axes in triples]
        results = super().close(values, plain, assertions=checks, **how)
        self.asserts = bool(checks)
        ends = [measured(x, *axes) for x, axes in zip(results, self._changing, strict=False)]
        joined, stacked = iter(ends[count:]), iter(self._with_trips(results[len(ends) :]))
        return [*ends[:count], *(next(joined if joins else stacked) for joins in is_joined)]

    def _joined(self, hint: str, row: Term, checks: list[Expr]) -> Term:
        """A stack cannot have rows whose size a trip finds. Adds a carry to hold them instead, and
        gives its next value."""
        own = [at + 1 for at, n in enumerate(row.dims) if _found_since(self._first, found_in(n))]
        none, axes = as_size(0), [0, *own]
        dims = [none if at in axes else n for at, n in enumerate((0, *row.dims))]
        self._initial.append(empty := ops.zeros(dims, row.dtype))
        self._changing.append(axes)
        self.carries.append(rows := measured(of_the_run(Name(hint=hint), empty.info, row), *axes))
        for at in own:
            fits = equal(rows.dims[0], 0) | equal(rows.dims[at], row.dims[at - 1])
            checks.append(as_term(fits).plain)
        parts = [rows.fitted([rows.dims[0], *row.dims]), row[None]]
        return ops.concat(parts[::-1] if self._reverse else parts)

    @property
    def _has_length(self) -> bool:
        return not is_of_the_run(self._times) if self._times else bool(self._scanned)

    def _length(self) -> Dim:
        return super()._length() if self._has_length else 0

    def _with_trips(self, stacks: list[Term]) -> list[Term]:
        if self._has_length or not stacks:
            return stacks
        trips = measured(stacks[0], 0).dims[0]
        return [of_the_run(x.expr, x.info.with_shape((trips, *x.dims[1:])), x) for x in stacks]


def resizing_branch(
    condition: Term, guard: Condition | None, then: Results, otherwise: Results, labels: list[str]
) -> list[Term]:
    """As `branch`, but a length that no formula of the sizes gives is one that data decides."""
    firsts, seconds, open_axes = [], [], []
    for one, other in zip(then.terms, otherwise.terms, strict=True):
        pairs = list(zip(one.dims, other.dims, strict=False)) if one.rank == other.rank else []
        axes = [at for at, pair in enumerate(pairs) if not surely(equal(*pair))]
        if guard is not None and not (guard.found or found_in([pairs[at] for at in axes])):
            axes = []
        if axes or _found_since(then.first, found_sizes_of([one, other])):
            one = loosened(one, [at for at in axes if not found_in(pairs[at])])
            one, other = _typed_as(one, one), _typed_as(other, one if axes else other)
        firsts.append(one)
        seconds.append(other)
        open_axes.append(axes)
    arms = then._replace(terms=firsts), otherwise._replace(terms=seconds)
    results = zip(branch(condition, guard, *arms, labels), open_axes, strict=True)
    return [measured(result, *axes) for result, axes in results]
