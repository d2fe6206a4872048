"""Devices and providers. There is one of each: the CPU."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeAlias

PROVIDER = "CPUExecutionProvider"
Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]] | None
ProviderOptions: TypeAlias = Sequence[Mapping[str, Any]] | None
_STOCK_PROVIDERS = (PROVIDER, "AzureExecutionProvider")  # clients pass both, from habit
_OTHER_DEVICES = ("cann", "cuda", "dml", "gpu", "npu", "webgpu")


def get_available_providers() -> list[str]:
    return [PROVIDER]


get_all_providers = get_available_providers


def get_device() -> str:
    return "CPU"


def check_providers(providers: Providers, options: ProviderOptions) -> None:
    """Raise ValueError if they are malformed, and warn of each one that will not be used."""
    if providers is None:
        return
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        raise ValueError("'providers' should be a sequence of names")
    if options is not None and (
        not isinstance(options, Sequence) or len(options) != len(providers)
    ):
        raise ValueError("'provider_options' should have one dictionary for each provider")
    seen = set()
    for entry in providers if options is None else zip(providers, options):
        match entry:
            case str(name) | tuple([str(name), dict()]):
                if name in seen:
                    warnings.warn(f"the provider {name!r} is listed twice", stacklevel=4)
                elif name not in _STOCK_PROVIDERS:
                    message = f"the provider {name!r} is not available, so {PROVIDER} is used"
                    warnings.warn(message, stacklevel=4)
                seen.add(name)
            case _:
                raise ValueError(f"a provider is a name or a (name, dict) tuple, not {entry!r}")


def check_device(device_type: str) -> None:
    if (name := device_type.lower()) in _OTHER_DEVICES:
        raise RuntimeError(f"there is no {name} device: onnxjit runs on the CPU")
    if name != "cpu":
        raise Exception(f"Unsupported device type: {device_type}")


class OrtDevice:
    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> OrtDevice:
        check_device(ort_device_name)
        return OrtDevice()

    def device_type(self) -> int:
        return 0

    device_id = device_mem_type = device_vendor_id = device_type


class OrtAllocatorType(IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType


class OrtArenaCfg:
    """Its figures are ignored: the heap sizes itself."""

    def __init__(self, *figures: int | Mapping[str, int]) -> None:
        pass


def create_and_register_allocator(memory: OrtMemoryInfo, arena: OrtArenaCfg | None) -> None:
    """Does nothing: every session in the process shares one heap already."""
    check_device(memory.name)
