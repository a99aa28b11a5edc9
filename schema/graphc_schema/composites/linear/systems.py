"""Systems of linear equations."""

from graphc_schema.composites.terms import Expansion
from graphc_schema.ops.definition import OpDef

EXPANSIONS: dict[OpDef, Expansion] = {}
