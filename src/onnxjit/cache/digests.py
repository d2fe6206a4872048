"""Hashes of large files, remembered for as long as a file's status shows it unchanged."""

from __future__ import annotations

import os
import stat
import time
from pathlib import Path
from typing import BinaryIO

from blake3 import blake3

from onnxjit.cache.store import Store, key_of
from onnxjit.core.files import signature

READ_BYTES = 4 << 20
"""Few large reads suit cloud disks, which ration operations."""
_SETTLED_SECONDS = 3  # a file changed twice within one tick of its clock has the same status


def hash_rest(file: BinaryIO) -> bytes:
    digest = blake3()
    while chunk := file.read(READ_BYTES):
        digest.update(chunk)
    return digest.digest()


def digest_of(store: Store, path: Path) -> bytes:
    if not stat.S_ISREG(path.stat().st_mode):
        raise OSError(f"{path} is not a plain file")
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        # Windows has no time of change that a program cannot set back.
        if (
            status.st_size <= READ_BYTES
            or os.name == "nt"
            or time.time() - status.st_ctime < _SETTLED_SECONDS
        ):
            return hash_rest(file)
        key = key_of("digest", signature(status))
        if (digest := store.get("note", key)) is None:
            store.put("note", key, digest := hash_rest(file))
        return digest
