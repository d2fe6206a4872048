"""The discrete Fourier transform, in O(n log n) for every length."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from onnxjit.core.dtypes import FLOAT64, INT64, UINT64, Array, DType
from onnxjit.core.sizes import Size, product
from onnxjit.graph.arrays import positions
from onnxjit.graph.control import branch
from onnxjit.graph.guards import length_of
from onnxjit.graph.ir import Op, Tensor, Type, apply, static
from onnxjit.graph.maps import cast, ceil, cos, log, minimum, sin, where
from onnxjit.graph.movement import pad, reshape
from onnxjit.graph.sources import iota, sizes

Complex = tuple[Tensor, Tensor]
_SMALL_PRIMES = math.prod((2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31))


@dataclass(frozen=True)
class Fourier(Op):
    """The first `count` bins of each row, as [2, rows, count]. It is slow for large prime factors.

    Inputs: the real and imaginary parts of the rows, then those of the roots of unity.
    """

    count: Size

    def infer(self, *inputs: Tensor) -> Type:
        return Type(inputs[0].dtype, (2, inputs[0].shape[0], self.count))

    def evaluate(self, *inputs: Array) -> Array:
        bins = np.fft.fft(inputs[0] + 1j * inputs[1].astype(np.float64))
        parts = np.stack([bins.real, bins.imag])
        return np.asarray(parts[..., : static([self.count])[0]], inputs[0].dtype)


def _turned(numerators: Tensor, denominator: Size, dtype: DType) -> Complex:
    """exp(-2 pi i numerators / denominator), exact at the quarter turns."""
    whole = cast(sizes(denominator), FLOAT64)
    share = cast(numerators, FLOAT64)
    angles = share * (-math.tau / whole)
    real = where(abs(4 * share - 2 * whole).equals(whole), 0, cos(angles))
    return cast(real, dtype), cast(where((2 * share).equals(whole), 0, sin(angles)), dtype)


def _by_factors(x: Complex, count: Size) -> Complex:
    length = x[0].shape[1]
    bins = apply(Fourier(count), *x, *_turned(iota(length), length, x[0].dtype))
    return bins[0], bins[1]


def _times(a: Complex, b: Complex) -> Complex:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _by_convolution(x: Complex, count: Size) -> Complex:
    """Bluestein's method: a convolution with a chirp, by transforms of a power of two."""
    dtype, length = x[0].dtype, x[0].shape[1]
    exponent = ceil(log(cast(sizes(2 * length - 1), FLOAT64)) / math.log(2))
    padded = length_of(1 << cast(exponent, INT64))

    def chirp(places: Tensor) -> Complex:
        return _turned(places * places % (2 * length), 2 * length, dtype)

    real, imaginary = (pad(p, [0, 0], [0, padded - length]) for p in _times(x, chirp(iota(length))))
    places = positions([1, padded], 1)
    even, odd = chirp(minimum(places, padded - places))
    spectra = _times(_by_factors((real, imaginary), padded), _by_factors((even, -odd), padded))
    imaginary, real = _by_factors(spectra[::-1], count)  # the swaps invert the transform
    scale = 1 / cast(sizes(padded), dtype)
    return _times((real * scale, imaginary * scale), chirp(iota(count)))


def _has_small_factors(length: Size) -> Tensor:
    """Then it divides a high power of the small primes' product."""
    modulus = cast(sizes(length), UINT64)
    power = _SMALL_PRIMES % modulus
    for _ in range(5):
        power = power * power % modulus
    return power.equals(0)


def fourier(real: Tensor, imaginary: Tensor, count: Size) -> Complex:
    """The first `count` bins along the last axis. The caller sees to 1 <= count <= length."""
    *outer, length = real.shape
    x = reshape(real, [product(outer), length]), reshape(imaginary, [product(outer), length])
    real, imaginary = branch(
        _has_small_factors(length), lambda: _by_factors(x, count), lambda: _by_convolution(x, count)
    )
    return reshape(real, [*outer, count]), reshape(imaginary, [*outer, count])
