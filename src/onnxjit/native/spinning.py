"""Waiting without sleeping, for waits that are over in microseconds."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from onnxjit import dsl
from onnxjit.core.dtypes import INT32
from onnxjit.dsl import Pointer, Value
from onnxjit.native import system
from onnxjit.native.records import word

_PAUSES_BETWEEN_YIELDS = 256


def pause() -> None:
    """Rest for some tens of nanoseconds."""
    if dsl.target().is_x86:
        dsl.builder().do(dsl.call_text("llvm.x86.sse2.pause", "void"))
    elif dsl.target().is_arm:
        dsl.builder().do(dsl.call_text("llvm.aarch64.isb", "void", dsl.constant(15, INT32)))


def spin_until(done: Callable[[], Value]) -> None:
    """It yields now and then, in case the thread that it waits for needs this processor."""
    spins = dsl.Variable(word(0))
    with dsl.repeat() as waiting:
        waiting.leave_if(done())
        pause()
        spins.value += 1
        with dsl.when((spins.value & _PAUSES_BETWEEN_YIELDS - 1).equals(0)):
            system.yield_processor()


@contextmanager
def locked(lock: Pointer) -> Iterator[None]:
    spin_until(lambda: lock.swap_if(0, 1))
    yield
    lock.store_atomic(0, fenced=False)
