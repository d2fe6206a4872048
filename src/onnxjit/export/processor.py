"""Code that finds out whether the processor has the instructions that the kernels use."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from onnxjit import dsl
from onnxjit.core.dtypes import INT32, INT64
from onnxjit.dsl import Value
from onnxjit.export.statics import array_text
from onnxjit.native import system

_EAX, _ECX, _EBX = 0, 1, 3
_CPUID_BITS = {  # by leaf, subleaf and register
    (1, 0, _ECX): {"sse3": 0, "ssse3": 9, "fma": 12, "sse4.1": 19, "sse4.2": 20, "popcnt": 23, "avx": 28, "f16c": 29},
    (7, 0, _EBX): {"bmi": 3, "avx2": 5, "bmi2": 8, "avx512f": 16, "avx512dq": 17, "avx512bw": 30, "avx512vl": 31},
    (7, 0, _ECX): {"avx512vbmi": 1, "avx512vnni": 11},
    (7, 1, _EAX): {"avxvnni": 4},
}  # fmt: skip
_HAS_XGETBV = 27
_SAVED_REGISTERS = {"avx": 0x6, "avx512f": 0xE6}
_HARDWARE_CAPABILITIES = {"dotprod": (16, 20), "vsx": (26, 31), "power9-vector": (26, 23)}
"""The key for Linux's getauxval, and the bit."""


def requirements() -> Iterator[tuple[str, Value]]:
    """Features, each with whether it is there. Ask for the next only where this one is."""
    target = dsl.target()
    if target.is_x86:
        yield from _on_x86(target.features)
    elif target.system == "linux":
        for name in sorted(target.features & _HARDWARE_CAPABILITIES.keys()):
            key, bit = _HARDWARE_CAPABILITIES[name]
            yield name, _is_set(system.call("getauxval", key, returns=INT64), bit)


def _on_x86(features: frozenset[str]) -> Iterator[tuple[str, Value]]:
    for (leaf, subleaf, register), bits in _CPUID_BITS.items():
        if names := [name for name in bits if name in features]:
            yield names[0], _cpuid(0, 0, _EAX) >= leaf
            found = _cpuid(leaf, subleaf, register)
            yield from ((name, _is_set(found, bits[name])) for name in names)
    for name, mask in _SAVED_REGISTERS.items():  # the operating system must take part
        if name in features:
            yield name, _is_set(_cpuid(1, 0, _ECX), _HAS_XGETBV)
            # xor ecx, ecx; xgetbv; ret
            yield name, (_machine_code(b"\x31\xc9\x0f\x01\xd0\xc3") & mask).equals(mask)


def _is_set(value: Value, bit: int) -> Value:
    return ((value >> bit) & 1).equals(1)


def _cpuid(leaf: int, subleaf: int, register: int) -> Value:
    # push ebx; mov eax, leaf; mov ecx, subleaf; cpuid; mov eax, register; pop ebx; ret
    asking = struct.pack("<2BIBI", 0x53, 0xB8, leaf, 0xB9, subleaf)
    return _machine_code(asking + bytes([0x0F, 0xA2, 0x89, 0xC0 | register << 3, 0x5B, 0xC3]))


def _machine_code(code: bytes) -> Value:
    """Call bytes that mean the same in 32 and 64 bits. llvmlite assembles only for its own host."""
    name = f"@code.{code.hex()}"
    body = f"naked nounwind prologue {array_text(code)} {{ unreachable }}"
    dsl.builder().declarations[f"define internal i32 {name}() {body}"] = None
    return dsl.effect(f"call i32 {name}()", INT32)
