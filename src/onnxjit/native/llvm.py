"""The boundary with LLVM: text to object code."""

from __future__ import annotations

import mmap
from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache
from typing import Any

import llvmlite.binding as llvm

from onnxjit.cache.store import Store, key_of
from onnxjit.core import locks
from onnxjit.dsl import Routine, Target, with_callees

_SPARE_BYTES, _BYTES_PER_CHARACTER = 16 << 20, 200


def detect_host() -> Target:
    with locks.LLVM:
        known = llvm.get_host_cpu_features()
        features = frozenset(name for name in known if known[name])
        return Target.of(
            llvm.get_process_triple(),
            llvm.get_host_cpu_name(),
            features,
            frozenset(known) - features,
        )


def _new_machine(target: Target, for_linking: bool = False) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    features = [f"+{name}" for name in sorted(target.features)]
    features += [f"-{name}" for name in sorted(target.absent)]
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu,
        ",".join(features),
        opt=2,
        **_linking(target) if for_linking else _loading(target),
    )


def _loading(target: Target) -> dict[str, Any]:
    return {"reloc": "static" if target.is_x86 else "default", "jit": True}


def _linking(target: Target) -> dict[str, Any]:
    return {"reloc": "pic" if target.address_bits == 64 else "static", "codemodel": "default"}


_machine = cache(_new_machine)


def _require_memory(size: int) -> None:
    """LLVM aborts the process when an allocation fails, so see first that there is room."""
    try:
        mmap.mmap(-1, size).close()
    except OSError:
        raise MemoryError("LLVM has no room to work") from None


def _emit(routine: Routine, target: Target, emit: Callable[[Any, Any], Any]) -> Any:
    _require_memory(_SPARE_BYTES + _BYTES_PER_CHARACTER * len(routine.text))
    # A context of its own, because the default one only ever grows.
    with (
        locks.LLVM,
        llvm.create_context() as context,
        llvm.parse_assembly(routine.text, context) as module,
    ):
        module.verify()  # the code generator aborts the process on what this rejects
        return emit(_machine(target), module)


@lru_cache(maxsize=1024)
def object_code(routine: Routine, target: Target, store: Store | None = None) -> bytes:
    key = key_of(routine.name, target.identity) if store else ""
    if store is None or (code := store.get("kernel", key)) is None:
        code = bytes(_emit(routine, target, lambda machine, module: machine.emit_object(module)))
        if store is not None:
            store.put("kernel", key, code)
    return code


def assembly(routine: Routine, target: Target) -> str:
    return str(_emit(routine, target, lambda machine, module: machine.emit_assembly(module)))


def linkable(text: str, target: Target, *, as_assembly: bool = False) -> bytes:
    """A whole module as an object file for the target's linker, fit for a shared library."""
    with locks.LLVM, llvm.create_context() as context:
        machine = _machine(target, True)
        head = f'target triple = "{target.triple}"\ntarget datalayout = "{machine.target_data}"\n'
        with llvm.parse_assembly(head + text, context) as module:
            module.verify()
            if as_assembly:
                return str(machine.emit_assembly(module)).encode()
            return bytes(machine.emit_object(module))


def compile_all(routines: Iterable[Routine], target: Target) -> dict[str, bytes]:
    """The object code of the routines and of all that they call, by name."""
    return {routine.name: object_code(routine, target) for routine in with_callees(routines)}


class Engine:
    """Object code as LLVM's own loader has loaded it."""

    _lock = locks.LLVM  # the module may be gone by the time that the last engine is

    def __init__(self, objects: Mapping[str, bytes], externals: Mapping[str, int]) -> None:
        with self._lock:
            for name, address in externals.items():
                llvm.add_symbol(name, address)
            self._engine = llvm.create_mcjit_compiler(
                llvm.parse_assembly(""), _new_machine(detect_host())
            )
            for image in objects.values():
                self._engine.add_object_file(llvm.ObjectFileRef.from_data(image))
            self._engine.finalize_object()
            self.addresses: dict[str, int] = {
                name: self._engine.get_function_address(name) for name in objects
            }

    def __del__(self) -> None:
        with self._lock:
            self._engine = None
