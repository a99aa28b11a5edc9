"""The composites of linear algebra and of Fourier transforms."""

from graphc_schema.composites.linear import factors, fourier, systems

EXPANSIONS = {**factors.EXPANSIONS, **fourier.EXPANSIONS, **systems.EXPANSIONS}
