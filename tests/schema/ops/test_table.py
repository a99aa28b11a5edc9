"""Every op is in each table that needs it, and the table of samples is complete."""

import numpy as np
import pytest

import graphc
from docs.generate import PAGE
from graphc.transforms.rules import FLAT, RULED, SUBSTITUTES
from graphc_runtime.backends.ipu.dialect.profile import POPART
from graphc_runtime.backends.ipu.transforms.overflow import guard_against_overflow
from graphc_runtime.backends.ipu.transforms.ranges import Ranges, held
from graphc_runtime.backends.jax.emitters import EMITTERS as JAX_EMITTERS
from graphc_runtime.backends.native.emitters import EMITTERS
from graphc_runtime.backends.onnx.standard import STANDARD
from graphc_runtime.semantics.kernels import KERNELS
from graphc_schema.composites import EXPANSIONS
from graphc_schema.composites.fallbacks import FALLBACKS
from graphc_schema.ops import FAMILIES, OPS
from graphc_schema.ops.axes import making
from graphc_schema.ops.definition import Trait
from graphc_schema.types import DType, TensorInfo
from tests.schema.ops.checking import build, outputs_of
from tests.schema.ops.sample import FLOATS, dtype_name
from tests.schema.ops.samples import SAMPLES

# No expression is one of these. The samples of an op that expands into one stand for it.
_EXPANDED_FROM = {
    "class_labels": "cross_entropy",
    "iota": "arange",
    "random_bits": "random_uniform",
    "argtopk": "topk",
    "dft": "fft",
    "real_dft": "rfft",
    "hermitian_dft": "irfft",
    "try_solve": "solve",
    "regular": "solve",
    "try_cholesky": "cholesky",
    "definite": "cholesky",
}
# These give no value: test_refusals.py runs them.
_ONLY_FAIL = {"assert", "fail"}
# The compiler inserts these, which the tests of placement, precision, sizes and factors run.
_INSERTED = {"find", "positions", "ipu_copy", "recomputed", "size", "undefined"}
# A sample has one replica, so tests/runtime/replicas/test_collectives.py runs these.
_ACROSS_REPLICAS = {op.name for op in FAMILIES["Replicas"]}
# Only fallbacks and derivatives make these, and test_systems.py runs them.
_DERIVED = {"lu", "substitute", "expm_slope"}
# `lstsq` is this composite, but for the shape of a vector.
_DERIVED |= {"least_squares"}
_WITHOUT_SAMPLES = _EXPANDED_FROM.keys() | _DERIVED | _ONLY_FAIL | _INSERTED | _ACROSS_REPLICAS
# An integer is whole already.
_ROUNDING = {"floor", "ceil", "round"}


def _keeps(op, dtype):
    """Whether an elementwise op takes operands of this dtype to a result of it."""
    if Trait.ELEMENTWISE not in op.traits or op.attributes:
        return False
    takes = all(dtype in operand.accepts.members for operand in op.operands)
    return takes and op.rule(*[TensorInfo(dtype)] * len(op.operands)).dtype is dtype


def _needs_derivative(op):
    return _keeps(op, DType.F32) or any(
        sample.gives in FLOATS and dtype_name(x) in FLOATS
        for sample in SAMPLES.get(op.name, ())
        for x in sample.source()[1].values()
    )


def _call(op, argument):
    return {"y": f"{op.name}({', '.join([argument] * len(op.operands))})"}


def _is_weak_on_integers(op):
    try:
        return build(_call(op, "3"), {}).outputs["y"].dtype is DType.I64
    except (graphc.Error, KeyError):
        return False


def _has_range(op):
    ir = build(_call(op, "cast(x > 0, i32)"), {"x": np.int8(0)}, optimize=False).ir
    return op.name in _ROUNDING or Ranges(ir)[ir.main.outputs[0]] != held(DType.I32)


def _has_overflow_test(op):
    try:
        return guard_against_overflow(build(_call(op, "x"), {"x": np.int64(0)}, optimize=False).ir)
    except KeyError:
        return False


def _emitter_tables(op):
    if op.name not in {"assert", *_ACROSS_REPLICAS}:
        yield "C: native/kernels/formulas.py if elementwise, or native/emitters", op in EMITTERS
    yield "ONNX: onnx/emitters", (op in STANDARD.emitters) != (op in STANDARD.declined)
    yield (
        "PopART: onnx/emitters, or ipu/dialect",
        (op in POPART.emitters) != (op in POPART.declined),
    )


def _tables(op):
    """Each table that the op belongs in, and whether it is there."""
    if op.name == "find":
        # It steers a back end, as a site does.
        return
    is_internal = Trait.INTERNAL in op.traits
    yield "samples: tests/schema/ops/samples", (op.name in SAMPLES) != (op.name in _WITHOUT_SAMPLES)
    yield (
        "the op reference: run `make docs`",
        is_internal or op.signature in PAGE.read_text("utf-8"),
    )
    if op.operands and op.name not in _ONLY_FAIL and Trait.NEEDS_SEED not in op.traits:
        yield "a map of axes: `axes` in its definition", op.axes is not making
    if _keeps(op, DType.I64):
        yield "arithmetic on weak integers: graphc/compiler/static", _is_weak_on_integers(op)
    yield "a kernel (semantics/kernels) or else an expansion", (op in KERNELS) != (op in EXPANSIONS)
    if op in EXPANSIONS:
        return
    if op.name not in {"assert", *_ACROSS_REPLICAS}:
        yield "JAX: jax/emitters", op in JAX_EMITTERS
    if op in FALLBACKS:
        yield "to leave its checks to another op, as it has a fallback", not op.requires
    else:
        yield from _emitter_tables(op)
    if _needs_derivative(op):
        yield "a derivative: graphc/transforms/rules", op in {*RULED, *SUBSTITUTES, *FLAT}
    if _keeps(op, DType.I64):
        yield "the range of its integers: ipu/transforms/ranges.py", _has_range(op)
        yield "a test of overflow: ipu/transforms/overflow.py", _has_overflow_test(op)


@pytest.mark.parametrize("op", OPS)
def test_op_is_in_every_table(op):
    lacking = [table for table, is_there in _tables(OPS[op]) if not is_there]
    assert not lacking, "\n  ".join([f"`{op}` lacks", *lacking])


@pytest.mark.parametrize(("op", "composite"), _EXPANDED_FROM.items())
def test_samples_of_a_composite_reach_the_op_that_has_none(op, composite, monkeypatch):
    made, make = [], KERNELS[OPS[op]]
    monkeypatch.setitem(KERNELS, OPS[op], lambda used: made.append(used) or make(used))
    sample = SAMPLES[composite][0]
    text, inputs = sample.source()
    build(outputs_of(sample, text), inputs).run(inputs)
    assert made


def test_kernels_and_expansions_are_of_known_ops():
    assert {*KERNELS, *EXPANSIONS, *FALLBACKS} <= set(OPS.values())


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
    assert {attribute.name for attribute in (*OPS[op].attributes, *OPS[op].options)} <= given
