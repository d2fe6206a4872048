"""onnxruntime's operators for the text pipelines of scikit-learn."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import onnxjit.graph as g
from onnxjit.core import dtypes
from onnxjit.core.dtypes import INT32, STRING, UINT32
from onnxjit.core.sizes import equal
from onnxjit.graph import Tensor
from onnxjit.ops.patterns import Pattern
from onnxjit.ops.registry import operator
from onnxjit.ops.standard.text import map_text, ragged_table

_Cut = Callable[[list[str]], Iterable[list[str]]]
_WORD = 0xFFFFFFFF


@operator("Tokenizer", domain="com.microsoft")
def tokenizer(
    x: Tensor,
    *,
    mark: int,
    mincharnum: int,
    pad_value: str,
    separators: Sequence[str] = (),
    tokenexp: str = "",
) -> Tensor:
    if bool(separators) == bool(tokenexp) or mincharnum < 1:
        raise ValueError("it needs either separators or tokenexp, and a mincharnum of at least 1")
    g.require(x.rank in (1, 2) and x.dtype is STRING, "it takes strings as [C] or [N, C]")
    if not g.assume(~equal(x.shape[-1], 0)):
        return x
    cut: _Cut = partial(map, list)
    if tokenexp:
        cut = partial(Pattern(tokenexp, longest=True).searches, mincharnum)
    elif tuple(separators) != ("",):
        cut = partial(_separate, [Pattern(s, longest=True) for s in separators], mincharnum)
    return ragged_table(partial(_marked, cut) if mark else cut, x, pad_value)[0]


def _marked(cut: _Cut, texts: list[str]) -> list[list[str]]:
    return [["\x02", *row, "\x03"] for row in cut(texts)]


def _separate(patterns: Sequence[Pattern], shortest: int, texts: list[str]) -> list[list[str]]:
    rows = [[text] for text in texts]
    for pattern in patterns:
        rows = [
            [piece for token in row for piece in pattern.split(token) if len(piece) >= shortest]
            for row in rows
        ]
    return rows


@operator("MurmurHash3", domain="com.microsoft")
def murmur_hash(x: Tensor, *, seed: int = 0, positive: int = 1) -> Tensor:
    if x.dtype is STRING:
        hashes = map_text(partial(_hash_text, seed & _WORD), UINT32, x)
    elif x.dtype.bits in (32, 64):
        bits = g.bitcast(x, dtypes.integer(x.dtype.bits, signed=False))
        words = [g.cast(bits >> shift, UINT32) for shift in range(0, x.dtype.bits, 32)]
        hashes = _murmur(g.constant(seed & _WORD, UINT32), words, 0, x.dtype.itemsize)
    else:
        raise TypeError(f"cannot hash {x.dtype}")
    return hashes if positive else g.bitcast(hashes, INT32)


def _hash_text(seed: int, text: str) -> Any:
    data = text.encode()
    count = len(data) // 4
    tail = int.from_bytes(data[4 * count :], "little")
    return _murmur(seed, struct.unpack_from(f"<{count}I", data), tail, len(data))


def _murmur(state: Any, words: Sequence[Any], tail: int, length: int) -> Any:
    """MurmurHash3 for x86, in 32 bits. It works on Python's integers and on uint32 tensors."""
    for word in words:
        state = (_rotated(state ^ _scrambled(word), 13) * 5 + 0xE6546B64) & _WORD
    state = state ^ _scrambled(tail) ^ length
    state = (state ^ state >> 16) * 0x85EBCA6B & _WORD
    state = (state ^ state >> 13) * 0xC2B2AE35 & _WORD
    return state ^ state >> 16


def _scrambled(word: Any) -> Any:
    return _rotated(word * 0xCC9E2D51 & _WORD, 15) * 0x1B873593 & _WORD


def _rotated(word: Any, bits: int) -> Any:
    return (word << bits | word >> 32 - bits) & _WORD
