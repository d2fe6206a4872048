"""Operators on strings. Their bodies are Python; generated code only moves handles."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from operator import add
from typing import Any

import numpy as np

import onnxjit.graph as g
from onnxjit.core.dtypes import BOOL, FLOAT64, INT64, STRING, UINT64, Array, DType
from onnxjit.core.sizes import equal, product
from onnxjit.graph import Tensor
from onnxjit.ops.patterns import Pattern
from onnxjit.ops.registry import operator

_CASES: dict[str, Callable[[str], str]] = {"LOWER": str.lower, "UPPER": str.upper, "NONE": str}


def map_text(function: Callable[..., Any], dtype: DType, *operands: Tensor) -> Tensor:
    """Apply a Python function to each element, with broadcasting."""
    return map_lists(partial(map, function), dtype, *operands)


def map_lists(function: Callable[..., Iterable[Any]], dtype: DType, *operands: Tensor) -> Tensor:
    """Likewise, for a function that takes each operand's elements as one list."""
    shape, apply = g.broadcast_shapes(*(x.shape for x in operands)), partial(_each, function, dtype)
    flat = [g.reshape(g.broadcast_to(x, shape), [product(shape)]) for x in operands]
    if all(x.is_constant and x.known is not None for x in operands):
        [result] = apply(*map(g.constant_value, flat))
        return g.constant(result.reshape(g.static(shape)), dtype)
    return g.reshape(g.call_python(apply, flat, [(dtype, flat[0].shape)])[0], shape)


def _each(function: Callable[..., Iterable[Any]], dtype: DType, *rows: Array) -> list[Array]:
    return [np.fromiter(function(*map(np.ndarray.tolist, rows)), dtype.numpy, len(rows[0]))]


def ragged_table(
    cut: Callable[[list[str]], Iterable[list[str]]], x: Tensor, filler: str = ""
) -> tuple[Tensor, Tensor]:
    """The pieces of each string along a new axis, which is as long as the most, and their number."""
    flat = g.reshape(x, [x.size])
    table, counts = g.call_python(
        partial(_padded_rows, cut, filler), [flat], [(STRING, [x.size, None]), (INT64, [x.size])]
    )
    return g.reshape(table, [*x.shape, table.shape[1]]), g.reshape(counts, x.shape)


def _padded_rows(
    cut: Callable[[list[str]], Iterable[list[str]]], filler: str, texts: Array
) -> list[Any]:
    rows = list(cut(texts.tolist()))
    counts = list(map(len, rows))
    width = max(counts, default=0)
    for row, count in zip(rows, counts):
        if count < width:
            row += [filler] * (width - count)
    table = np.fromiter(chain.from_iterable(rows), object, len(rows) * width)
    return [table.reshape(len(rows), width), counts]


def text_cast(x: Tensor, dtype: DType) -> Tensor:
    """A cast to strings or from them."""
    if x.dtype is dtype:
        return x
    if dtype is STRING:
        if x.dtype.is_float:
            return map_text(_spell_float, STRING, g.cast(x, FLOAT64))
        return map_text(str, STRING, x if x.dtype is UINT64 else g.cast(x, INT64))
    if dtype.is_integer:
        return g.cast(map_text(_read_integer, UINT64, x), dtype)
    return g.cast(map_text(float, FLOAT64, x), dtype)


def _spell_float(number: float) -> str:
    """With eight digits, as onnxruntime does."""
    return "NaN" if math.isnan(number) else f"{number:.8g}".replace("inf", "INF")


def _read_integer(text: str) -> int:
    try:
        return int(text) % 2**64
    except ValueError:
        return int(float(text)) % 2**64


@operator("StringConcat")
def string_concat(left: Tensor, right: Tensor) -> Tensor:
    return map_text(add, STRING, left, right)


@operator("RegexFullMatch")
def regex_full_match(x: Tensor, *, pattern: str) -> Tensor:
    return map_lists(Pattern(pattern).full_matches, BOOL, x)


@operator("StringSplit")
def string_split(x: Tensor, *, delimiter: str = "", maxsplit: int = -1) -> Sequence[Tensor]:
    return ragged_table(partial(_split, delimiter, maxsplit), x)


def _split(delimiter: str, most: int, texts: list[str]) -> list[list[str]]:
    if delimiter:
        return [text.split(delimiter, most) if text else [] for text in texts]
    return [text.strip().split(None, most) for text in texts]


@operator("StringNormalizer")
def string_normalizer(
    x: Tensor,
    *,
    case_change_action: str,
    is_case_sensitive: int,
    stopwords: Sequence[str] = (),
    locale: str = "",
) -> Tensor:
    """Case follows Unicode's rules, whatever the locale."""
    if case_change_action not in _CASES:
        raise ValueError(f"{case_change_action!r} is not a change of case")
    message = "the input must be [C] or [1, C], not {}"
    g.require(x.rank == 1 or (x.rank == 2 and equal(x.shape[0], 1)), message, x.shape)
    fold = _CASES["NONE" if is_case_sensitive else "LOWER"]
    unwanted = frozenset(_recased(fold, list(stopwords)))
    normalize = partial(_normalize, _CASES[case_change_action], fold, unwanted)
    [row] = g.call_python(normalize, [g.reshape(x, [x.size])], [(STRING, [None])])
    return g.reshape(row, [*x.shape[:-1], row.size])


def _recased(change: Callable[[str], str], texts: list[str]) -> list[str]:
    """One character for one, so that a sharp s stays as it is."""
    return [
        change(text)
        if text.isascii()
        else "".join(new if len(new := change(old)) == 1 else old for old in text)
        for text in texts
    ]


def _normalize(
    change: Callable[[str], str], fold: Callable[[str], str], unwanted: frozenset[str], row: Array
) -> list[Array]:
    texts = row.tolist()
    if unwanted:
        texts = [text for text, key in zip(texts, _recased(fold, texts)) if key not in unwanted]
    return [np.fromiter(_recased(change, texts) or [""], object, len(texts) or 1)]
