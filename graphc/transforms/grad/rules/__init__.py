"""The derivative of each op. One that has no rule is differentiated through a substitute, or else
through its expansion."""

from graphc.transforms.grad.rules import collectives, elementwise, layout, networks, reductions
from graphc.transforms.grad.rules.step import Rule
from graphc_schema.composites.terms import Expansion
from graphc_schema.ops.definition import OpDef

RULES: dict[OpDef, Rule] = {
    **collectives.RULES,
    **elementwise.RULES,
    **layout.RULES,
    **networks.RULES,
    **reductions.RULES,
}
SUBSTITUTES: dict[OpDef, Expansion] = {**networks.SUBSTITUTES, **reductions.SUBSTITUTES}
FLAT = elementwise.FLAT
