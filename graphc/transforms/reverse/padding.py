"""The way back through a loop whose carries change their sizes, and so cannot be stacked. It is
that of a loop which carries them padded to their largest, and their sizes too."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from graphc.transforms.copying import replay
from graphc.transforms.reverse.sweep import Sweep
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.ir.provenance import Role
from graphc_schema.ir.sites import LoopSite, Resized, start_body
from graphc_schema.ops.finding import FIND
from graphc_schema.ops.indexing import SLICE
from graphc_schema.ops.shaping import PAD
from graphc_schema.types import INDEX_SCALAR, Dim, DType, Shape, Size
from graphc_schema.types.sizes import Found, maximum, replaced


def resized(x: Term, shape: Shape) -> Term:
    """With zeros after it."""
    widths = [(0, new - old) for old, new in zip(x.shape, shape, strict=True)]
    return x if x.shape == shape else x.apply(PAD, 0, widths=widths)


def _cut(x: Term, shape: Shape) -> Term:
    return x if x.shape == shape else x.apply(SLICE, pattern=[(0, dim, 1) for dim in shape])


def differentiate_padded(sweep: Sweep, site: LoopSite) -> None:
    build = sweep.builder(site.op)
    inputs = [sweep.tape.decider(site.trips), *map(sweep.tape.use, site.inputs[1:])]
    largest = _largest_sizes(build, site.rebuilt([site.body], inputs))
    starts = {own: x for own, x in zip(inputs, site.inputs, strict=True) if sweep.is_active(x)}
    first = len(build.graph.ops)
    ends = _padded(sweep, build, site.rebuilt([site.body], inputs), largest)
    sweep.back_over(
        first, starts, site.op, [*map(_cut, ends, (y.info.shape for y in site.outputs))]
    )


def _largest_sizes(build: Builder, site: LoopSite) -> dict[Size, Dim]:
    """The loop is run once to find them."""

    def largest(each: Resized) -> Resized:
        so_far, final = (
            cast(Size, each.size.sizes.add_found(f"max({each.size})", Found())) for _ in range(2)
        )
        return Resized(so_far, each.first, maximum(so_far, each.following), final)

    found = {each.size: largest(each) for each in site.resized}
    build.place(build.graph.add_site(replace(site, resized=(*site.resized, *found.values()))).op)
    return {size: each.final for size, each in found.items()}


def _padded(
    sweep: Sweep, build: Builder, site: LoopSite, largest: dict[Size, Dim]
) -> Sequence[Term]:
    """The loop's results, with its carries still padded."""
    body, parts = sweep.shared.derive(site.body, Role.BODY).target, site.parts
    inner, shapes = (
        Builder(body, build.origin, {}),
        [replaced(x.info.shape, largest) for x in parts.carried],
    )
    given = dict(zip((parts.iteration, parts.condition), start_body(body), strict=True))
    for each in site.resized:
        inner.apply_all(FIND, Term(inner, body.add_input("size", INDEX_SCALAR)), size=each.size)
    for x, shape in zip(parts.carried, shapes, strict=True):
        given[x] = _cut(
            Term(inner, body.add_input_like(x, x.info.with_shape(shape))), x.info.shape
        ).tensor
    given |= {x: body.add_input_like(x) for x in (*parts.rows, *parts.fixed)}
    trip = site.group_results(
        replay(site.body, body, given, site.body.outputs).all(site.body.outputs)
    )
    sizes = [inner.scalar(each.following, DType.I64) for each in site.resized]
    carried = map(resized, (Term(inner, x) for x in trip.carried), shapes)
    body.outputs = [trip.condition, *inner.tensors([*sizes, *carried]), *trip.stacked]
    firsts = [build.scalar(each.first, DType.I64) for each in site.resized]
    initial = build.tensors(
        [*firsts, *map(resized, (Term(build, x) for x in site.carried), shapes)]
    )
    padded = replace(site, body=body, carried=tuple(initial), resized=())
    return build.results(build.graph.add_site(padded))[len(firsts) :]
