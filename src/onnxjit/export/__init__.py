"""A model as a native library with a C API, for any processor, that needs no Python."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from onnxjit.api.builder import Builder
from onnxjit.api.settings import Settings
from onnxjit.core import locks
from onnxjit.export import linking
from onnxjit.export.guesses import traced
from onnxjit.export.library import Library
from onnxjit.export.targets import platform_named

__all__ = ["Exported", "export_model"]


@dataclass(frozen=True)
class Exported:
    header: Path
    object_file: Path
    weights: Path
    shared_library: Path | None
    """None if it was not asked for, or if there is no linker."""
    others: tuple[Path, ...] = ()
    """Windows' import library, or WebAssembly's JavaScript module."""


def export_model(
    model: str | PathLike[str] | bytes,
    target: str,
    out: str | PathLike[str],
    *,
    cpu: str | None = None,
    name: str | None = None,
    example: Mapping[str, Any] | None = None,
    lengths: Mapping[str, int] | None = None,
    link: bool = True,
) -> Exported:
    """Write the files of a library into the folder `out`.

    `name` starts the names of the files and of the functions. `example` holds typical inputs, which
    any guess about sizes follows. `lengths` fixes named lengths of the inputs.
    """
    platform, source = platform_named(target), model if isinstance(model, bytes) else Path(model)
    machine = platform.target(cpu)
    if name is None:
        stem = "model" if isinstance(source, bytes) else source.stem
        name = re.sub(r"^(?![A-Za-z])", "model_", re.sub(r"\W", "_", stem, flags=re.ASCII))
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise ValueError(f"the name {name!r} must be a letter and then letters, digits or _")
    with locks.COMPILING:
        builder = Builder(source, Settings(lengths=tuple((lengths or {}).items())))
        library = Library(*traced(builder, example), name, platform, machine, builder.constants)
        header, code, weights = library.write(Path(out))
    if not (link and linking.has_linker()):
        return Exported(header, code, weights, None)
    shared, *others = linking.link_shared(library, code)
    return Exported(header, code, weights, shared, tuple(others))
