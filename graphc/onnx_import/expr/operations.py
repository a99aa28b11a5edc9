"""What converters do to terms beyond Python's operators."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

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
    shape, _ = at.selection(x)
    if update.dtype is not x.dtype or not update.info.broadcasts_to(shape):
        raise bad_shapes("at", [update.info], f"it does not fit {x.info.with_shape(shape)}")
    method = ".add(" if add else ".set("
    expr = suffixed(x.expr, ".at", *at.pieces(), method, Slot(update.weak or update.expr), ")")
    sources = [x, update, *at.indices.values()]
    array = None
    if all(term.array is not None for term in sources) and x.info.size <= LARGEST_COMPUTED:
        changed = x.static("value").copy()
        with suppress(IndexError):
            if add:
                np.add.at(changed, at.example(), update.static("value"))
            else:
                changed[at.example()] = update.static("value")
            array = changed
    return computed(replace(expr, kind="updated"), x.info, x.dims, sources, array, varies=at.varies)
