"""The block formats of GGUF files.

A field of a block is first spread, as a view, over the elements that it serves. All arithmetic
then has one shape, so a format is one kernel, and a weight stays packed in memory.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from operator import or_

import numpy as np

import onnxjit.graph as g
from onnxjit.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT8, INT32, UINT16, Array
from onnxjit.core.sizes import equal
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator
from onnxjit.ops.tensors import element_type

_IQ4_LEVELS = -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113
_DOUBLED_FLOAT4 = [sign * size for sign in (1, -1) for size in (0, 1, 2, 3, 4, 6, 8, 12)]


@dataclass(frozen=True)
class Blocks:
    """Reads fields. Every result has a row for each block, and a column for each element.

    `at` is the offset of a field in bytes, and `each` is how many elements share one value.
    """

    data: Tensor
    """[blocks, records, bytes]"""
    elements: int
    """In one record."""

    def records(self, at: int, count: int, size: int) -> Blocks:
        """An array of structures, which share the elements equally."""
        data = g.reshape(self.data[..., at : at + count * size], [self.data.shape[0], count, size])
        return Blocks(data, self.elements // count)

    def bytes(self, at: int, each: int = 1, run: int = 1, passes: int = 1) -> Tensor:
        """As uint8. Every `run` bytes are gone through `passes` times before the next begin."""
        runs = self.elements // (passes * run * each)
        field = self.data[..., at : at + runs * run]
        return self._spread(g.reshape(field, [*field.shape[:2], runs, 1, run, 1]), passes, each)

    def counter(self, period: int, each: int) -> Tensor:
        """Counts up to `period`, over and over."""
        shape = [*self.data.shape[:2], self.elements // (period * each), period, 1, 1]
        return self._spread(g.broadcast_to(g.positions(shape, 3, INT32), shape), period, each)

    def codes(self, at: int, bits: int, each: int = 1, run: int = 1) -> Tensor:
        """The lowest bits of `run` bytes come first, then the next bits of the same bytes."""
        field = _integer(self.bytes(at, each, run, 8 // bits))
        return (field >> self.counter(8 // bits, run * each) * bits) & (1 << bits) - 1

    def signed(self, at: int, each: int = 1) -> Tensor:
        return _float(g.bitcast(self.bytes(at, each), INT8))

    def byte(self, at: int) -> Tensor:
        return self.bytes(at, self.elements)

    def word(self, at: int, size: int) -> Tensor:
        return _joined([_integer(self.byte(at + n)) for n in range(size)], 8)

    def half(self, at: int) -> Tensor:
        return _half(self.word(at, 2))

    def _spread(self, x: Tensor, passes: int, each: int) -> Tensor:
        blocks, records, runs, _, run, _ = x.shape
        return g.merge_axes(g.broadcast_to(x, [blocks, records, runs, passes, run, each]), 1)


def _integer(x: Tensor) -> Tensor:
    return g.cast(x, INT32)


def _float(x: Tensor) -> Tensor:
    return g.cast(x, FLOAT32)


def _half(bits: Tensor) -> Tensor:
    return _float(g.bitcast(g.cast(bits, UINT16), FLOAT16))


def _joined(pieces: list[Tensor], bits: int) -> Tensor:
    return reduce(or_, (piece << bits * n if n else piece for n, piece in enumerate(pieces)))


def _look_up(table: Array, index: Tensor) -> Tensor:
    """As many neighbouring elements as a row has entries share an index, and take one each."""
    rows = g.constant(table, INT8)
    shape = [index.shape[0], index.shape[1] // rows.shape[1], rows.shape[1]]
    return _float(g.merge_axes(g.gather(rows, [g.reshape(index, shape), 2], shape), 1))


def _level(levels: Sequence[int], code: Tensor) -> Tensor:
    return g.gather(g.constant(levels, FLOAT32), [code])


@cache
def _codebook(name: str) -> Array:
    """The ggml authors' data, which onnx carries as hexadecimal text."""
    from onnx.reference.ops._gguf_codebooks import CODEBOOKS  # slow to import, and seldom needed

    width, levels, bits, text = CODEBOOKS[f"{name}_grid"]
    stream = np.unpackbits(np.frombuffer(bytes.fromhex(text), np.uint8), bitorder="little")
    return np.take(levels, stream.reshape(-1, width, bits) @ (1 << np.arange(bits)))


def _signed_entries(name: str, index: Tensor, negative: Tensor) -> Tensor:
    return _look_up(_codebook(name), index) * _float(1 - 2 * negative)


def _with_parity(b: Blocks, signs: Tensor) -> Tensor:
    """One bit for each of eight elements, from seven: an even number of them are set."""
    parity = signs
    for distance in 4, 2, 1:
        parity ^= parity >> distance
    return ((signs | parity << 7) >> b.counter(8, 1)) & 1


def _five_bits(b: Blocks, at: int) -> Tensor:
    return b.codes(at + 4, 4, run=16) | b.codes(at, 1) << 4


