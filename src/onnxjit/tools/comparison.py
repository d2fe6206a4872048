"""How far results are from those that were expected."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxjit.core.dtypes import Array, from_numpy

_TIE = 1e-6


def mismatch(got: Any, want: Any, rtol: float, atol: float) -> str | None:
    """What is wrong, if anything. Only floats may differ, by `atol + rtol * abs(want)`."""
    if _kind(got) != _kind(want):
        return f"is {_kind(got)}, not {_kind(want)}"
    if want is None:
        return None
    if isinstance(want, dict) and got.keys() != want.keys():
        return f"has the keys {list(got)}, not {list(want)}"
    if isinstance(want, list | dict):
        for key in want if isinstance(want, dict) else range(len(want)):
            pair = (
                np.asarray(x[key], float) if isinstance(x[key], float) else x[key]
                for x in (got, want)
            )
            if problem := mismatch(next(pair), next(pair), rtol, atol):
                return f"item {key!r} {problem}"
        return None
    got, want = np.asarray(got), np.asarray(want)
    if _is_float(want):
        wrong = ~np.isclose(got.astype(float), want.astype(float), rtol, atol, equal_nan=True)
    else:
        wrong = np.asarray(got != want)
    if not wrong.any():
        return None
    first = tuple(np.argwhere(wrong)[0].tolist())
    found = f"{list(first)} is {got.item(first)!r}, not {want.item(first)!r}"
    return f"differs in {wrong.sum()} of {wrong.size} elements: {found}"


def largest_error(results: Sequence[Any], references: Sequence[Any]) -> float:
    """The worst over the outputs: for floats, the largest difference over the largest magnitude,
    and for others the share of elements that differ. A label whose vote is tied is not wrong."""
    ours, theirs = _arrays(results), _arrays(references)
    if [x.shape for x in ours] != [x.shape for x in theirs]:
        return math.inf
    errors = [0.0]
    for got, want in zip(ours, theirs):
        if _is_float(want):
            errors.append(_float_error(got.astype(float), want.astype(float)))
        elif want.size:
            errors.append(float(np.mean((got != want) & ~_tied(want, theirs))))
    return max(errors)


def _float_error(got: Array, want: Array) -> float:
    finite = np.isfinite(got) & np.isfinite(want)
    if not np.array_equal(got[~finite], want[~finite], equal_nan=True):
        return math.inf
    got, want = got[finite], want[finite]
    return float(np.abs(got - want).max(initial=0) / (np.abs(want).max(initial=0) or 1))


def _tied(labels: Array, outputs: Sequence[Array]) -> Array:
    """Where the two best of a classifier's scores are equal but for rounding."""
    for scores in filter(_is_float, outputs):
        if scores.ndim == 2 and len(scores) == labels.size and scores.shape[1] > 1:
            second, best = np.sort(scores.astype(float))[:, -2:].T
            return np.reshape(np.isclose(second, best, _TIE, 0), labels.shape)
    return np.zeros(labels.shape, bool)


def _arrays(value: Any) -> list[Array]:
    if isinstance(value, list | tuple):
        if value and all(isinstance(row, dict) for row in value):
            return [np.array([[row[key] for key in sorted(row)] for row in value])]
        return [array for item in value for array in _arrays(item)]
    if isinstance(value, dict):
        return _arrays([value])
    return [] if value is None else [np.asarray(value)]


def _is_float(array: Array) -> bool:
    return from_numpy(array.dtype).is_float


def _kind(value: Any) -> str:
    if isinstance(value, list | dict):
        return f"a {'sequence' if isinstance(value, list) else 'map'} of {len(value)}"
    return (
        "nothing"
        if value is None
        else f"{from_numpy(np.asarray(value).dtype)}{list(np.shape(value))}"
    )
