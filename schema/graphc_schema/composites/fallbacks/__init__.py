"""Primitives in terms of simpler ones, for a target that lacks them."""

from graphc_schema.composites.fallbacks import factors, fourier, systems

FALLBACKS = {**factors.FALLBACKS, **fourier.FALLBACKS, **systems.FALLBACKS}
