"""Values that only a run knows, where they decide a shape."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from graphc.onnx_import.expr.folding import MOVES
from graphc.onnx_import.expr.found import ledger
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.subscripts import Subscript, along
from graphc.onnx_import.expr.syntax import Expr, called, suffixed
from graphc.onnx_import.expr.terms import PART, Term, apply, as_term, is_short
from graphc.onnx_import.refusals import NotStatic
from graphc_schema.ops import OPS
from graphc_schema.ops.definition import Trait
from graphc_schema.types import Dim, DType, TensorInfo
from graphc_schema.types.sizes import found_in, maximum

Integer: TypeAlias = "Dim | Term"
"""A formula, or else an `i64` scalar of the run."""


def is_of_the_run(term: Term) -> bool:
    """What is computed from a size that data decides is so too, unless it has a formula."""
    return not term.is_static or (not term.has_formulas and bool(found_in([*term.varies])))


def found_sizes_of(terms: Iterable[Term | None]) -> frozenset[str]:
    return found_in([(term.dims, *term.varies) for term in terms if term])


def of_the_run(expr: Expr, info: TensorInfo, *sources: Term) -> Term:
    behind = ledger().origins_of(found_sizes_of(sources)) or frozenset()
    return Term(expr, info, origins=behind.union(*(source.origins for source in sources)))


def measured(term: Term, *axes: int) -> Term:
    """With a new size for each of these axes, which is whatever the run finds there."""
    dims = list(term.dims)
    for axis in axes:
        expr = suffixed(called("shape", term.expr), f"[{axis}]")
        expr = expr if axis else called("len", term.expr)
        dims[axis] = ledger().add(replace(expr, kind="length"), term.origins)
    return replace(term, info=term.info.with_shape(dims)) if axes else term


def as_size(count: Integer) -> Dim:
    """A size that the compiler takes as decided by data. A run stops if it is negative."""
    term = as_term(count)
    return ledger().add(replace(called("as_size", term.plain), kind="length"), term.origins)


def loosened(term: Term, axes: Sequence[int]) -> Term:
    """The same tensor, with lengths on these axes that a loop or a branch may change."""
    pairs = enumerate(term.dims)
    return term.fitted([as_size(n) if at in axes and not found_in(n) else n for at, n in pairs])


def integers(term: Term, what: str) -> list[Integer]:
    """As `Term.sizes`, for values of the run too. `what` completes "its ..." in a refusal."""
    if not (is_of_the_run(term) and term.dtype.is_integer and term.info.is_fixed):
        return [*term.sizes(what)]
    found: list[Integer] = []
    for item in elements(term):
        if item.origins and item.origins.issubset(ledger().freezable):
            raise NotStatic(what, item.origins)
        found += [item.cast(DType.I64)] if is_of_the_run(item) else item.sizes(what)
    return found


def as_length(count: Integer) -> Dim:
    return as_size(count) if isinstance(count, Term) else count


def lengths(term: Term, what: str) -> list[Dim]:
    """For integers that must not be negative."""
    return [as_length(count) for count in integers(term, what)]


def natural_part(count: Integer) -> Dim:
    """The integer, or 0 if it is negative."""
    return as_size(ops.maximum(count, 0)) if isinstance(count, Term) else maximum(count, 0)


def elements(term: Term) -> list[Term]:
    """Its scalars, in row-major order. The steps that made a short tensor are taken again on each,
    since a shape is mostly put together from formulas and only some values of the run."""
    known: dict[Term, list[Term]] = {}

    def scalars(x: Term) -> list[Term]:
        if x not in known:
            own = _retraced(x, map(scalars, x.made_by[1])) if _can_retrace(x) else None
            known[x] = own or [x[at] for at in np.ndindex(x.info.fixed_shape)]
        return known[x]

    return scalars(term)


def _can_retrace(term: Term) -> bool:
    name, operands, _ = term.made_by
    if not (operands and is_of_the_run(term) and all(is_short(x.info) for x in (term, *operands))):
        return False
    if name == PART or OPS[name] in MOVES:
        return name != "take" or operands[1].is_fixed
    return Trait.ELEMENTWISE in OPS[name].traits and len(operands) == len(OPS[name].operands)


def _retraced(term: Term, scalars_of_operands: Iterable[list[Term]]) -> list[Term]:
    (name, operands, attrs), pool, places = term.made_by, list[Term](), []
    for operand, scalars in zip(operands, scalars_of_operands, strict=True):
        places.append(np.arange(len(scalars)).reshape(operand.info.fixed_shape) + len(pool))
        pool += scalars
    if name == PART:
        return [pool[at] for at in np.ravel(places[0][attrs["key"]])]
    if OPS[name] in MOVES:
        arrays = [places[0], operands[1].array] if name == "take" else places
        return [pool[at] for at in np.ravel(MOVES[OPS[name]](*arrays, **attrs))]
    if not term.rank and pool == list(operands):
        return [term]
    groups = zip(*(x.flat for x in np.broadcast_arrays(*places)), strict=True)
    return [apply(name, *(pool[at] for at in group), **attrs)[0] for group in groups]


def counted(start: Integer, stop: Integer, step: Integer) -> Term:
    """As `arange`, with a bound of the run."""
    bounds = [as_term(x) for x in ([stop] if (start, step) == (0, 1) else [start, stop, step])]
    expr = called("arange", *(bound.plain for bound in bounds))
    return measured(of_the_run(expr, TensorInfo(DType.I64, [0]), *bounds), 0)


def sliced(x: Term, axis: int, bounds: slice) -> Term:
    """As Python slices an axis, from a start or to a stop of the run."""
    expr = replace(suffixed(x.expr, *Subscript(along(axis, bounds), as_term).pieces()), kind="part")
    ends = [end for end in (bounds.start, bounds.stop) if isinstance(end, Term)]
    return measured(of_the_run(expr, x.info, x, *ends), axis)
