"""The table: for each op, uses that work, uses that do not build, and uses that stop a run."""

from tests.schema.ops.samples import (
    conv_transpose,
    creation,
    elementwise,
    factors,
    fourier,
    indexing,
    networks,
    quantisation,
    reductions,
    shaping,
    systems,
)

_LINEAR = (systems, factors, fourier)
_FAMILIES = (
    *(elementwise, reductions, shaping, indexing, creation, networks, conv_transpose),
    quantisation,
    *_LINEAR,
)

SAMPLES = {}
for _family in _FAMILIES:
    for _sample in _family.samples():
        SAMPLES.setdefault(_sample.op, []).append(_sample)

REJECTED = [refusal for family in _FAMILIES for refusal in family.REJECTED]
FAILING = [
    case for family in (elementwise, indexing, networks, *_LINEAR) for case in family.FAILING
]
