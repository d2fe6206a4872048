"""onnxruntime's operators for the text pipelines of scikit-learn."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import onnxjit.graph as g
from onnxjit.core import dtypes
from onnxjit.core.dtypes import INT32, STRING, UINT32, Array
from onnxjit.core.sizes import equal
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator
from onnxjit.ops.standard.text import compile_pattern, map_text, padded_rows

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
    cut: Callable[[str], list[str]] = list
    if tokenexp:
        cut = partial(_search, compile_pattern(tokenexp, longest=True), mincharnum)
    elif tuple(separators) != ("",):
        cut = partial(_separate, [compile_pattern(s, longest=True) for s in separators], mincharnum)
    tokenize = partial(_tokenize, cut, mark, pad_value)
    return g.call_python(tokenize, [x], [(STRING, [*x.shape, None])])[0]


def _tokenize(cut: Callable[[str], list[str]], mark: int, filler: str, texts: Array) -> list[Array]:
    rows = list(map(cut, texts.flat))
    marked = [["\x02", *row, "\x03"] for row in rows] if mark else rows
    return [padded_rows(marked, texts.shape, filler)]


def _search(pattern: Any, shortest: int, text: str) -> list[str]:
    """A match that is too short is no match, and the search goes on from its second character."""
    data, position, tokens = text.encode(), 0, []
    while position < len(data) and (match := pattern.search(data, position)):
        start, position = match.span()
        if len(token := data[start:position].decode()) >= shortest:
            tokens.append(token)
        else:
            position = start + max(
                len(data[start : start + 4].decode(errors="ignore")[:1].encode()), 1
            )
    return tokens


def _separate(patterns: Sequence[Any], shortest: int, text: str) -> list[str]:
    tokens = [text]
    for pattern in patterns:
        pieces = (piece.decode() for token in tokens for piece in pattern.split(token.encode()))
        tokens = [piece for piece in pieces if len(piece) >= shortest]
    return tokens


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
