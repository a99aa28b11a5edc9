"""The kernels of linear algebra and of Fourier transforms."""

from graphc_runtime.semantics.kernels.linear import factors, fourier, systems

KERNELS = {**factors.KERNELS, **fourier.KERNELS, **systems.KERNELS}
