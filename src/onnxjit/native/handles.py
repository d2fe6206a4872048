"""Strings and other Python objects, which generated code carries around as int64 handles."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnxjit.core.dtypes import OBJECT, STRING, Array, DType


class Handles:
    """Equal strings get one handle, so they compare natively. Handle zero is the empty string.

    A program's table holds its constants. Each run extends it with a table of its own.
    """

    def __init__(self, parent: Handles | None = None) -> None:
        self._inherited: list[Any] = parent._objects if parent else []
        self._known: dict[str, int] = parent._numbers if parent else {}
        self._objects: list[Any] = [] if parent else [""]
        self._numbers: dict[str, int] = {} if parent else {"": 0}

    def encode(self, value: Any, dtype: DType) -> Array:
        """An OBJECT is one Python object. Anything else is an array, or can be made one."""
        if dtype is OBJECT:
            return np.array(self._add(value), np.int64)
        array = np.asarray(value, dtype.numpy)
        if dtype is not STRING:
            return array
        numbers = map(self._intern, array.ravel().tolist())
        return np.fromiter(numbers, np.int64, array.size).reshape(array.shape)

    def decode(self, array: Array, dtype: DType) -> Any:
        if dtype.kind != "handle":
            return array
        split = len(self._inherited)
        items = (
            self._inherited[n] if n < split else self._objects[n - split]
            for n in array.ravel().tolist()
        )
        if dtype is OBJECT:
            return next(items)
        return np.fromiter(items, object, array.size).reshape(array.shape)

    def _add(self, item: Any) -> int:
        self._objects.append(item)
        return len(self._inherited) + len(self._objects) - 1

    def _intern(self, text: str) -> int:
        if (number := self._known.get(text, self._numbers.get(text))) is None:
            number = self._numbers[text] = self._add(str(text))
        return number
