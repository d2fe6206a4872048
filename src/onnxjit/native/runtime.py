"""The code and state that every session in the process shares."""

from __future__ import annotations

import ctypes
import os
import pickle
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from onnxjit.cache.store import Store, key_of
from onnxjit.core import locks
from onnxjit.core.dtypes import Array
from onnxjit.native import binding, heap, loader, pool, system
from onnxjit.native.arrays import Interpreter
from onnxjit.native.host import host

_FAST_CALL = 0x80
_WORD = ctypes.c_int64


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("documentation", ctypes.c_char_p),
    )


def aligned_empty(count: int, dtype: Any, alignment: int = heap.ALIGNMENT) -> Array:
    size = count * np.dtype(dtype).itemsize
    raw = np.empty(size + alignment, np.uint8)
    start = -raw.ctypes.data % alignment
    return np.asarray(raw[start : start + size].view(dtype))


def _python_function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def _compiled() -> tuple[list[str], dict[str, bytes]]:
    """The names of the functions that Python calls, and all the object code."""
    store, key = Store.open(), key_of("runtime", host().identity)
    if store and (stored := store.get("kernel", key)):
        code: tuple[list[str], dict[str, bytes]] = pickle.loads(stored)
        return code
    from onnxjit.native import llvm

    routines = [entry.routine(host()) for entry in (binding.call, heap.trim)]
    code = [routine.name for routine in routines], llvm.compile_all(routines, host())
    if store:
        store.put("kernel", key, pickle.dumps(code))
    return code


def _interpreter() -> Array:
    table = np._core._multiarray_umath._ARRAY_API  # type: ignore[attr-defined]
    opened = _python_function("PyCapsule_GetPointer", _WORD, ctypes.py_object, _WORD)
    words = np.zeros(Interpreter.words, np.uint64)
    for position, value in {
        Interpreter.numpy: opened(table, 0),
        Interpreter.list_type: id(list),
        Interpreter.text_type: id(str),
        Interpreter.exception_type: id(Exception),
        Interpreter.empty_text: id(""),
        Interpreter.none: id(None),
        Interpreter.main_thread: threading.main_thread().ident,
    }.items():
        words[position] = value
    return words


class Runtime:
    def __init__(self) -> None:
        entries, objects = _compiled()
        self._library = loader.load(objects)
        call, trim = (self._library.addresses[name] for name in entries)
        self._method = _MethodDefinition(b"run", call, _FAST_CALL, None)
        self._trim = ctypes.CFUNCTYPE(None, _WORD, _WORD, _WORD)(trim)
        self.process = aligned_empty(pool.Process.words, np.int64, 128)
        self.process[:] = 0
        self.process[pool.Process.processors] = min(system.usable_processors(), pool.MOST_THREADS)
        self.process[heap.Heap.largest] = min(system.usable_memory(), heap.LARGEST)
        self.interpreter = _interpreter()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)
        # Workers and results outlive the interpreter's last clean-up, so this is never freed.
        _python_function("Py_IncRef", None, ctypes.py_object)(self)

    def function_for(self, descriptor: Array) -> Callable[..., Any]:
        """`binding.call`, bound to a program."""
        create = _python_function(
            "PyCFunction_NewEx", ctypes.py_object, _WORD, ctypes.py_object, _WORD
        )
        function: Callable[..., Any] = create(ctypes.addressof(self._method), descriptor, 0)
        return function

    def free_spare_memory(self) -> None:
        self._trim(self.process.ctypes.data, 1 << 30, 0)

    def _after_fork(self) -> None:
        """Only the forking thread exists now. Workers start again when a run wants them."""
        if self.process[heap.Heap.lock]:
            self.process[: heap.Heap.largest] = 0
        self.process[pool.Process.busy :] = 0
        self.interpreter[Interpreter.main_thread] = threading.get_ident()


_SHARED: list[Runtime] = []


def runtime() -> Runtime:
    if not _SHARED:
        with locks.COMPILING:
            _SHARED[:] = _SHARED or [Runtime()]
    return _SHARED[0]
