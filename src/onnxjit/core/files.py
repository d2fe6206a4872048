"""Finding files safely, and writing them so that nobody ever sees half of one."""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

_BUFFER_BYTES = 4 << 20


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """A new file that takes the path's place once it is complete."""
    draft = path.with_name(f".{path.name[:64]}.{os.urandom(6).hex()}.partial")
    try:
        with open(
            draft, "xb", _BUFFER_BYTES, opener=lambda name, flags: os.open(name, flags, mode)
        ) as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def mapped(file: BinaryIO) -> mmap.mmap:
    """The whole file. Asking for huge pages also makes Linux read it 2 MiB or more at a time."""
    mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    with suppress(AttributeError, OSError):
        mapping.madvise(mmap.MADV_HUGEPAGE)
    return mapping


def signature(status: os.stat_result) -> tuple[int, ...]:
    """It changes whenever the file does."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def data_path(location: str, model_path: Path | None) -> Path:
    """Where a tensor's external data is. It must lie in the model's folder, or among the blobs of
    the Hugging Face repository that holds both that folder and the file that the model links to.
    """
    if model_path is None:
        raise ValueError("its data is in another file, so load the model by its path, not as bytes")
    if PureWindowsPath(location).anchor or ".." in PureWindowsPath(location).parts:
        raise ValueError(f"its data file {location!r} is outside the model's folder")
    path = (model_path.parent / location).resolve()
    folder, blobs = model_path.parent.resolve(), model_path.resolve().parent
    is_blob = path.parent == blobs and blobs.name == "blobs" and folder.is_relative_to(blobs.parent)
    if not (path.is_relative_to(folder) or is_blob):
        raise ValueError(f"its data file {location!r} links outside the model's folder")
    if not path.is_file():
        raise FileNotFoundError(f"its data file {model_path.parent / location} does not exist")
    return path
