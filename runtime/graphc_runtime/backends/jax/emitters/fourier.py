"""Fourier transforms along the last axis."""

import math

import jax.numpy as jnp
from jax import Array, lax

from graphc_runtime.backends.jax.emitters.use import Emitter, Use
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.linear.fourier import DFT, HERMITIAN_DFT, REAL_DFT
from graphc_schema.types import Dim, Size


def _of_padded(z: Array, n: Array | int) -> Array:
    """Bluestein's method makes it a convolution, which takes any length that is enough."""
    capacity = z.shape[-1]
    points = 1 << (2 * capacity - 1).bit_length()
    distances = jnp.minimum(at := jnp.arange(points), points - at)
    angles = (distances**2 % (2 * n)).astype(z.real.dtype) * (
        math.pi / jnp.asarray(n, z.real.dtype)
    )
    chirp = lax.complex(jnp.cos(angles), jnp.sin(angles))
    kernel, chirp = jnp.fft.fft(jnp.where(distances < n, chirp, 0)), chirp[:capacity].conj()
    return jnp.fft.ifft(jnp.fft.fft(z * chirp, points) * kernel)[..., :capacity] * chirp


def _dft(use: Use, re: Array, im: Array | None = None) -> tuple[Array, Array]:
    if isinstance(n := use.shape_of(0)[-1], Size):
        z = lax.complex(re, jnp.zeros_like(re) if im is None else im)
        z = _of_padded(z, use.padding.length(n))
    else:
        z = jnp.fft.rfft(re) if im is None else jnp.fft.fft(lax.complex(re, im))
    return z.real, z.imag


def _hermitian_dft(use: Use, re: Array, im: Array, n: Dim) -> Array:
    if isinstance(n, int):
        return jnp.fft.irfft(lax.complex(re, im), n, norm="forward")
    length, at = use.padding.length(n), jnp.arange(use.padding.capacity(n))
    terms = jnp.take(lax.complex(re, im), jnp.minimum(at, length - at), -1, mode="clip")
    conjugates = jnp.where(at < length, jnp.where(2 * at > length, terms, terms.conj()), 0)
    return _of_padded(conjugates, length).real


EMITTERS: dict[OpDef, Emitter] = {DFT: _dft, REAL_DFT: _dft, HERMITIAN_DFT: _hermitian_dft}
