"""The names that the language gives meaning to, beside its ops."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ops import SPEC_OPS
from graphc_schema.ops.attributes import takes_text
from graphc_schema.ops.definition import Attribute, OpDef, Operand, Unsuitable
from graphc_schema.types import BOOL_SCALAR


class Function(NamedTuple):
    """A built-in that works on types, records or state, and so is no op."""

    signature: str
    doc: str
    keywords: Sequence[str] | None
    """None where any keyword will do."""


FUNCTIONS = {
    "shape": Function("shape(x)", "The sizes of `x`, as a list of weak integers.", ["x"]),
    "dtype": Function("dtype(x)", "The dtype of `x`, which is static.", ["x"]),
    "len": Function("len(x)", "The number of a list's items, or of a tensor's rows.", ["x"]),
    "zeros_like": Function(
        "zeros_like(x, dtype=null)", "Zeros of the type of `x`, or of each field's.", ["x", "dtype"]
    ),
    "ones_like": Function(
        "ones_like(x, dtype=null)", "Ones of the type of `x`, or of each field's.", ["x", "dtype"]
    ),
    "record": Function("record(name=value, ...)", "A record of the given fields.", None),
    "without": Function(
        "without(r, name, ...)", 'The record less some fields, such as `"first.w"`.', []
    ),
    "replace": Function(
        "replace(r, part, ..., name=value, ...)",
        "The record with the fields of each part, at any depth, in the place of its own.",
        None,
    ),
    "leaves": Function(
        "leaves(r)", "A record's tensors as a list, sorted by name, and numbers by value.", ["r"]
    ),
    "flatnonzero": Function(
        "flatnonzero(x)",
        "The row-major positions of the elements that are not 0 or false. "
        "[Data decides](data-sizes.md) how many.",
        ["x"],
    ),
    "nonzero": Function(
        "nonzero(x)",
        "The same for each axis, as `axis0`, `axis1` and so on. It can index `x`.",
        ["x"],
    ),
    **{
        name: Function(f"{name}(x)", doc, ["x"])
        for name, doc in {
            "unique": "The distinct elements, in order. NaN counts once.",
            "unique_values": "The same.",
            "unique_counts": "Those `values`, and the `counts` of each.",
            "unique_inverse": "Those `values`, and the `inverse_indices` that give `x` from them.",
            "unique_all": "`values`, the `indices` at which each is first, `inverse_indices` and "
            "`counts`.",
        }.items()
    },
    "as_size": Function(
        "as_size(k)",
        "An integer of the run as a size, for a shape. A negative one stops it.",
        ["k"],
    ),
    "grad": Function(
        "grad(loss, wrt)",
        "The gradient of a float scalar with respect to a tensor or a record.",
        ["loss", "wrt"],
    ),
    "jacobian": Function(
        "jacobian(y, x)",
        "The [derivative](gradients.md) of each element of `y` by each of `x`, with the axes of "
        "`y` first.",
        ["y", "x"],
    ),
    "hessian": Function(
        "hessian(loss, x)", "The second derivatives of a float scalar.", ["loss", "x"]
    ),
    "jvp": Function(
        "jvp(y, x, dx)", "How `y` moves as `x` moves along `dx`: forward mode.", ["y", "x", "dx"]
    ),
    "vjp": Function(
        "vjp(y, x, dy)", "The gradient of `sum(y * dy)` for a constant `dy`.", ["y", "x", "dy"]
    ),
    "vmap": Function(
        "vmap(f, xs, ..., name=shared, ...)",
        "The results of the graph `f` for each row of the arguments by position, stacked.",
        None,
    ),
    "after": Function("after(node, v)", "The value that `node` left in the variable `v`.", []),
}

BUILTIN_VALUES = {"inf": math.inf, "nan": math.nan, "pi": math.pi}

TORCH_KEYWORDS = {
    "dim": "axis",
    "dims": "axes",
    "keepdim": "keepdims",
    "axes": "axis",
    "axis": "axes",
}


@cache
def parameter_names(definition: OpDef) -> dict[str, Operand | Attribute]:
    return {
        name: item for item in definition.parameters for name in (item.name, item.alias) if name
    }


def builtin_keywords(name: str) -> Collection[str] | None:
    """What a call of a function or an op may name. None where anything will do."""
    return FUNCTIONS[name].keywords if name in FUNCTIONS else parameter_names(SPEC_OPS[name])


def stands_for_itself(text: str, attribute: Attribute) -> bool:
    """Whether a long-form node's text is the attribute's value, and no expression."""
    # Some take a word beside their numbers, as in `padding: same`.
    with suppress(Unsuitable, Fault):
        attribute.read(text, BOOL_SCALAR)
        return True
    return takes_text(attribute)
