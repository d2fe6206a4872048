"""Data that lies in an exported library. Routines that name the same data share it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from blake3 import blake3

from onnxjit import dsl
from onnxjit.core.dtypes import INT64, UINT8, DType
from onnxjit.dsl import ADDRESS, Pointer, Routine, Value


def _defined(definition: str, dtype: DType, name: str = "") -> Pointer:
    name = f"@{name or 'data.' + blake3(definition.encode()).hexdigest(16)}"
    dsl.builder().declarations[f"{name} = internal {definition}"] = None
    return Pointer(Value(name, ADDRESS), dtype)


def array_text(content: bytes) -> str:
    digits = "\\" + content.hex("\\") if content else ""
    return f'[{len(content)} x i8] c"{digits}"'


def text(content: bytes) -> Pointer:
    """It ends with a zero."""
    return _defined(f"constant {array_text(content + bytes(1))}, align 8", UINT8)


def words(numbers: Iterable[int]) -> Pointer:
    return text(np.array(list(numbers), "<i8").tobytes()).to(INT64)


def addresses(routines: Sequence[Routine]) -> Pointer:
    items = ", ".join(f"ptr @{routine.name}" for routine in routines)
    return _defined(f"constant [{len(routines)} x ptr] [{items}]", ADDRESS)


def zeros(name: str, count: int) -> Pointer:
    """Words that may be written."""
    return _defined(f"global [{count} x i64] zeroinitializer, align 128", INT64, name)
