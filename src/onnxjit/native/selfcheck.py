"""Tries the integer dot instruction that kernels would use, against its portable twin."""

from __future__ import annotations

import ctypes
from dataclasses import replace

import numpy as np

from onnxjit import dsl
from onnxjit.core.dtypes import INT8, INT32, INT64
from onnxjit.core.logs import LOGGER
from onnxjit.dsl import Pointer, Target, Value
from onnxjit.dsl.dots import portable_dot_add
from onnxjit.native import llvm, loader

_DOT_FEATURES = frozenset(["avx512vnni", "avxvnni", "dotprod"])


def without_faulty_instructions(target: Target) -> Target:
    if target.features.isdisjoint(_DOT_FEATURES) or dot_product_is_exact(target):
        return target
    LOGGER.warning("this processor's dot product instruction failed its check, and is not used")
    return replace(target, features=target.features - _DOT_FEATURES)


def dot_product_is_exact(target: Target) -> bool:
    routine = _differs.routine(target)
    library = loader.load({routine.name: llvm.object_code(routine, target)})
    function = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(library.addresses[routine.name])
    samples = np.resize(
        np.array([255, 127, 128, 0, 255, 255, 1, 127, 127, 200, 128], np.uint8), (11, 128)
    )
    return not any(function(sample.ctypes.data) for sample in samples)


@dsl.subroutine(dsl.PointerTo(INT8), returns=INT64)
def _differs(sample: Pointer) -> Value:
    left_type, sums = (
        dsl.byte_operand(dsl.target()),
        dsl.constant(7, INT32, dsl.target().lanes(INT32)),
    )
    count = 4 * sums.lanes // left_type.itemsize
    left, right = sample.to(left_type).load(count), (sample + 64).load(count)
    right = right if left_type.bits == 8 else dsl.cast(right, left_type)
    return dsl.cast(
        dsl.any_lane(dsl.dot_add(sums, left, right).differs(portable_dot_add(sums, left, right))),
        INT64,
    )
