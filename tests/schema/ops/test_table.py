"""The table of samples is complete, and so are the tables that compute ops."""

import pytest

from graphc_runtime.semantics.kernels import KERNELS
from graphc_schema.composites import EXPANSIONS
from graphc_schema.ops import FAMILIES, OPS
from tests.schema.ops.checking import build, outputs_of
from tests.schema.ops.sample import dtype_name
from tests.schema.ops.samples import SAMPLES

# No expression is one of these. The samples of an op that expands into one stand for it.
_EXPANDED_FROM = {
    "class_labels": "cross_entropy",
    "iota": "arange",
    "random_bits": "random_uniform",
    "argtopk": "topk",
}
# These give no value: test_refusals.py runs them.
_ONLY_FAIL = {"assert", "fail"}
# The compiler inserts these, which the tests of placement and of precision run.
_INSERTED = {"ipu_copy", "recomputed"}
# A sample has one replica, so tests/runtime/replicas/test_collectives.py runs these.
_ACROSS_REPLICAS = {op.name for op in FAMILIES["Replicas"]}


def test_every_op_has_samples():
    elsewhere = _EXPANDED_FROM.keys() | _ONLY_FAIL | _INSERTED | _ACROSS_REPLICAS
    assert SAMPLES.keys() == OPS.keys() - elsewhere


@pytest.mark.parametrize(("op", "composite"), _EXPANDED_FROM.items())
def test_samples_of_a_composite_reach_the_op_that_has_none(op, composite, monkeypatch):
    made, make = [], KERNELS[OPS[op]]
    monkeypatch.setitem(KERNELS, OPS[op], lambda used: made.append(used) or make(used))
    sample = SAMPLES[composite][0]
    text, inputs = sample.source()
    build(outputs_of(sample, text), inputs).run(inputs)
    assert made


@pytest.mark.parametrize("op", OPS)
def test_op_has_a_kernel_or_an_expansion(op):
    assert (OPS[op] in KERNELS) != (OPS[op] in EXPANSIONS)


def test_kernels_and_expansions_are_of_known_ops():
    assert {*KERNELS, *EXPANSIONS} <= set(OPS.values())


@pytest.mark.parametrize("op", SAMPLES)
def test_samples_cover_every_dtype_that_the_op_accepts(op):
    accepted = {dtype for operand in OPS[op].operands for dtype in operand.accepts.members}
    fed = {dtype_name(x) for sample in SAMPLES[op] for x in sample.source()[1].values()}
    assert accepted <= fed


@pytest.mark.parametrize(
    "op", [op for op in SAMPLES if op not in ("slice", "gather", "scatter", "scatter_add")]
)
def test_samples_set_every_attribute(op):
    names = [parameter.name for parameter in OPS[op].parameters]
    given = {
        name
        for sample in SAMPLES[op]
        for name in (*names[: len(sample.arguments)], *sample.keywords)
    }
    assert {attribute.name for attribute in OPS[op].attributes} <= given
