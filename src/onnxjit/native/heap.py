"""The allocator behind arenas and results.

Fresh pages cost a fault each, so large blocks are kept when they are released, in lists by size,
and a later run takes them again. A request that finds none frees smaller ones first, which keeps
the total near the most that was ever in use at once. Small blocks are left to the C library.
"""

from __future__ import annotations

from onnxjit import dsl
from onnxjit.core.dtypes import BOOL, INT64
from onnxjit.dsl import Pointer, Value
from onnxjit.native import system
from onnxjit.native.records import WORDS, Field, Record, Word, word, words_at
from onnxjit.native.spinning import locked

ALIGNMENT = 64
_SMALL = 1 << 14
LARGEST = 1 << 46
_STEPS = 4  # size classes in each doubling
_CLASSES = 48 * _STEPS
_SPARE_BYTES = 8 << 20


class Heap(Record):
    lock = Field()
    kept_bytes = Word()
    lists = Field(_CLASSES)
    largest = Word()
    """Unless it is zero. The system may promise more than it has, and kill whoever uses that."""


class Header(Record):
    """It stands just before a block."""

    heap = Word()
    allocation = Word()
    capacity = Word()
    next = Word()

    @staticmethod
    def of(block: Value) -> Header:
        return Header(block - ALIGNMENT)


def size_class(size: Value) -> tuple[Value, Value]:
    """The smallest class that holds a size, and that class's capacity."""
    zeros = dsl.effect(
        dsl.call_text("llvm.ctlz.i64", "i64", size - 1, dsl.constant(False, BOOL)), INT64
    )
    shift = 61 - zeros
    steps = ((size - 1) >> shift) + 1
    return shift * _STEPS + steps, steps << shift


@dsl.subroutine(WORDS, INT64, INT64, returns=INT64)
def acquire(pointer: Pointer, size: Value, doublings: Value) -> Value:
    """A block, or zero. One that is up to `doublings` times doubled in size will do."""
    heap, capacity, found = Heap(pointer), dsl.Variable(size), dsl.Variable(word(0))
    with dsl.when((size < 0) | (size > dsl.select(heap.largest > 0, heap.largest, LARGEST))):
        dsl.give(word(0))
    with dsl.when(size > _SMALL):
        first, capacity.value = size_class(size)
        with locked(heap.lock):
            stop = dsl.as_size(dsl.minimum(first + doublings * _STEPS + 1, _CLASSES))
            for number in dsl.loop(stop, dsl.as_size(first)):
                with dsl.when(found.value.equals(0) & heap.lists[number].differs(0)):
                    found.value = _pop(heap, heap.lists + number)
        with dsl.when(found.value.differs(0)):
            dsl.give(found.value)
        trim(pointer, first, dsl.maximum(heap.kept_bytes - size, _SPARE_BYTES))
    huge = capacity.value >= system.HUGE_PAGE
    alignment = dsl.select(huge, word(system.HUGE_PAGE), ALIGNMENT)
    with dsl.repeat() as attempts:
        found.value = Pointer(system.malloc(capacity.value + alignment + ALIGNMENT), INT64).integer
        attempts.leave_if(found.value.differs(0))
        with dsl.when(heap.kept_bytes.equals(0)):
            dsl.give(word(0))
        trim(pointer, _CLASSES, 0)
    allocation = found.value
    block = (allocation + ALIGNMENT + alignment - 1) & -alignment
    with dsl.when(huge):
        system.prefer_huge_pages(block, capacity.value)
    header = Header.of(block)
    header.heap, header.allocation, header.capacity = pointer.integer, allocation, capacity.value
    return block


@dsl.subroutine(INT64)
def release(block: Value) -> None:
    """Zero is no block."""
    with dsl.when(block.equals(0)):
        dsl.give()
    header = Header.of(block)
    with dsl.when(header.capacity <= _SMALL):
        system.free(header.allocation)
        dsl.give()
    heap = Heap(header.heap)
    head = heap.lists + size_class(header.capacity)[0]
    with locked(heap.lock):
        header.next, head[0] = head[0], block
        heap.kept_bytes += header.capacity


@dsl.subroutine(WORDS, WORDS, INT64, INT64, returns=INT64)
def reserve(heap: Pointer, holder: Pointer, size: Value, doublings: Value) -> Value:
    """Make `holder` hold a block of at least this size, with any contents. Returns it, or zero."""
    with dsl.when(holder[0].differs(0)):
        with dsl.when((size >= 0) & (Header.of(holder[0]).capacity >= size)):
            dsl.give(holder[0])
    release(holder[0])
    holder[0] = block = acquire(heap, size, doublings)
    return block


@dsl.subroutine(WORDS, INT64, INT64)
def trim(pointer: Pointer, classes: Value, kept_bytes: Value) -> None:
    """Free blocks of the first `classes`, largest first, until no more than `kept_bytes` are kept."""
    heap, number = Heap(pointer), dsl.Variable(dsl.minimum(classes, _CLASSES))
    with dsl.repeat() as lists:
        number.value -= 1
        lists.leave_if((number.value < 0) | (heap.kept_bytes <= kept_bytes))
        with dsl.repeat() as blocks:
            head, block = heap.lists + number.value, dsl.Variable(word(0))
            with locked(heap.lock), dsl.when(head[0].differs(0) & (heap.kept_bytes > kept_bytes)):
                block.value = _pop(heap, head)
            blocks.leave_if(block.value.equals(0))
            system.free(words_at(Header.of(block.value).allocation))


def _pop(heap: Heap, head: Pointer) -> Value:
    block = head[0]
    head[0] = Header.of(block).next
    heap.kept_bytes -= Header.of(block).capacity
    return block
