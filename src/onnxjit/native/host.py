"""The processor that this process runs on."""

from __future__ import annotations

import os
import pickle
from functools import cache

import numpy as np

from onnxjit.cache.store import Store, key_of
from onnxjit.core.errors import EngineError, error
from onnxjit.dsl import Target
from onnxjit.native import system

_X86_LEVELS = {
    "avx2": ("haswell", ("avx512", "avx10", "amx", "avxvnni", "evex512")),
    "sse4": ("nehalem", ("avx", "amx", "fma", "f16c", "evex512", "vaes", "vpclmul", "sha512", "sm3", "sm4", "xop")),
}  # fmt: skip


@cache
def host() -> Target:
    """On x86, ONNXJIT_ISA=avx2 or sse4 holds it to an older instruction set."""
    found = _detected()
    if not (level := os.environ.get("ONNXJIT_ISA")):
        return found
    if level not in _X86_LEVELS or not found.is_x86:
        raise error(
            EngineError, f"ONNXJIT_ISA is {level!r}, but may only be avx2 or sse4, on x86-64"
        )
    oldest, newer = _X86_LEVELS[level]
    features = frozenset(name for name in found.features if not name.startswith(newer))
    cpu = oldest if level == "sse4" or "avx2" in features else "x86-64"
    return Target.of(found.triple, cpu, features, found.absent | (found.features - features))


def _detected() -> Target:
    """LLVM's answer, remembered under what the system and the processor itself say of it."""
    store, description = Store.open(), system.processor_description()
    key = key_of("host", description, np._core._multiarray_umath.__cpu_features__)  # type: ignore[attr-defined]
    if store and description and (note := store.get("note", key)):
        target: Target = pickle.loads(note)
        return target
    from onnxjit.native import llvm, selfcheck

    target = selfcheck.without_faulty_instructions(llvm.detect_host())
    if store and description:
        store.put("note", key, pickle.dumps(target))
    return target
