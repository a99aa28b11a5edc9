"""The C of linear algebra and of Fourier transforms."""

from graphc_runtime.backends.native.emitters.linear import factors, fourier, systems

EMITTERS = {**factors.EMITTERS, **fourier.EMITTERS, **systems.EMITTERS}