def _q2_k(b: Blocks) -> Tensor:
    factors = _integer(b.bytes(0, 16))
    scale, offset = b.half(80) * _float(factors & 15), b.half(82) * _float(factors >> 4)
    return scale * _float(b.codes(16, 2, run=32)) - offset


def _q3_k(b: Blocks) -> Tensor:
    scale = b.codes(96, 4, each=16, run=8) | b.codes(104, 2, each=16, run=4) << 4
    code = b.codes(32, 2, run=32) | b.codes(0, 1, run=32) << 2
    return b.half(108) * _float(scale - 32) * _float(code - 4)


def _affine_k(b: Blocks, code: Tensor) -> Tensor:
    """Of eight 6-bit factors, four have a byte each, whose spare bits top up the others' nibbles."""
    own, other, nibbles = (_integer(b.bytes(at, 32, run=4, passes=2)) for at in (4, 8, 12))
    early = b.counter(2, 128).equals(0)
    scale = g.where(early, own & 63, nibbles & 15 | own >> 6 << 4)
    offset = g.where(early, other & 63, nibbles >> 4 | other >> 6 << 4)
    return b.half(0) * _float(scale) * _float(code) - b.half(2) * _float(offset)


def _q5_k(b: Blocks) -> Tensor:
    return _affine_k(b, b.codes(48, 4, run=32) | b.codes(16, 1, run=32) << 4)


def _q6_k(b: Blocks) -> Tensor:
    code = b.codes(0, 4, run=64) | b.codes(128, 2, run=32) << 4
    return b.half(208) * b.signed(192, 16) * _float(code - 32)


def _iq1(scale: Tensor, factor: Tensor, index: Tensor) -> Tensor:
    """The top bit of the 12-bit index says whether entries are raised or lowered by an eighth."""
    eighths = 8 * _codebook("iq1s")
    entries = _look_up(np.concatenate([eighths + 1, eighths - 1]), index)
    return scale * (_float(2 * factor + 1) / 8) * entries


def _iq1_s(b: Blocks) -> Tensor:
    group = b.records(34, 8, 2)
    word = group.word(0, 2)
    high = (word >> 3 * b.counter(4, 8)) & 7 | word >> 15 << 3
    return _iq1(b.half(0), _integer(group.byte(1) >> 4) & 7, _integer(b.bytes(2, 8)) | high << 8)


def _iq1_m(b: Blocks) -> Tensor:
    scale = _half(_joined([_integer(b.byte(at)) >> 4 for at in (49, 51, 53, 55)], 4))
    factor = (b.records(48, 4, 2).word(0, 2) >> 3 * b.counter(4, 16)) & 7
    return _iq1(scale, factor, _integer(b.bytes(0, 8)) | b.codes(32, 4, each=8) << 8)


def _iq2(b: Blocks, factor: Tensor, entries: Tensor) -> Tensor:
    return b.half(0) * (_float(2 * factor + 1) / 8) * entries


def _extra_small(b: Blocks, name: str, index: Tensor, word: Tensor) -> Tensor:
    """A word serves 32 elements, with four sets of seven signs and then a factor."""
    negative = _with_parity(b, (word >> 7 * b.counter(4, 8)) & 127)
    return _iq2(b, (word >> 28) & 15, _signed_entries(name, index, negative))


def _iq2_xxs(b: Blocks) -> Tensor:
    group = b.records(2, 8, 8)
    return _extra_small(b, "iq2xxs", group.bytes(0, 8), group.word(4, 4))


def _iq2_xs(b: Blocks) -> Tensor:
    group = b.records(2, 32, 2)
    negative = _with_parity(b, _integer(group.byte(1) >> 1))
    entries = _signed_entries("iq2xs", group.word(0, 2) & 511, negative)
    return _iq2(b, b.codes(66, 4, each=16), entries)


def _iq2_s(b: Blocks) -> Tensor:
    index = _integer(b.bytes(2, 8)) | b.codes(66, 2, each=8) << 8
    return _iq2(b, b.codes(74, 4, each=16), _signed_entries("iq2s", index, b.codes(34, 1)))


def _iq3_xxs(b: Blocks) -> Tensor:
    return 2 * _extra_small(b, "iq3xxs", b.bytes(2, 4), b.records(66, 8, 4).word(0, 4))


def _iq3_s(b: Blocks) -> Tensor:
    index = _integer(b.bytes(2, 4)) | b.codes(66, 1, each=4) << 8
    scale = b.half(0) * _float(2 * b.codes(106, 4, each=32) + 1)
    return scale * _signed_entries("iq3s", index, b.codes(74, 1))


def _iq4_xs(b: Blocks) -> Tensor:
    factor = b.codes(4, 4, each=32) | b.codes(2, 2, each=32) << 4
    return b.half(0) * _float(factor - 32) * _level(_IQ4_LEVELS, b.codes(8, 4, run=16))


