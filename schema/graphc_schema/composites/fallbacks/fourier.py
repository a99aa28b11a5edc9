"""Fourier transforms."""

from graphc_schema.composites.terms import Expansion
from graphc_schema.ops.definition import OpDef

FALLBACKS: dict[OpDef, Expansion] = {}
