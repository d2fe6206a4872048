"""Pointers to elements. Nothing is assumed about alignment."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

from onnxjit.core.dtypes import BOOL, FLOAT32, INT32, INT64, UINT8, DType
from onnxjit.core.sizes import Size
from onnxjit.dsl.builder import builder, target
from onnxjit.dsl.casts import cast, convert
from onnxjit.dsl.indices import terms, value_of
from onnxjit.dsl.values import (
    ADDRESS,
    Number,
    Value,
    call_text,
    constant,
    effect,
    mangled,
    pure,
    splat,
    type_name,
)

_ONE_BYTE = constant(1, INT32)


@dataclass(frozen=True, eq=False)
class Pointer:
    """One address, or a vector of them. With a `mask`, lanes where it is false are not touched."""

    address: Value
    dtype: DType

    @staticmethod
    def at(address: Value, dtype: DType) -> Pointer:
        """From an address that is held as an integer."""
        return Pointer(convert("inttoptr", address, ADDRESS), dtype)

    @property
    def integer(self) -> Value:
        return convert("ptrtoint", self.address, INT64)

    def to(self, dtype: DType) -> Pointer:
        return Pointer(self.address, dtype)

    def __add__(self, offset: Size | Value) -> Pointer:
        def advance(base: Value, step: Value) -> Value:
            instruction = f"getelementptr {type_name(self._stored)}, {base}, {step}"
            return pure(instruction, ADDRESS, max(base.lanes, step.lanes), base, step)

        steps = [offset] if isinstance(offset, Value) else terms(offset)
        return Pointer(reduce(advance, steps, self.address), self.dtype)

    def __getitem__(self, offset: Size | Value) -> Value:
        return (self + offset).load()

    def __setitem__(self, offset: Size | Value, value: Number) -> None:
        (self + offset).store(value if isinstance(value, Value) else constant(value, self.dtype))

    def load(self, lanes: int = 1, mask: Value | None = None) -> Value:
        """Consecutive elements, or one from each address. Masked lanes are zero."""
        address, dtype = self.address, self._stored
        lanes = max(lanes, address.lanes)
        kind = type_name(dtype, lanes)
        if mask is None and address.lanes == 1:
            return self._loaded(effect(f"load {kind}, {address}, align 1", dtype, lanes))
        mask = splat(constant(True, BOOL) if mask is None else mask, lanes)
        name = self._intrinsic("load", "gather", lanes)
        text = call_text(name, kind, address, _ONE_BYTE, mask, constant(0, dtype, lanes))
        value = effect(text, dtype, lanes)
        folds = address.lanes == 1 and "avx512f" in target().features
        return self._loaded(_kept_apart(value) if folds else value)

    def load_invariant(self) -> Value:
        """An element that always exists and never changes, and so may be read outside loops."""
        instruction = f"load {type_name(self._stored)}, {self.address}, align 1"
        return self._loaded(pure(instruction, self._stored, 1, self.address))

    def store(self, value: Value, mask: Value | None = None) -> None:
        assert value.dtype is self.dtype, (value.dtype, self.dtype)
        value = splat(cast(value, self._stored), max(value.lanes, self.address.lanes))
        if mask is None and self.address.lanes == 1:
            builder().do(f"store {value}, {self.address}, align 1")
        else:
            mask = splat(constant(True, BOOL) if mask is None else mask, value.lanes)
            name = self._intrinsic("store", "scatter", value.lanes)
            builder().do(call_text(name, "void", value, self.address, _ONE_BYTE, mask))

    def copy_from(self, source: Pointer, count: Size) -> None:
        builder().externals.add("memcpy")
        size, volatile = value_of(count * self.dtype.itemsize), constant(False, BOOL)
        arguments = self.address, source.address, size, volatile
        builder().do(call_text("llvm.memcpy.p0.p0.i64", "void", *arguments))

    def store_past_caches(self, value: Value) -> None:
        """The address must be aligned to the vector. Call `finish_stores` before the task ends."""
        code = builder()
        code.declarations["!0 = !{i32 1}"] = None
        code.do(
            f"store {value}, {self.address}, align {value.lanes * self.dtype.itemsize}, !nontemporal !0"
        )

    def prefetch(self, *, near: bool = True) -> None:
        """Ask for the cache line, in the first level if `near`. Any address is safe."""
        hints = (constant(n, INT32) for n in (0, 3 if near else 2, 1))
        builder().do(call_text("llvm.prefetch.p0", "void", self.address, *hints))

    def load_atomic(self) -> Value:
        return effect(f"load atomic i64, {self.address} seq_cst, align 8", INT64)

    def store_atomic(self, value: Value | int, *, fenced: bool = True) -> None:
        """Without `fenced`, later loads may pass it."""
        order = "seq_cst" if fenced else "release"
        builder().do(f"store atomic {_word(value)}, {self.address} {order}, align 8")

    def update_atomic(self, operation: str, value: Value | int) -> Value:
        """Apply LLVM's "add", "xchg" or the like, and return what was there before."""
        return effect(f"atomicrmw {operation} {self.address}, {_word(value)} seq_cst", INT64)

    def swap_if(self, expected: Value | int, value: Value | int) -> Value:
        """Atomically store `value` if `expected` is there, and say whether it was."""
        instruction = f"cmpxchg {self.address}, {_word(expected)}, {_word(value)} seq_cst seq_cst"
        return effect(f"extractvalue {{i64, i1}} {builder().assign(instruction)}, 1", BOOL)

    @property
    def _stored(self) -> DType:
        return UINT8 if self.dtype is BOOL else self.dtype

    def _loaded(self, value: Value) -> Value:
        return cast(value, self.dtype)

    def _intrinsic(self, consecutive: str, scattered: str, lanes: int) -> str:
        name = consecutive if self.address.lanes == 1 else scattered
        return f"llvm.masked.{name}.{mangled(self._stored, lanes)}.{mangled(ADDRESS, self.address.lanes)}"


def _word(value: Value | int) -> Value:
    return value if isinstance(value, Value) else value_of(value)


def finish_stores() -> None:
    builder().do(call_text("llvm.x86.sse.sfence", "void") if target().is_x86 else "fence seq_cst")


def local(dtype: DType, count: int) -> Pointer:
    """An array on the stack. Keep it under a page or two: frames are not probed."""
    code = builder()
    name = code.name("%local")
    code.stack_slots.append(f"{name} = alloca [{count * dtype.itemsize} x i8], align 64")
    return Pointer(Value(name, ADDRESS), dtype)


def _kept_apart(value: Value) -> Value:
    """The same, behind a fence that costs no instruction.

    LLVM 22 folds a masked load into an AVX-512 instruction with the same mask, and may then take
    it out again without the mask, which reads beyond the buffer.
    """
    words, spare = divmod(value.lanes * value.dtype.itemsize, 4)
    if spare:
        return convert("trunc", _kept_apart(convert("zext", value, INT32)), value.dtype)
    kind, suffix = type_name(FLOAT32, words), f"v{words}f32" if words > 1 else "f32"
    floats = effect(f"bitcast {value} to {kind}", FLOAT32, words)
    fenced = effect(call_text(f"llvm.arithmetic.fence.{suffix}", kind, floats), FLOAT32, words)
    own = type_name(value.dtype, value.lanes)
    return effect(f"bitcast {fenced} to {own}", value.dtype, value.lanes)
