"""One definition for each op: its signature, type rule, traits and doc."""

import itertools

from graphc_schema.ops import (
    collectives,
    creation,
    elementwise,
    indexing,
    networks,
    quantisation,
    reductions,
    shaping,
)
from graphc_schema.ops.checks import ASSERT, FAIL, PASSING_CHECKS
from graphc_schema.ops.definition import OpDef, Trait
from graphc_schema.ops.devices import IPU_COPY
from graphc_schema.ops.finding import FIND, POSITIONS
from graphc_schema.ops.linear import factors, fourier, products, systems
from graphc_schema.ops.precision import RECOMPUTED, UNDEFINED

FAMILIES: dict[str, tuple[OpDef, ...]] = {
    family: tuple(value for value in vars(module).values() if isinstance(value, OpDef))
    for family, module in {
        "Elementwise": elementwise,
        "Reduce": reductions,
        "Shape": shaping,
        "Index": indexing,
        "Make": creation,
        "Networks": networks,
        "Quantisation": quantisation,
        "Products": products,
        "Linear algebra": systems,
        "Factors": factors,
        "Fourier transforms": fourier,
        "Replicas": collectives,
    }.items()
}

OPS: dict[str, OpDef] = {
    definition.name: definition
    for definition in (
        *itertools.chain(*FAMILIES.values()),
        ASSERT,
        *PASSING_CHECKS,
        FAIL,
        FIND,
        POSITIONS,
        IPU_COPY,
        RECOMPUTED,
        UNDEFINED,
    )
}
"""Every op but Call, Loop and If, by name."""

SPEC_OPS: dict[str, OpDef] = {
    name: definition
    for definition in OPS.values()
    if Trait.INTERNAL not in definition.traits
    for name in (definition.name, *definition.aliases)
}
"""The ops that a spec can call, under each of their names."""
