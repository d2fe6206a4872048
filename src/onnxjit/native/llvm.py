"""The boundary with LLVM: text to object code, and object code into this process."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache
from typing import Any

import llvmlite.binding as llvm

from onnxjit.core.errors import EngineError, error
from onnxjit.dsl import Routine, Target
from onnxjit.native import system
from onnxjit.native.symbols import undefined_symbols

Progress = Callable[[int, int], None]
"""Told how many routines have been compiled, and of how many."""

# A fork waits for this lock, so that no child starts with LLVM in the middle of something.
LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )

_X86_LEVELS = {
    "avx2": ("haswell", ("avx512", "avx10", "amx", "avxvnni", "evex512")),
    "sse4": (
        "nehalem",
        ("avx", "amx", "fma", "f16c", "evex512", "vaes", "vpclmul", "sha512", "sm3", "sm4", "xop"),
    ),
}


@cache
def host() -> Target:
    """This processor. On x86, ONNXJIT_ISA=avx2 or sse4 holds it to an older instruction set."""
    with LOCK:
        cpu, triple = llvm.get_host_cpu_name(), llvm.get_process_triple()
        features = {name for name, present in llvm.get_host_cpu_features().items() if present}
    if level := os.environ.get("ONNXJIT_ISA"):
        if level not in _X86_LEVELS or not triple.startswith("x86_64"):
            raise error(
                EngineError, f"ONNXJIT_ISA is {level!r}, but may only be avx2 or sse4, on x86-64"
            )
        oldest, newer = _X86_LEVELS[level]
        features = {name for name in features if not name.startswith(newer)}
        cpu = oldest if level == "sse4" or "avx2" in features else "x86-64"
    return Target.of(triple, cpu, frozenset(features))


def _new_machine(target: Target) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    features = [f"+{name}" for name in sorted(target.features)]
    if target.triple == host().triple:  # a virtual machine may hide what its model of processor has
        features += [
            f"-{name}" for name in sorted(llvm.get_host_cpu_features().keys() - target.features)
        ]
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu,
        ",".join(features),
        opt=2,
        reloc="static" if target.is_x86 else "default",
        jit=True,
    )


_machine = cache(_new_machine)


def _emit(routine: Routine, target: Target, emit: Callable[[Any, Any], Any]) -> Any:
    # A context of its own, because the default one only ever grows.
    with (
        LOCK,
        llvm.create_context() as context,
        llvm.parse_assembly(routine.text, context) as module,
    ):
        module.verify()  # the code generator aborts the process on what this rejects
        return emit(_machine(target), module)


@lru_cache(maxsize=4096)
def object_code(routine: Routine, target: Target) -> bytes:
    return bytes(_emit(routine, target, lambda machine, module: machine.emit_object(module)))


def assembly(routine: Routine, target: Target) -> str:
    return str(_emit(routine, target, lambda machine, module: machine.emit_assembly(module)))


def with_callees(routines: Iterable[Routine]) -> list[Routine]:
    found: dict[Routine, None] = {}
    pending = list(routines)
    while pending:
        if (routine := pending.pop()) not in found:
            found[routine] = None
            pending += routine.callees
    return list(found)


def compile_all(
    routines: Iterable[Routine], target: Target, progress: Progress | None = None
) -> dict[str, bytes]:
    """The object code of the routines and of all that they call, by name."""
    needed, objects = with_callees(routines), {}
    for routine in needed:
        objects[routine.name] = object_code(routine, target)
        if progress is not None:
            progress(len(objects), len(needed))
    return objects


class Library:
    """Object code that has been loaded. Its addresses are valid for as long as it lives."""

    _lock = LOCK  # the module may be gone by the time that the last library is

    def __init__(self, objects: Mapping[str, bytes]) -> None:
        needed = set[str]().union(*map(undefined_symbols, objects.values())) - objects.keys()
        with LOCK:
            for name in needed:
                if (address := system.address_of(name)) is None:
                    raise error(
                        EngineError, f"generated code needs {name}, which this system lacks"
                    )
                llvm.add_symbol(name, address)
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine(host()))
            for image in objects.values():
                self._engine.add_object_file(llvm.ObjectFileRef.from_data(image))
            self._engine.finalize_object()
            self.addresses: dict[str, int] = {
                name: self._engine.get_function_address(name) for name in objects
            }

    def __del__(self) -> None:
        with self._lock:
            self._engine = None
