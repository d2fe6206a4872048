"""Operators on strings. Their bodies are Python; generated code only moves and compares handles."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import onnxjit.graph as g
from onnxjit.core.dtypes import BOOL, FLOAT64, INT64, STRING, UINT64, Array, DType
from onnxjit.core.sizes import equal
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator

_CASES: dict[str, Callable[[str], str]] = {"LOWER": str.lower, "UPPER": str.upper, "NONE": str}


def map_text(function: Callable[..., Any], dtype: DType, *operands: Tensor) -> Tensor:
    """Apply a Python function to each element, with broadcasting."""
    shape = g.broadcast_shapes(*(x.shape for x in operands))
    if all(x.is_constant and x.known is not None for x in operands):
        return g.constant(_each(function, dtype, *(x.value for x in operands))[0], dtype)
    return g.call_python(partial(_each, function, dtype), operands, [(dtype, shape)])[0]


def _each(function: Callable[..., Any], dtype: DType, *arrays: Array) -> list[Array]:
    spread = np.broadcast_arrays(*arrays) if len(arrays) > 1 else arrays
    results = map(function, *(x.ravel().tolist() for x in spread))
    return [np.fromiter(results, dtype.numpy, spread[0].size).reshape(spread[0].shape)]


def padded_rows(rows: Sequence[Sequence[str]], shape: Sequence[int], filler: str = "") -> Array:
    """An array of the shape, with one more axis that is as long as the longest row."""
    table = np.full((len(rows), max(map(len, rows), default=0)), filler, object)
    for line, row in zip(table, rows):
        line[: len(row)] = row
    return table.reshape(*shape, table.shape[1])


def compile_pattern(pattern: str, *, longest: bool = False) -> Any:
    """ONNX's regular expressions are RE2's."""
    try:
        import re2
    except ImportError:
        raise NotImplementedError("regular expressions need the package google-re2") from None
    options = re2.Options()
    options.longest_match, options.log_errors, options.never_capture = longest, False, True
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as failure:
        reason = failure.args[0].decode(errors="replace")
        raise ValueError(f"{pattern!r} is not a regular expression: {reason}") from None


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
    return map_text(str.__add__, STRING, left, right)


@operator("RegexFullMatch")
def regex_full_match(x: Tensor, *, pattern: str) -> Tensor:
    return map_text(partial(_matches, compile_pattern(pattern)), BOOL, x)


def _matches(pattern: Any, text: str) -> bool:
    return pattern.fullmatch(text.encode()) is not None


@operator("StringSplit")
def string_split(x: Tensor, *, delimiter: str = "", maxsplit: int = -1) -> Sequence[Tensor]:
    types = [(STRING, [*x.shape, None]), (INT64, x.shape)]
    return g.call_python(partial(_split, delimiter or None, maxsplit), [x], types)


def _split(delimiter: str | None, most: int, texts: Array) -> list[Array]:
    stripped = (text if delimiter else text.strip() for text in texts.flat)
    rows: list[list[str]] = [text.split(delimiter, most) if text else [] for text in stripped]
    return [padded_rows(rows, texts.shape), np.reshape([*map(len, rows)], texts.shape)]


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
    unwanted = frozenset(_recased(fold, word) for word in stopwords)
    normalize = partial(_normalize, _CASES[case_change_action], fold, unwanted)
    return g.call_python(normalize, [x], [(STRING, [*[1] * (x.rank - 1), None])])[0]


def _recased(change: Callable[[str], str], text: str) -> str:
    """One character for one, so that a sharp s stays as it is."""
    if text.isascii():
        return change(text)
    return "".join(new if len(new := change(old)) == 1 else old for old in text)


def _normalize(
    change: Callable[[str], str], fold: Callable[[str], str], unwanted: frozenset[str], texts: Array
) -> list[Array]:
    kept = [t for t in texts.flat if not unwanted or _recased(fold, t) not in unwanted]
    row = np.array([_recased(change, text) for text in kept] or [""], object)
    return [row.reshape(*texts.shape[:-1], -1)]
