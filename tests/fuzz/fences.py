"""Puts every buffer of generated code against a page that cannot be touched.

Each feed, weight, tensor, result and scratch area gets a mapping of its own, and lies at its start
or at its end. It is filled with NaN first, so reading what was never written shows too.
"""

import ctypes
import mmap
import os

import numpy as np

from onnxjit import dsl
from onnxjit.compiler import emitter
from onnxjit.core.dtypes import INT64
from onnxjit.native import heap, system
from onnxjit.native.driver import Code
from onnxjit.native.program import Program
from onnxjit.native.records import WORDS, word, words_at

PAGE = mmap.PAGESIZE
AT_END = np.ones(1, np.int64)
"""Which end of a buffer touches the fence."""
_MOST_BYTES = 1 << 28


def fenced(array):
    """A copy."""
    if not isinstance(array, np.ndarray) or array.dtype == object:
        return array
    room = -(-array.nbytes // PAGE) * PAGE
    pages = np.frombuffer(mmap.mmap(-1, room + 2 * PAGE), np.uint8)
    for fence in pages, pages[-PAGE:]:
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence.ctypes.data), PAGE, 0)
    start = PAGE + int(AT_END[0]) * (room - array.nbytes)
    copy = np.ndarray(array.shape, array.dtype, pages, start)
    copy[...] = array
    return copy


def _call(name, *arguments):
    return system.call(name, *arguments, returns=INT64)


@dsl.subroutine(WORDS, INT64, INT64, returns=INT64)
def acquire(_heap, size, _doublings):
    """The mapping is a page for the header, a fence, the block's pages and another fence."""
    with dsl.when((size < 0) | (size > _MOST_BYTES)):
        dsl.give(word(0))
    room = (size + PAGE - 1) & -PAGE
    access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    start = _call("mmap", 0, room + 3 * PAGE, access, flags, -1, 0)
    with dsl.when(start.equals(-1)):
        dsl.give(word(0))
    first = start + 2 * PAGE
    _call("memset", first, 0xFF, room)
    for fence in first - PAGE, first + room:
        _call("mprotect", fence, PAGE, 0)
    header = heap.Header(start)
    header.capacity, header.allocation = size, room + 3 * PAGE
    return first + words_at(word(AT_END.ctypes.data))[0] * (room - size)


@dsl.subroutine(INT64)
def release(block):
    with dsl.when(block.differs(0)):
        header = heap.Header.of(block)
        _call("munmap", header.pointer, header.allocation)


def _separate_blocks(self, lives):
    for tensor in lives:
        block = self._addresses[tensor] = self.asm.block()
        self.asm.emit(Code.RESERVE, block, self.asm.size(emitter._bytes(tensor.type)), 0)
    return self.asm.block()


def install():
    """For good, and before the process has made a session."""
    os.environ["ONNXJIT_CACHE_MB"] = "0"  # this allocator's code is of no use to another process
    heap.acquire, heap.release = acquire, release
    heap.Header.of = lambda block: heap.Header((block & -PAGE) - 2 * PAGE)
    constant = Program._constant
    Program._constant = lambda self, array: fenced(constant(self, array))


def arrange(at_end, separate, planned=emitter._Emitter._arena):
    """Unless tensors are `separate`, they share arenas as they usually do."""
    AT_END[0] = at_end
    emitter._Emitter._arena = _separate_blocks if separate else planned
