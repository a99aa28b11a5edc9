"""Fourier transforms, by numpy's."""

import numpy as np

from graphc_runtime.semantics.kernels.kernel import Kernel, KernelMaker
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.linear.fourier import DFT, HERMITIAN_DFT, REAL_DFT
from graphc_schema.types import Array


def _joined(re: Array, im: Array) -> Array:
    """`re + 1j * im` would let an infinity in one part spoil the other."""
    z = np.empty(re.shape, np.result_type(re.dtype, np.complex64))
    z.real, z.imag = re, im
    return z


def _parts(z: Array) -> tuple[Array, Array]:
    return z.real.copy(), z.imag.copy()


def _dft(re: Array, im: Array) -> tuple[Array, Array]:
    z = _joined(re, im)
    return _parts(np.fft.fft(z, out=z))


def _real_dft(x: Array) -> tuple[Array, Array]:
    return _parts(np.fft.rfft(x))


def _hermitian_dft(re: Array, im: Array, n: int) -> Array:
    return np.fft.irfft(_joined(re, im), n, norm="forward")


KERNELS: dict[OpDef, KernelMaker] = {
    DFT: lambda op: Kernel(_dft),
    REAL_DFT: lambda op: Kernel(_real_dft),
    HERMITIAN_DFT: lambda op: Kernel(_hermitian_dft, arguments=(op.attrs["n"],)),
}
