"""The cache's folder: private, bounded in size, and safe for many processes at once.

It holds code that will be run, so it is only used if nobody else can write to it.
"""

from __future__ import annotations

import contextlib
import importlib.util
import os
import stat
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import BinaryIO

import platformdirs
from blake3 import blake3

from onnxjit.core.files import replacing
from onnxjit.core.logs import LOGGER

KINDS = ("kernel", "model", "note")
_DEFAULT_MEGABYTES = 8192
_ABANDONED_SECONDS = 3600
_DIGEST_BYTES = 32


@cache
def _versions() -> bytes:
    """Of all the code that decides what is compiled."""
    digest, here = blake3(), Path(__file__)
    suffix = here.suffix  # an installation may have only compiled files
    sources = sorted(
        os.path.join(folder, name)
        for folder, _, names in os.walk(here.parents[1])
        for name in names
        if name.endswith(suffix)
    )
    for package, file in (
        ("llvmlite", "_version.py"),
        ("onnx", "version.py"),
        ("numpy", "version.py"),
    ):
        if (spec := importlib.util.find_spec(package)) is not None and spec.origin is not None:
            sources += map(str, Path(spec.origin).parent.glob(file))
    for source in sources:
        with open(source, "rb", buffering=0) as stream:
            digest.update(stream.read())
    return digest.digest()


def key_of(*parts: object) -> str:
    """The parts' `repr`s must say all that matters about them."""
    return blake3(_versions() + repr(parts).encode()).hexdigest(20)


@dataclass(frozen=True)
class Store:
    folder: Path
    limit: int
    """In bytes."""

    @staticmethod
    def configured() -> Store:
        """As ONNXJIT_CACHE_DIR and ONNXJIT_CACHE_MB say."""
        folder = os.environ.get("ONNXJIT_CACHE_DIR") or platformdirs.user_cache_dir(
            "onnxjit", False
        )
        megabytes = os.environ.get("ONNXJIT_CACHE_MB") or str(_DEFAULT_MEGABYTES)
        if not megabytes.isdecimal():
            raise ValueError(f"ONNXJIT_CACHE_MB must be a whole number, not {megabytes!r}")
        return Store(Path(os.path.expanduser(folder)).absolute(), int(megabytes) << 20)

    @staticmethod
    def open() -> Store | None:
        """None if the cache is turned off, or cannot be trusted."""
        if not (store := Store.configured()).limit:
            return None
        try:
            store.folder.mkdir(0o700, parents=True, exist_ok=True)
            if is_private(store.folder.stat()):
                return store
            LOGGER.warning("the cache %s is not used, because others can write to it", store.folder)
        except OSError as failure:
            LOGGER.info("the cache is not used: %s", failure)
        return None

    def path(self, kind: str, key: str) -> Path:
        return self.folder / f"{key}.{kind}"

    def get(self, kind: str, key: str) -> bytes | None:
        """A small record, if it is there and whole."""
        try:
            with self.reading(kind, key) as file:
                digest, content = file.read(_DIGEST_BYTES), file.read()
        except OSError:
            return None
        self.touch(kind, key)
        return content if digest == blake3(key.encode() + content).digest() else None

    def put(self, kind: str, key: str, content: bytes) -> None:
        with contextlib.suppress(OSError), self.writing(kind, key) as file:
            file.write(blake3(key.encode() + content).digest() + content)

    def touch(self, kind: str, key: str) -> None:
        """Mark a record as used."""
        with contextlib.suppress(OSError):
            os.utime(self.path(kind, key))

    def reading(self, kind: str, key: str) -> BinaryIO:
        file = self.path(kind, key).open("rb")
        if not is_private(os.fstat(file.fileno())):
            file.close()
            raise PermissionError(f"others can write to {file.name}")
        return file

    def writing(self, kind: str, key: str) -> contextlib.AbstractContextManager[BinaryIO]:
        return replacing(self.path(kind, key), 0o600)

    def entries(self) -> Iterator[tuple[Path, os.stat_result]]:
        """Only the cache's own files, in case the folder holds others."""
        with contextlib.suppress(OSError):
            for path in self.folder.iterdir():
                key, _, rest = path.name.lstrip(".").partition(".")
                if len(key) == 40 and rest.partition(".")[0] in KINDS:
                    with contextlib.suppress(OSError):
                        yield path, path.stat()

    def shrink_to(self, limit: int) -> None:
        """Remove what has gone unused for longest, and what a killed process left half written."""
        entries = list(self.entries())
        last_used: dict[str, float] = {}
        for path, status in entries:  # a model is used through the note of the same key
            last_used[path.stem] = max(last_used.get(path.stem, 0), status.st_mtime)
        total = sum(status.st_size for _, status in entries)
        for path, status in sorted(entries, key=lambda entry: last_used[entry[0].stem]):
            abandoned = (
                path.suffix == ".partial" and time.time() - status.st_mtime > _ABANDONED_SECONDS
            )
            if total > limit or abandoned:
                with contextlib.suppress(OSError):
                    path.unlink()
                    total -= status.st_size


def is_private(status: os.stat_result) -> bool:
    """Root is trusted too, since it fills the cache while an image is built."""
    if not hasattr(os, "getuid"):
        return True
    return status.st_uid in (0, os.getuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
