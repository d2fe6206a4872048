"""What 32-bit targets would otherwise need from a compiler's library, and WebAssembly from C's."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from onnxjit import dsl
from onnxjit.core.dtypes import BOOL, INT32, INT64, UINT8, UINT32, UINT64
from onnxjit.dsl import ADDRESS, Pointer, Routine, Target, Value
from onnxjit.export import statics
from onnxjit.native import heap, system
from onnxjit.native.records import WORDS, words_at

_PAGE_BITS = 16
_HEADER = 16
_SIZE_CLASSES = 256


def helpers(target: Target) -> dict[str, Routine]:
    """By the names that LLVM calls them by."""
    if target.system == "wasm":
        return {"__multi3": dsl.define("multiply", [WORDS, *[UINT64] * 4], None, _multiply, target)}
    if target.address_bits == 64:
        return {}
    return {
        f"__{sign}{kind}di3": dsl.define(
            sign + kind, [dtype] * 2, dtype, partial(_divide, remainder=kind == "mod"), target
        )
        for sign, dtype in (("", INT64), ("u", UINT64))
        for kind in ("div", "mod")
    }


def c_library(target: Target) -> dict[str, Routine]:
    """For a WebAssembly module that stands alone."""
    define: Callable[..., Routine] = partial(dsl.define, machine=target)
    return {
        "malloc": define("malloc", [UINT32], ADDRESS, _malloc),
        "calloc": define("calloc", [UINT32] * 2, ADDRESS, _calloc),
        "free": define("free", [WORDS], None, _free),
        "memcpy": define("memcpy", [UINT32] * 3, ADDRESS, _memcpy),
    }


def _divide(left: Value, right: Value, *, remainder: bool) -> Value:
    quotient = dsl.bitcast(
        _long_division(*(dsl.bitcast(abs(x), UINT64) for x in (left, right))), left.dtype
    )
    quotient = dsl.select((left ^ right) < 0, -quotient, quotient)
    return left - quotient * right if remainder else quotient


@dsl.subroutine(UINT64, UINT64, returns=UINT64)
def _long_division(left: Value, right: Value) -> Value:
    with dsl.when(((left | right) >> 32).equals(0)):
        dividend, divisor = dsl.cast(left, UINT32), dsl.cast(right, UINT32)
        dsl.give(dsl.cast(dsl.effect(f"udiv {dividend}, {divisor.name}", UINT32), UINT64))
    rest, quotient = dsl.Variable(left), dsl.Variable(left.like(0))
    for turn in dsl.loop(64):
        bit = dsl.bitcast(dsl.value_of(63 - turn), UINT64)
        with dsl.when((rest.value >> bit) >= right):
            rest.value -= right << bit
            quotient.value |= 1 << bit
    return quotient.value


def _multiply(
    result: Pointer, low: Value, high: Value, other_low: Value, other_high: Value
) -> None:
    """Of 128-bit numbers."""
    (a, b), (c, d) = ((x & 0xFFFFFFFF, x >> 32) for x in (low, other_low))
    middle = b * c + (a * c >> 32)
    upper = b * d + (middle >> 32) + ((middle & 0xFFFFFFFF) + a * d >> 32)
    result.to(UINT64)[0] = low * other_low
    result.to(UINT64)[1] = upper + low * other_high + high * other_low


def _malloc(size: Value) -> Value:
    """Freed blocks wait in lists by size. A block's header has its class, then the next in its list."""
    number, capacity = heap.size_class(dsl.maximum(dsl.cast(size, INT64), 64))
    head, spare = statics.zeros("lists", _SIZE_CLASSES) + number, statics.zeros("spare", 2)
    with dsl.when((block := head[0]).differs(0)):
        head[0] = words_at(block)[1]
        dsl.give(Pointer.at(block + _HEADER, UINT8).address)
    with dsl.when(spare[1] - spare[0] < capacity + _HEADER):
        pages = (capacity + _HEADER >> _PAGE_BITS) + 1
        grow = "llvm.wasm.memory.grow.i32", "i32", dsl.constant(0, INT32), dsl.cast(pages, INT32)
        first = dsl.cast(dsl.effect(dsl.call_text(*grow), INT32), INT64)
        with dsl.when(first < 0):
            dsl.give(dsl.constant(0, ADDRESS))
        spare[0], spare[1] = first << _PAGE_BITS, first + pages << _PAGE_BITS
    block = spare[0]
    spare[0], words_at(block)[0] = block + capacity + _HEADER, number
    return Pointer.at(block + _HEADER, UINT8).address


def _free(data: Pointer) -> None:
    with dsl.when(data.integer.differs(0)):
        block = data.integer - _HEADER
        head = statics.zeros("lists", _SIZE_CLASSES) + words_at(block)[0]
        words_at(block)[1], head[0] = head[0], block


def _calloc(count: Value, size: Value) -> Value:
    block = Pointer(system.malloc(dsl.cast(count, INT64) * dsl.cast(size, INT64)), UINT8)
    with dsl.when(block.integer.differs(0)):
        _bulk("memset.p0.i32", block.address, dsl.constant(0, UINT8), count * size)
    return block.address


def _memcpy(target: Value, source: Value, size: Value) -> Value:
    addresses = [Pointer.at(x, UINT8).address for x in (target, source)]
    _bulk("memcpy.p0.p0.i32", *addresses, size)
    return addresses[0]


def _bulk(name: str, *operands: Value) -> None:
    dsl.builder().do(dsl.call_text(f"llvm.{name}", "void", *operands, dsl.constant(False, BOOL)))
