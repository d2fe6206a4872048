"""Decides where each module under the name `onnxruntime` comes from."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

SITE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "site")

# The parts of the real wheel that are pure Python. Nothing else is ever taken from it.
_HELPERS = ("quantization", "tools", "transformers")


def holds_wheel(folder: str | os.PathLike[str]) -> bool:
    return os.path.isdir(os.path.join(folder, "onnxruntime", "capi"))


class Finder:
    @classmethod
    def install(cls) -> None:
        if not any(isinstance(finder, cls) for finder in sys.meta_path):
            sys.meta_path.insert(0, cls())

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        if package != "onnxruntime":
            return None
        if not rest:
            return PathFinder.find_spec(name, [SITE])
        if rest in _HELPERS and (wheel := next(filter(holds_wheel, sys.path), None)) is not None:
            return PathFinder.find_spec(name, [os.path.join(wheel, package)])
        parent = sys.modules.get(name.rpartition(".")[0])
        if "." in rest and parent is not None and parent.__name__.startswith(package):
            return None  # inside one of the wheel's helpers, which Python can search by itself
        if (ours := importlib.util.find_spec(f"onnxjit.{rest}")) is None:
            return None
        spec = ModuleSpec(name, _SecondName(ours.name), origin=ours.origin)  # type: ignore[arg-type]
        spec.submodule_search_locations = ours.submodule_search_locations
        return spec


class _SecondName:
    """A loader that hands out one of our modules. Running it again would make new classes."""

    def __init__(self, name: str) -> None:
        self.name = name

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(self.name)
