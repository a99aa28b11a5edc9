"""The derivative of each op, written once for both modes, in one of the ways of `kinds`.

| The op is in | Forward mode              | Reverse mode          |
|--------------|---------------------------|-----------------------|
| `SLOPES`     | the rule                  | the rule              |
| `TRANSPOSES` | the op itself, as linear  | the rule              |
| `TANGENTS`   | the rule                  | the rule, transposed  |

An op that is linear in some operands, or in each alone, is in both of the last two. One that is in
none is differentiated through a substitute, or else through its expansion.
"""

from typing import Any

from graphc.transforms.rules import (
    collectives,
    elementwise,
    factors,
    fourier,
    layout,
    networks,
    reductions,
    systems,
)
from graphc.transforms.rules.kinds import Slopes, Tangent, Transpose
from graphc_schema.composites.terms import Expansion
from graphc_schema.ops.definition import OpDef

_FAMILIES = collectives, elementwise, factors, fourier, layout, networks, reductions, systems


def _table(name: str) -> dict[OpDef, Any]:
    return {op: rule for family in _FAMILIES for op, rule in getattr(family, name, {}).items()}


SLOPES: dict[OpDef, Slopes] = _table("SLOPES")
TRANSPOSES: dict[OpDef, Transpose] = _table("TRANSPOSES")
TANGENTS: dict[OpDef, Tangent] = _table("TANGENTS")
SUBSTITUTES: dict[OpDef, Expansion] = _table("SUBSTITUTES")
FLAT = elementwise.FLAT
RULED = {*SLOPES, *TRANSPOSES, *TANGENTS}
