"""A file of pickled objects whose large arrays are mapped, so that every process shares them.

    digest of the rest | where the two pickles are | arrays | first pickle | arrays | second pickle

The first object is what a run needs. The second is only unpickled if it is asked for, and its
arrays, which come last, are then the only ones whose pages are still to be read.
"""

from __future__ import annotations

import io
import mmap
import os
import pickle
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from blake3 import blake3

from onnxjit.cache.digests import hash_rest
from onnxjit.cache.store import Store
from onnxjit.core import dtypes
from onnxjit.core.dtypes import Array
from onnxjit.core.files import mapped, signature

_HEADER = struct.Struct("<32s4Q")
_START = 4096
_ALIGNMENT = 64
_BOOT = Path("/proc/sys/kernel/random/boot_id")


class _Packer(pickle.Pickler):
    """Leaves numeric arrays out of the pickle, and lists them."""

    def __init__(self, file: BinaryIO, parts: _Parts) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._parts = parts

    def persistent_id(self, item: Any) -> tuple[int, str, tuple[int, ...]] | None:
        if type(item) is not np.ndarray or item.dtype.kind in "OUST":
            return None
        return self._parts.place(item), item.dtype.name, item.shape


class _Parts:
    def __init__(self) -> None:
        self.end = _START
        self.arrays: dict[object, tuple[int, Array]] = {}

    def place(self, array: Array) -> int:
        """Arrays over the same bytes are stored once."""
        key = array.ctypes.data, array.nbytes, array.flags.c_contiguous or id(array)
        if key not in self.arrays:
            self.arrays[key] = self.end, array
            self.end += -(-array.nbytes // _ALIGNMENT) * _ALIGNMENT
        return self.arrays[key][0]

    def pickled(self, item: object) -> tuple[int, int]:
        stream = io.BytesIO()
        _Packer(stream, self).dump(item)
        return self.place(np.frombuffer(stream.getbuffer(), np.uint8)), stream.tell()

    def chunks(self) -> Iterator[memoryview | bytes]:
        for _, array in self.arrays.values():
            yield np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
            yield bytes(-array.nbytes % _ALIGNMENT)


class _Unpacker(pickle.Unpickler):
    def __init__(self, mapping: mmap.mmap, start: int, length: int, *, typed: bool) -> None:
        super().__init__(io.BytesIO(mapping[start : start + length]))
        self._mapping, self._typed = mapping, typed
        self._arrays: dict[tuple[Any, ...], Array] = {}

    def persistent_load(self, place: tuple[int, str, tuple[int, ...]]) -> Array:
        offset, name, shape = place
        if place not in self._arrays:
            dtype = dtypes.named(name)
            kind = (
                dtype.numpy if self._typed or hasattr(np, name) else np.dtype(f"u{dtype.itemsize}")
            )
            self._arrays[place] = np.ndarray(shape, kind, self._mapping, offset)
        return self._arrays[place]


class Archive:
    def __init__(self, mapping: mmap.mmap) -> None:
        self._mapping = mapping
        self._first, self._first_length, self._second, self._second_length = _HEADER.unpack_from(
            mapping
        )[1:]

    def first(self) -> Any:
        """Arrays of ml_dtypes' types come as unsigned integers, which spares a slow import."""
        return _Unpacker(self._mapping, self._first, self._first_length, typed=False).load()

    def second(self) -> Any:
        return _Unpacker(self._mapping, self._second, self._second_length, typed=True).load()


def save(store: Store, key: str, first: object, second: object) -> bool:
    """Whether it was stored. It is not if it holds Python functions, or there is no room."""
    parts = _Parts()
    try:
        places = *parts.pickled(first), *parts.pickled(second)
    except (pickle.PicklingError, AttributeError, TypeError, RecursionError):
        return False
    if parts.end > store.limit:
        return False
    store.shrink_to(store.limit - parts.end)
    header = _HEADER.pack(b"", *places).ljust(_START, b"\0")
    digest = blake3(header[32:])
    try:
        with store.writing("model", key) as file:
            file.write(header)
            for chunk in parts.chunks():
                digest.update(chunk)
                file.write(chunk)
            file.seek(0)
            file.write(digest.digest())
            identity = os.fstat(file.fileno()).st_ino
        if (status := store.path("model", key).stat()).st_ino == identity:
            store.put("note", key, _vouching(status))
    except OSError:
        return False
    return True


def load(store: Store, key: str) -> Archive | None:
    """Its hash is checked once, and again whenever the file changes or the machine restarts."""
    try:
        with store.reading("model", key) as file:
            vouching = _vouching(os.fstat(file.fileno()))
            if not vouching or store.get("note", key) != vouching:
                if file.read(32) != hash_rest(file):
                    return None
                store.put("note", key, vouching)
            return Archive(mapped(file))
    except OSError:
        return None


def _vouching(status: os.stat_result) -> bytes:
    """Nothing is flushed to the disk, so what a crash may have lost shows only after a restart."""
    return _BOOT.read_bytes() + repr(signature(status)).encode() if _BOOT.exists() else b""
