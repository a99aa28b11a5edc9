"""Sizes that are open until a run: their arithmetic, and what can be proved of them."""

from graphc_schema.types.sizes.formulas import Formula, fold_formula
from graphc_schema.types.sizes.substitution import is_sized, pinned, replaced, sizes_in
from graphc_schema.types.sizes.symbolic import (
    Condition,
    Dim,
    Premise,
    Size,
    Sizes,
    Truth,
    equal,
    equal_shapes,
    exact_quotient,
    formula_of,
    implies,
    interval_of,
    maximum,
    minimum,
    negated,
    opaque,
    simplified,
    typical,
)
from graphc_schema.types.sizes.theory import Bounds

__all__ = [
    "Bounds",
    "Condition",
    "Dim",
    "Formula",
    "Premise",
    "Size",
    "Sizes",
    "Truth",
    "equal",
    "equal_shapes",
    "exact_quotient",
    "fold_formula",
    "formula_of",
    "implies",
    "interval_of",
    "is_sized",
    "maximum",
    "minimum",
    "negated",
    "opaque",
    "pinned",
    "replaced",
    "simplified",
    "sizes_in",
    "typical",
]
