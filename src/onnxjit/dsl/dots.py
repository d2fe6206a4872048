"""Multiplying neighbouring small integers and adding them up in 32-bit lanes, exactly."""

from __future__ import annotations

from onnxjit.core.dtypes import INT8, INT16, INT32, UINT8, DType
from onnxjit.dsl.builder import target
from onnxjit.dsl.casts import bitcast, cast
from onnxjit.dsl.target import Target
from onnxjit.dsl.values import Value, call_text, constant, pure, shuffle

_PAIR_PRODUCTS = {
    128: ("sse2", "llvm.x86.sse2.pmadd.wd"),
    256: ("avx2", "llvm.x86.avx2.pmadd.wd"),
    512: ("avx512bw", "llvm.x86.avx512.pmaddw.d.512"),
}
_BYTE_PRODUCTS = {
    128: ("ssse3", "llvm.x86.ssse3.pmadd.ub.sw.128"),
    256: ("avx2", "llvm.x86.avx2.pmadd.ub.sw"),
    512: ("avx512bw", "llvm.x86.avx512.pmaddubs.w.512"),
}


def byte_operand(machine: Target) -> DType:
    """The type that this processor multiplies by int8 fastest.

    Without VNNI, x86's instruction for bytes saturates, so they are widened instead.
    """
    return UINT8 if _has_vnni(machine, 128) else INT8 if "dotprod" in machine.features else INT16


def dot_add(sums: Value, left: Value, right: Value) -> Value:
    """Add to each lane the products of the 2 or 4 elements that lie in it. `right` is signed."""
    machine, bits = target(), 32 * sums.lanes
    words = sums, bitcast(left, INT32), bitcast(right, INT32)
    if left.dtype is not INT8 and bits in _PAIR_PRODUCTS and _has_vnni(machine, bits):
        name = "vpdpbusd" if left.dtype is UINT8 else "vpdpwssd"
        return _instruction(f"llvm.x86.avx512.{name}.{bits}", sums, *words)
    feature, name = _PAIR_PRODUCTS.get(bits, ("", ""))
    if left.dtype is INT16 and feature in machine.features:
        return sums + _instruction(name, sums, left, right)
    if left.dtype is INT8 and bits == 128 and "dotprod" in machine.features:
        return _instruction("llvm.aarch64.neon.sdot.v4i32.v16i8", sums, sums, left, right)
    return portable_dot_add(sums, left, right)


def multiplies_codes(machine: Target, bits: int) -> bool:
    """Whether one instruction multiplies unsigned codes of so many bits by int8."""
    return _has_vnni(machine, 128) or (bits < 8 and bool({"ssse3", "dotprod"} & machine.features))


def code_sums(lanes: int) -> Value:
    """Zeros for `add_code_products`. They may be int16, which holds eight steps of 4-bit codes."""
    feature, _ = _BYTE_PRODUCTS.get(32 * lanes, ("", ""))
    narrow = feature in target().features and not _has_vnni(target(), 128)
    return constant(0, INT16, 2 * lanes) if narrow else constant(0, INT32, lanes)


def add_code_products(sums: Value, codes: Value, right: Value) -> Value:
    if sums.dtype is INT16:
        return sums + _instruction(_BYTE_PRODUCTS[16 * sums.lanes][1], sums, codes, right)
    return dot_add(sums, bitcast(codes, INT8) if "dotprod" in target().features else codes, right)


def finished_code_sums(sums: Value) -> Value:
    if sums.dtype is INT32:
        return sums
    return dot_add(constant(0, INT32, sums.lanes // 2), sums, sums.like(1))


def portable_dot_add(sums: Value, left: Value, right: Value) -> Value:
    products, group = cast(left, INT32) * cast(right, INT32), left.lanes // sums.lanes
    for offset in range(group):
        sums += shuffle(products, None, range(offset, left.lanes, group))
    return sums


def _has_vnni(machine: Target, bits: int) -> bool:
    return {"avx512vnni", "avx512vl"} <= machine.features or (
        bits < 512 and "avxvnni" in machine.features
    )


def _instruction(name: str, like: Value, *operands: Value) -> Value:
    return pure(call_text(name, like.type, *operands), like.dtype, like.lanes, *operands)
