"""What kernels may know about a processor: its capacities, never its name."""

from __future__ import annotations

from dataclasses import dataclass

from onnxjit.core.dtypes import DType


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: frozenset[str]
    vector_bytes: int
    registers: int
    """How many vector registers there are."""
    absent: frozenset[str] = frozenset()
    """Features that the processor's name would imply, but that a virtual machine may hide."""
    spare_adders: bool = False
    """Whether it adds floats beside its multiply-adds, at their full rate."""

    @staticmethod
    def of(
        triple: str, cpu: str, features: frozenset[str], absent: frozenset[str] = frozenset()
    ) -> Target:
        """`features` are LLVM's names for the instruction sets that the processor has."""
        if triple.startswith(("x86_64", "i686")):
            width = 64 if {"avx512bw", "avx512vl"} <= features else 32 if "avx" in features else 16
            registers = 8 if triple.startswith("i686") else 32 if width == 64 else 16
            is_late_zen = "clzero" in features and width == 64
            return Target(triple, cpu, features, width, registers, absent, is_late_zen)
        # WebAssembly has no registers, but may be run on a processor with as few as 16.
        return Target(triple, cpu, features, 16, 16 if triple.startswith("wasm") else 32, absent)

    @property
    def identity(self) -> tuple[object, ...]:
        """The same in every process, for the cache's keys."""
        return self.triple, self.cpu, sorted(self.features), self.vector_bytes, self.registers

    def lanes(self, dtype: DType) -> int:
        """The elements in a vector. Narrow types get as many as float32, to mix with it."""
        return self.vector_bytes // max(dtype.itemsize, 4)

    @property
    def system(self) -> str:
        """Android counts as Linux."""
        marks = {"windows": "windows", "apple": "macos", "wasm": "wasm"}
        return next((name for mark, name in marks.items() if mark in self.triple), "linux")

    @property
    def address_bits(self) -> int:
        return 32 if self.triple.startswith(("i686", "wasm32")) else 64

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith(("x86_64", "i686"))

    @property
    def converts_float16(self) -> bool:
        return self.is_arm or "f16c" in self.features

    @property
    def scales_floats(self) -> bool:
        """Whether one instruction multiplies by a power of two, with overflow and underflow."""
        return self.vector_bytes == 64 and "avx512f" in self.features
