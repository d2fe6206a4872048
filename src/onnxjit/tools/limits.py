"""Measures what this machine can do at best: multiply-adds, and reading from memory and from cache."""

from __future__ import annotations

import ctypes
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass
from functools import reduce
from operator import add

import numpy as np

from onnxjit import dsl
from onnxjit.core.dtypes import FLOAT32
from onnxjit.core.sizes import Size
from onnxjit.dsl import Pointer
from onnxjit.native import llvm, loader
from onnxjit.native.host import host
from onnxjit.native.runtime import aligned_empty

_SUMS = 12  # enough to hide a multiply-add's latency, and few enough for sixteen registers
_STREAMS = 4
_MEMORY_BYTES = 512 << 20
_LEAST_BYTES_EACH = 16 << 20
_CACHE_BYTES = 128 << 10
_TRIES = 5


@dataclass(frozen=True)
class Limits:
    gflops: float
    """In float32."""
    memory_gbps: float
    cache_gbps: float
    """Of each core's second level."""

    def or_better(self, other: Limits) -> Limits:
        return Limits(*map(max, astuple(self), astuple(other)))


@dsl.subroutine(dsl.PointerTo(FLOAT32), dsl.SIZE, dsl.SIZE)
def _multiply_add(numbers: Pointer, length: Size, passes: Size) -> None:
    lanes = dsl.target().lanes(FLOAT32)
    factor, *starts = ((numbers + n * lanes).load(lanes) for n in range(1 + _SUMS))
    sums = list(map(dsl.Variable, starts))
    for _ in dsl.loop(passes):
        for each in sums:
            each.value = dsl.multiply_add(each.value, factor, factor)
    numbers.store(reduce(add, (each.value for each in sums)) * 0)


@dsl.subroutine(dsl.PointerTo(FLOAT32), dsl.SIZE, dsl.SIZE)
def _read(numbers: Pointer, length: Size, passes: Size) -> None:
    lanes, stream = dsl.target().lanes(FLOAT32), length // _STREAMS
    sums = [dsl.Variable(dsl.constant(0, FLOAT32, lanes)) for _ in range(2 * _STREAMS)]
    for _ in dsl.loop(passes):
        for position in dsl.loop(stream, step=2 * lanes):
            for n, each in enumerate(sums):
                each.value += (numbers + (n // 2 * stream + n % 2 * lanes + position)).load(lanes)
    numbers.store(reduce(add, (each.value for each in sums)) * 0)


def measure_limits(threads: int) -> Limits:
    routines = [entry.routine(host()) for entry in (_multiply_add, _read)]
    library = loader.load(llvm.compile_all(routines, host()))
    signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
    multiply_add, read = (signature(library.addresses[routine.name]) for routine in routines)
    steps, operations = 4 << 20, 2 * _SUMS * host().lanes(FLOAT32)
    share = max(_MEMORY_BYTES // threads, _LEAST_BYTES_EACH) // 4096 * 4096
    return Limits(
        threads * steps * operations / _nanoseconds(multiply_add, threads, 4096, steps),
        threads * share / _nanoseconds(read, threads, share, 1),
        threads * _CACHE_BYTES * 8192 / _nanoseconds(read, threads, _CACHE_BYTES, 8192),
    )


def _nanoseconds(routine: Callable[..., None], threads: int, size: int, passes: int) -> int:
    """The best of a few tries, each from the first thread's start to the last one's end."""
    together = threading.Barrier(threads)
    buffers = [aligned_empty(size // 4, np.float32) for _ in range(threads)]

    def work(thread: int) -> list[tuple[int, int]]:
        numbers, spans = buffers[thread], []
        numbers[:] = 0.5
        for _ in range(_TRIES):
            together.wait()
            start = time.perf_counter_ns()
            routine(numbers.ctypes.data, len(numbers), passes)
            spans.append((start, time.perf_counter_ns()))
        return spans

    with ThreadPoolExecutor(threads) as pool:
        spans = np.array(list(pool.map(work, range(threads))))
    return int((spans[..., 1].max(0) - spans[..., 0].min(0)).min())
