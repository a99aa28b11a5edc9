"""Every op's samples give their reference's results in C."""

import itertools

import numpy as np
import pytest

from graphc_runtime.backends.native.emitters import EMITTERS
from graphc_runtime.semantics.kernels import KERNELS
from graphc_schema.composites.fallbacks import FALLBACKS
from graphc_schema.ops.checks import ASSERT
from graphc_schema.ops.definition import Trait
from tests.runtime.backends.native.support import run_together
from tests.schema.ops.checking import assert_matches, expected_of, outputs_of
from tests.schema.ops.sample import NUMPY, dtype_name
from tests.schema.ops.samples import SAMPLES

# Each program costs a start of the compiler.
BATCHES = [list(SAMPLES)[first : first + 4] for first in range(0, len(SAMPLES), 4)]


def test_every_primitive_has_an_emitter():
    among_replicas = {op for op in KERNELS if {Trait.PER_REPLICA, Trait.COLLECTIVE} & {*op.traits}}
    assert KERNELS.keys() - {*EMITTERS, *FALLBACKS} == {ASSERT, *among_replicas}


def traits(sample):
    text, inputs = sample.source()
    arrays = inputs.values()
    dtypes = sample.gives, *map(dtype_name, itertools.islice(arrays, 1))
    return {dtypes, (text, *(x.shape for x in arrays))}


def covering(samples):
    """A few of the samples, in which all their dtypes and all their forms still occur."""
    chosen, seen, own = [], set(), list(map(traits, samples))
    for least in (2, 1):
        for sample, its in zip(samples, own, strict=True):
            if len(its - seen) >= least:
                chosen.append(sample)
                seen |= its
    return chosen


@pytest.mark.parametrize("ops", BATCHES, ids=" ".join)
def test_samples(ops):
    samples = [sample for op in ops for sample in covering(SAMPLES[op])]
    sources = [sample.source() for sample in samples]
    cases = [
        (outputs_of(s, text), inputs) for s, (text, inputs) in zip(samples, sources, strict=True)
    ]
    for sample, found in zip(samples, run_together(cases), strict=True):
        for label, expected in expected_of(sample).items():
            assert_matches(found[label], expected, sample, "native")


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_every_half_widens_and_every_boundary_narrows(dtype):
    halves = np.arange(1 << 16, dtype=np.uint16).view(NUMPY[dtype])
    with np.errstate(all="ignore"):
        wide = halves.astype(np.float32)
        middles = (wide[:-1] / 2 + wide[1:] / 2).view(np.uint32)
        near = np.concatenate([middles - 1, middles, middles + 1]).view(np.float32)
        rounded = near.astype(NUMPY[dtype]).astype(np.float32)
    [found] = run_together(
        [({"wide": "cast(h, f32)", "narrow": f"cast(x, {dtype})"}, {"h": halves, "x": near})]
    )
    np.testing.assert_array_equal(found["wide"], wide)
    np.testing.assert_array_equal(found["narrow"].astype(np.float32), rounded)
