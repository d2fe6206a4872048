"""Windows, mel filters and Fourier transforms."""

from __future__ import annotations

import math

import onnxjit.graph as g
from onnxjit.core.dtypes import FLOAT64
from onnxjit.core.sizes import Size
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator
from onnxjit.ops.tensors import element_type


def _cosine_window(size: Tensor, periodic: int, code: int, *coefficients: float) -> Tensor:
    length = g.length_of(size)
    period = g.cast(g.sizes(length if periodic else length - 1), FLOAT64)
    angles = g.positions([length], 0, FLOAT64) * (math.tau / period)
    level, *others = coefficients
    terms = [weight * g.cos(n * angles) for n, weight in enumerate(others, 1)]
    return g.cast(sum(terms[1:], level + terms[0]), element_type(code))


@operator("HannWindow")
def hann_window(size: Tensor, *, periodic: int, output_datatype: int) -> Tensor:
    return _cosine_window(size, periodic, output_datatype, 0.5, -0.5)


@operator("HammingWindow")
def hamming_window(
    size: Tensor,
    *,
    periodic: int,
    output_datatype: int,
    alpha: float = 25 / 46,
    beta: float = 21 / 46,
) -> Tensor:
    return _cosine_window(size, periodic, output_datatype, alpha, -beta)


@operator("BlackmanWindow")
def blackman_window(size: Tensor, *, periodic: int, output_datatype: int) -> Tensor:
    return _cosine_window(size, periodic, output_datatype, 0.42, -0.5, 0.08)


@operator("MelWeightMatrix")
def mel_weights(
    bands: Tensor, length: Tensor, rate: Tensor, low: Tensor, high: Tensor, *, output_datatype: int
) -> Tensor:
    """Triangles whose corners are evenly spaced in log(1 + hertz / 700), and fall on whole bins."""
    count, bins = g.length_of(bands), g.length_of(length) // 2 + 1
    bands, length, rate, low, high = (
        g.cast(g.reshape(x, []), FLOAT64) for x in (bands, length, rate, low, high)
    )
    first, last = g.log1p(low / 700), g.log1p(high / 700)
    mels = first + g.positions([count + 2], 0, FLOAT64) * ((last - first) / (bands + 2))
    corners = g.floor((length + 1) * 700 * g.expm1(mels) / rate)
    left, peak, right = (corners[n : n + count] for n in range(3))
    here = g.positions([bins, count], 0, FLOAT64)
    slope = g.where(here < peak, (here - left) / (peak - left), (right - here) / (right - peak))
    weights = g.where(here.equals(peak), 1, g.maximum(slope, 0))
    return g.cast(weights, element_type(output_datatype))


def _parts(x: Tensor) -> tuple[Tensor, Tensor]:
    """The last axis holds a real number, or a real and an imaginary part."""
    count = g.fix(x.shape[-1]) if x.rank >= 2 else 0
    g.require(count in (1, 2), "a signal is [..., length, 1 or 2], and not {}", x.shape)
    real = g.widen(x)[..., 0]
    return real, g.widen(x)[..., 1] if count == 2 else g.full(real.shape, 0, real.dtype)


def _resized(x: Tensor, length: Size) -> Tensor:
    return g.pad(x, [0] * x.rank, [*[0] * (x.rank - 1), length - x.shape[-1]])


@operator("DFT", since=20)
def dft(
    x: Tensor,
    length: Tensor | None = None,
    axis: Tensor | None = None,
    *,
    inverse: int,
    onesided: int,
) -> Tensor:
    position = -2 if axis is None else g.fix(g.size_of(axis))
    return dft_by_attribute(x, length, axis=position, inverse=inverse, onesided=onesided)


@operator("DFT")
def dft_by_attribute(
    x: Tensor, length: Tensor | None = None, *, axis: int, inverse: int, onesided: int
) -> Tensor:
    if (axis := g.normal_axis(axis, x.rank)) == x.rank - 1:
        raise ValueError("the last axis holds the parts of a number, and cannot be transformed")
    real, imaginary = (g.move_axis(part, axis, -1) for part in _parts(x))
    given = real.shape[-1]
    usual = 2 * (given - 1) if inverse and onesided else given
    count = usual if length is None else g.length_of(length)
    g.require(count >= 1, "a transform cannot have the length {}", count)
    real, imaginary = _resized(real, count), _resized(imaginary, count)
    if not inverse:
        parts = [*g.fourier(real, imaginary, count // 2 + 1 if onesided else count)]
    else:
        scale = 1 / g.cast(g.sizes(count), real.dtype)
        if onesided:  # a bin stands for its mirror image too, unless it is that image
            twice = 2 * g.iota(count)
            mirrored = g.cast((twice > 0) & (twice < count), real.dtype)
            real = g.where(twice <= count, real * (1 + mirrored), 0)
            imaginary = g.where(mirrored > 0, 2 * imaginary, 0)
        imaginary, real = g.fourier(imaginary, real, count)  # the swaps invert the transform
        parts = [real * scale] if onesided else [real * scale, imaginary * scale]
    return g.narrow(g.stack([g.move_axis(part, -1, axis) for part in parts], -1), x.dtype)


@operator("STFT")
def short_time_transform(
    x: Tensor,
    step: Tensor,
    window: Tensor | None = None,
    length: Tensor | None = None,
    *,
    onesided: int,
) -> Tensor:
    if x.rank == 2:  # PyTorch exports a real signal without its last axis
        x = x[..., None]
    parts, hop = _parts(x), g.length_of(step)
    samples = parts[0].shape[-1]
    count = (
        g.length_of(length) if length is not None else samples if window is None else window.size
    )
    for claim in hop >= 1, count >= 1, count <= samples:
        g.require(claim, "frames of {} in steps of {} do not suit {} samples", count, hop, samples)
    places = g.iota((samples - count) // hop + 1)[:, None] * hop + g.iota(count)
    frames = [g.take(part, places, -1) for part in parts]
    if window is not None:
        frames = [part * g.reshape(g.widen(window), [count]) for part in frames]
    spectra = g.fourier(frames[0], frames[1], count // 2 + 1 if onesided else count)
    # Vocoders take a phase as atan(imaginary / real), and count on rounding errors to avoid 0 / 0.
    # So a bin that cancels exactly keeps a trace of the first, far below those errors.
    real = g.where(spectra[0].equals(0), spectra[0][..., :1] * 2.0**-60, spectra[0])
    return g.narrow(g.stack([real, spectra[1]], -1), x.dtype)
