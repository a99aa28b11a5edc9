"""Primitives in terms of simpler ones, for a target that lacks them."""

from graphc_schema.composites.fallbacks import bits, factors, fourier, systems

FALLBACKS = {**bits.FALLBACKS, **factors.FALLBACKS, **fourier.FALLBACKS, **systems.FALLBACKS}
