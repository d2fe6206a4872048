"""Finds a model's entry in the cache, by the content of its files."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from onnxjit.api.settings import Settings
from onnxjit.cache.digests import digest_of
from onnxjit.cache.store import Store, key_of
from onnxjit.core.files import data_path, signature
from onnxjit.native.host import host


@dataclass(frozen=True)
class ModelFiles:
    store: Store
    path: Path
    digest: bytes
    statuses: dict[Path, tuple[int, ...]]
    """Of the files as they were before anything read them."""

    @staticmethod
    def of(store: Store, path: Path) -> ModelFiles | None:
        with contextlib.suppress(OSError):
            before = {path: signature(path.stat())}
            return ModelFiles(store, path, digest_of(store, path), before)
        return None

    def known_key(self, settings: Settings) -> str | None:
        """The key, if an earlier load has noted which data files the model names."""
        note = self.store.get("note", key_of("data files", self.digest))
        return None if note is None else self._key(json.loads(note), settings)

    def new_key(self, data_files: Mapping[str, tuple[int, ...]], settings: Settings) -> str | None:
        """The key, unless a file has changed since loading began. Each comes with its status then."""
        key = self._key(list(data_files), settings)
        before = self.statuses | {
            self.path.parent / name: status for name, status in data_files.items()
        }
        with contextlib.suppress(OSError):
            if all(signature(path.stat()) == status for path, status in before.items()):
                self.store.put(
                    "note", key_of("data files", self.digest), json.dumps(list(data_files)).encode()
                )
                return key
        return None

    def _key(self, data_files: Sequence[str], settings: Settings) -> str | None:
        with contextlib.suppress(OSError, ValueError):
            digests = [digest_of(self.store, data_path(name, self.path)) for name in data_files]
            return key_of(self.digest, digests, settings, host().identity)
        return None
