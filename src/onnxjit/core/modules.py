"""For packages whose modules register what they define when they are imported."""

from __future__ import annotations

import importlib
import pkgutil
import sys


def import_all(package: str) -> None:
    for module in pkgutil.walk_packages(sys.modules[package].__path__, f"{package}."):
        importlib.import_module(module.name)