def _tq1_0(b: Blocks) -> Tensor:
    """A byte is a fraction of 256, whose leading digits in base three are the codes."""
    sections = (0, 32, 5), (32, 16, 5), (48, 4, 4)
    fractions = [Blocks(b.data, run * n).bytes(at, run=run, passes=n) for at, run, n in sections]
    places = np.concatenate([np.repeat(3 ** np.arange(n), run) for _, run, n in sections])
    rest = (_integer(g.concat(fractions, 1)) * g.constant(places, INT32)) & 255
    return b.half(52) * _float((3 * rest >> 8) - 1)


def _mxfp4(b: Blocks) -> Tensor:
    exponent = b.word(0, 1)  # half the scale is 2 ** (exponent - 128), which may be subnormal
    halved = g.where(exponent < 2, 1 << exponent + 21, exponent - 1 << 23)
    return g.bitcast(halved, FLOAT32) * _level(_DOUBLED_FLOAT4, b.codes(1, 4, run=16))


def _nvfp4(b: Blocks) -> Tensor:
    """Scales are E4M3 floats whose sign bit is ignored, with zero in place of the positive NaN."""
    byte = _integer(b.bytes(0, 16))
    exponent, mantissa = (byte >> 3) & 15, byte & 7
    units = g.where(exponent.equals(0), mantissa, 8 + mantissa << exponent - 1)
    halved = _float(g.where(byte.equals(127), 0, units)) / 1024
    return halved * _level(_DOUBLED_FLOAT4, b.codes(4, 4, run=8))


FORMATS: dict[str, tuple[int, int, Callable[[Blocks], Tensor]]] = {
    "gguf:q1_0": (128, 18, lambda b: b.half(0) * _float(2 * b.codes(2, 1) - 1)),
    "gguf:q2_0": (64, 18, lambda b: b.half(0) * _float(b.codes(2, 2) - 1)),
    "gguf:q4_0": (32, 18, lambda b: b.half(0) * _float(b.codes(2, 4, run=16) - 8)),
    "gguf:q4_1": (32, 20, lambda b: b.half(0) * _float(b.codes(4, 4, run=16)) + b.half(2)),
    "gguf:q5_0": (32, 22, lambda b: b.half(0) * _float(_five_bits(b, 2) - 16)),
    "gguf:q5_1": (32, 24, lambda b: b.half(0) * _float(_five_bits(b, 4)) + b.half(2)),
    "gguf:q8_0": (32, 34, lambda b: b.half(0) * b.signed(2)),
    "gguf:q8_1": (32, 36, lambda b: b.half(0) * b.signed(4)),
    "gguf:q2_k": (256, 84, _q2_k),
    "gguf:q3_k": (256, 110, _q3_k),
    "gguf:q4_k": (256, 144, lambda b: _affine_k(b, b.codes(16, 4, run=32))),
    "gguf:q5_k": (256, 176, _q5_k),
    "gguf:q6_k": (256, 210, _q6_k),
    "gguf:q8_k": (256, 292, lambda b: g.bitcast(b.word(0, 4), FLOAT32) * b.signed(4)),
    "gguf:iq1_s": (256, 50, _iq1_s),
    "gguf:iq1_m": (256, 56, _iq1_m),
    "gguf:iq2_xxs": (256, 66, _iq2_xxs),
    "gguf:iq2_xs": (256, 74, _iq2_xs),
    "gguf:iq2_s": (256, 82, _iq2_s),
    "gguf:iq3_xxs": (256, 98, _iq3_xxs),
    "gguf:iq3_s": (256, 110, _iq3_s),
    "gguf:iq4_nl": (32, 18, lambda b: b.half(0) * _level(_IQ4_LEVELS, b.codes(2, 4, run=16))),
    "gguf:iq4_xs": (256, 136, _iq4_xs),
    "gguf:tq1_0": (256, 54, _tq1_0),
    "gguf:tq2_0": (256, 66, lambda b: b.half(64) * _float(b.codes(0, 2, run=32) - 1)),
    "gguf:mxfp4": (32, 17, _mxfp4),
    "gguf:nvfp4": (64, 36, _nvfp4),
}
"""A block's elements, its bytes, and how to decode it."""


@operator("DequantizePacked", since=29)
def dequantize_packed(
    x: Tensor, *, format: str, shape: tuple[int, ...], output_dtype: int
) -> Tensor:
    if format not in FORMATS:
        raise ValueError(f"the format {format!r} is none of {', '.join(FORMATS)}")
    if (dtype := element_type(output_dtype)) not in (FLOAT16, BFLOAT16, FLOAT32, FLOAT64):
        raise ValueError(f"output_dtype must be a float of at least 16 bits, not {dtype}")
    elements, size, decode = FORMATS[format]
    if not shape or min(shape) < 0 or shape[-1] % elements:
        raise ValueError(
            f"the shape {list(shape)} does not have rows of whole blocks of {elements}"
        )
    count = math.prod(shape) // elements
    message = (
        f"{format} stores the shape {list(shape)} as a vector of {count * size} bytes, not {{}}"
    )
    g.require(x.rank == 1 and equal(x.size, count * size), message, x.shape)
    values = decode(Blocks(g.reshape(x, [count, 1, size]), elements))
    return g.reshape(g.cast(values, dtype), shape)
