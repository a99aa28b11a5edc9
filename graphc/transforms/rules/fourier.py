"""Derivatives of the Fourier transforms. Each is linear, and its transpose goes the other way."""

from collections.abc import Callable, Sequence
from functools import cache

from graphc.transforms.rules.kinds import Back, Parts, Transpose
from graphc_schema.composites.linear.fourier import has_twin
from graphc_schema.composites.terms import Term
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.linear.fourier import DFT, HERMITIAN_DFT, REAL_DFT
from graphc_schema.types import Dim


def _both(transform: Callable[[], Sequence[Term]]) -> Parts:
    once = cache(transform)
    return [lambda: once()[0], lambda: once()[1]]


def _weighted(half: Sequence[Term], n: Dim, factor: float) -> list[Term]:
    """Scales the terms that `hermitian_dft` counts twice."""
    twins = has_twin(half[0].build, n)
    return [part.unless(twins, part * factor) for part in half]


def _dft(step: Back, re: Term, im: Term) -> Parts:
    return _both(lambda: step.build.apply_all(DFT, *step.gs[::-1])[::-1])


def _real_dft(step: Back, x: Term) -> Parts:
    n = x.shape[-1]
    return [lambda: step.build(HERMITIAN_DFT, *_weighted(step.gs, n, 0.5), n=n)]


def _hermitian_dft(step: Back, re: Term, im: Term, n: Dim) -> Parts:
    return _both(lambda: _weighted(step.build.apply_all(REAL_DFT, step.g), n, 2))


TRANSPOSES: dict[OpDef, Transpose] = {DFT: _dft, REAL_DFT: _real_dft, HERMITIAN_DFT: _hermitian_dft}
