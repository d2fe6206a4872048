"""What the ways through the trees share."""

from __future__ import annotations

from dataclasses import dataclass

from onnxjit import dsl
from onnxjit.core import dtypes
from onnxjit.core.dtypes import INT64
from onnxjit.core.sizes import Size
from onnxjit.dsl import Pointer, Value


@dataclass(frozen=True)
class Rows:
    """A matrix in scratch memory. Spare rows hold rubbish, which reaches some leaf like any key."""

    base: Pointer
    stride: int

    def __getitem__(self, row: Size) -> Pointer:
        return self.base + row * self.stride


def number_of(size: Size) -> int:
    assert isinstance(size, int)
    return size


def unsigned(word: Value) -> Value:
    return dsl.cast(dsl.bitcast(word, dtypes.integer(word.dtype.bits, signed=False)), INT64)
