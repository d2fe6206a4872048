"""Finds providers by name. Only one that can get work is imported."""

from __future__ import annotations

import importlib.util
import pkgutil
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from onnxjit.providers.interface import Provider, Unavailable

CPU = "CPUExecutionProvider"
OPENVINO = "OpenVINOExecutionProvider"
REMOTE = "AzureExecutionProvider"
REMOTE_OPERATOR = "com.microsoft.extensions", "AzureTritonInvoker"
_BUILT_IN = {
    OPENVINO: "onnxjit.providers.openvino:OpenVino",
    REMOTE: "onnxjit.providers.remote:Remote",
}


@dataclass(frozen=True)
class Chosen:
    name: str
    provider: Provider
    precedes_cpu: bool
    """If not, it gets only the operators that it adds."""


@cache
def _registered() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {entry.name: entry.value for entry in entry_points(group="onnxjit.providers")}


def get_all_providers() -> list[str]:
    """The CPU comes first and takes all that it can, so the whole list means the default."""
    return list(dict.fromkeys([CPU, *_BUILT_IN, *sorted(_registered())]))


def get_available_providers() -> list[str]:
    return list(filter(_is_installed, get_all_providers()))


def _is_installed(name: str) -> bool:
    if name == OPENVINO:
        return importlib.util.find_spec("openvino") is not None
    return name in (CPU, REMOTE) or name in _registered()


def choose(
    wanted: Mapping[str, Mapping[str, Any]], threads: int
) -> tuple[dict[str, dict[str, str]], tuple[Chosen, ...]]:
    """The options of each provider that is available, and those of them that can get work."""
    shown: dict[str, dict[str, str]] = {}
    chosen = []
    for name, options in wanted.items():
        is_idle = name == CPU or (not options and (CPU in shown or name == REMOTE))
        if is_idle and _is_installed(name):
            shown[name] = {}
            continue
        try:
            provider = _start(name, {key: str(value) for key, value in options.items()})
        except (ImportError, Unavailable) as failure:
            message = f"the provider {name!r} is not available ({failure}), so {CPU} is used"
            warnings.warn(message, stacklevel=3)
            continue
        provider.threads, shown[name] = threads, dict(provider.options)
        chosen.append(Chosen(name, provider, CPU not in shown))
    return shown | {CPU: {}}, tuple(chosen)


def _start(name: str, options: Mapping[str, str]) -> Provider:
    if (target := _BUILT_IN.get(name) or _registered().get(name)) is None:
        raise Unavailable(f"the installed ones are {', '.join(get_available_providers())}")
    provider: Provider = pkgutil.resolve_name(target)(options)
    return provider
