"""The ops' samples give their reference's results on JAX, also where data decides their lengths.

Each compiles for a while, so the tests take a few of each op's. This tries them all:

python -m tests.runtime.backends.jax.test_ops [OP]...
"""

import re
import sys
import zlib
from contextlib import suppress

import jax
import ml_dtypes
import numpy as np
import pytest

import graphc
from graphc_runtime.backends.jax.emitters.indexing import without_repeats
from graphc_runtime.backends.jax.emitters.reductions import first_extreme
from graphc_runtime.semantics.kernels import KERNELS
from graphc_schema.ops import OPS
from graphc_schema.ops.definition import Trait
from tests.runtime.backends.native.test_ops import covering
from tests.schema.ops.checking import assert_matches, build, expected_of, outputs_of
from tests.schema.ops.sample import FLOATS, dtype_name
from tests.schema.ops.samples import SAMPLES

# These composites reach the primitives that have no samples.
OPS_TRIED = [op for op in SAMPLES if OPS[op] in KERNELS]
OPS_TRIED += ["arange", "random_uniform", "topk", "fft", "rfft", "irfft", "solve", "cholesky"]
MIXING = [op for op in OPS_TRIED if Trait.ELEMENTWISE not in OPS[op].traits]
# Padded, these take their fallbacks, as `qr` does, and those take long to compile.
MIXING = [op for op in MIXING if op not in ("svd", "eigh")]


def case_of(number, sample, is_padded):
    """Its outputs and inputs, under names of their own. If padded, each axis of more than one
    element is cut from a longer one, at a length that is an input."""
    text, arrays = sample.source()
    inputs, cuts = {}, {}
    for name, x in arrays.items():
        extra = [2 * (is_padded and length > 1) for length in x.shape]
        inputs[f"{name}_{number}"] = np.pad(x, [(0, n) for n in extra], "wrap") if any(extra) else x
        bounds = [f":k{length}" if n else ":" for length, n in zip(x.shape, extra, strict=True)]
        inputs |= {bound[1:]: np.array(int(bound[2:])) for bound in bounds if bound[1:]}
        cuts[name] = f"{name}_{number}" + f"[{', '.join(bounds)}]" * any(extra)
    text = re.sub(r"\bx\d+\b", lambda name: cuts[name[0]], text)
    return {f"{y}_{number}": own for y, own in outputs_of(sample, text).items()}, inputs


def may_be_padded(sample):
    outputs, inputs = case_of(0, sample, True)
    with suppress(graphc.SpecError):
        return any(name[0] == "k" for name in inputs) and bool(build(outputs, inputs))
    return False


def flushed(x):
    """XLA takes a subnormal number for 0, also on the way to one of the least normal ones."""
    if dtype_name(x) not in FLOATS or dtype_name(x) == "f16":
        return x
    with np.errstate(invalid="ignore"):
        return np.where(abs(x) <= ml_dtypes.finfo(x.dtype).smallest_normal, np.zeros_like(x), x)


def check(samples, is_padded):
    outputs, inputs = {}, {}
    for number, sample in enumerate(samples):
        own_outputs, own_inputs = case_of(number, sample, is_padded)
        outputs, inputs = outputs | own_outputs, inputs | own_inputs
    found = build(outputs, inputs).run(inputs, "jax")
    for number, sample in enumerate(samples):
        for label, expected in expected_of(sample).items():
            assert_matches(flushed(found[f"{label}_{number}"]), flushed(expected), sample, "jax")


def some(op, count, test=lambda sample: True):
    scattered = sorted(SAMPLES[op], key=lambda sample: zlib.crc32(str(sample).encode()))
    chosen = filter(test, scattered)
    return [sample for _, sample in zip(range(count), chosen, strict=False)]


def batches(ops):
    return [ops[first : first + 8] for first in range(0, len(ops), 8)]


@pytest.mark.parametrize("ops", batches(OPS_TRIED), ids=" ".join)
def test_samples(ops):
    check([sample for op in ops for sample in some(op, 3)], is_padded=False)


@pytest.mark.slow
@pytest.mark.parametrize("ops", batches(MIXING), ids=" ".join)
def test_samples_whose_lengths_data_decides(ops):
    check([sample for op in ops for sample in some(op, 1, may_be_padded)], is_padded=True)


def test_of_repeated_indices_only_the_last_is_left_for_a_gpu():
    rows, columns = np.random.default_rng(0).integers(3, size=(2, 4, 5))
    kept = np.asarray(jax.jit(lambda *at: without_repeats(*at, lengths=(3, 3)))(rows, columns)) < 3
    last = {place: at for at, place in enumerate(zip(rows.flat, columns.flat, strict=True))}
    assert np.flatnonzero(kept).tolist() == sorted(last.values())


def test_of_several_nans_the_first_is_the_extreme_on_a_gpu():
    x = np.array([[1, np.nan, 3, np.nan], [2, 7, 7, 0]], np.float32)
    assert first_extreme(jax.numpy.argmax, x).tolist() == x.argmax(-1).tolist()


def main():
    failed = []
    for op in sys.argv[1:] or SAMPLES:
        samples = covering(SAMPLES[op])
        for is_padded, own in enumerate([samples, [*filter(may_be_padded, samples)]]):
            try:
                _ = own and check(own, is_padded)
            except Exception as error:
                failed.append(op)
                print(f"{op}{', padded' * is_padded}: {error!r:.500}", flush=True)
    print(f"these fail: {failed}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
