"""What converters do to terms beyond Python's operators."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from graphc.onnx_import.expr.demands import broadcast, fits
from graphc.onnx_import.expr.subscripts import Key, Subscript
from graphc.onnx_import.expr.syntax import Slot, suffixed
from graphc.onnx_import.expr.terms import LARGEST_COMPUTED, Like, Term, apply, as_term, computed
from graphc_schema.diagnostics.specs.typing_rules import bad_shapes


class _Ops:
    """`ops.where(c, a, b)` is the spec's `where(c, a, b)`, for any op with one result."""

    def __getattr__(self, name: str) -> Callable[..., Term]:
        return lambda *arguments, **keywords: apply(name, *arguments, **keywords)[0]


ops = _Ops()


def updated(x: Term, key: Key, value: Like, *, add: bool = False) -> Term:
    """`x.at[key].set(value)`, or `.add(value)`."""
    at, update = Subscript(key, as_term), as_term(value, x.dtype)
    part = at.selection(x)
    if update.dtype is not x.dtype or not fits(broadcast(part.shape, update.dims), part.shape):
        raise bad_shapes("at", [update.info], f"it does not fit {part}")
    update = update.fitted_within(part.shape)
    method = ".add(" if add else ".set("
    expr = suffixed(x.expr, ".at", *at.pieces(), method, Slot(update.weak or update.expr), ")")
    sources = [x, update, *at.indices.values()]
    array = items = None
    if at.is_fixed and x.is_fixed and update.is_fixed and x.info.fixed_size <= LARGEST_COMPUTED:
        changed = x.fixed("value").copy()
        with suppress(IndexError):
            if add:
                np.add.at(changed, at.key(), update.fixed("value"))
            else:
                changed[at.key()] = update.fixed("value")
            array = changed
    elif at.is_fixed and x.items is not None and update.items is not None and not add:
        changed = x.items.copy()
        with suppress(IndexError):
            changed[at.key()] = update.items[()]
            items = changed
    return computed(replace(expr, kind="updated"), x.info, sources, array, items, at.sizes)
