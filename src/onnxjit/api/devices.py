"""Lists of providers, and devices. Values live on one device: the CPU."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeAlias

from onnxjit.providers.choice import get_all_providers as get_all_providers
from onnxjit.providers.choice import get_available_providers as get_available_providers

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]] | None
ProviderOptions: TypeAlias = Sequence[Mapping[str, Any]] | None
_OTHER_DEVICES = ("cann", "cuda", "dml", "gpu", "npu", "webgpu")


def get_device() -> str:
    return "CPU"


def read_providers(providers: Providers, options: ProviderOptions) -> dict[str, Mapping[str, Any]]:
    """Each name with its options, in order. Raise ValueError if they are malformed."""
    if providers is None:
        return {}
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        raise ValueError("'providers' should be a sequence of names")
    if options is not None and (
        not isinstance(options, Sequence) or len(options) != len(providers)
    ):
        raise ValueError("'provider_options' should have one dictionary for each provider")
    wanted: dict[str, Mapping[str, Any]] = {}
    for entry in providers if options is None else zip(providers, options):
        match (entry, {}) if isinstance(entry, str) else entry:
            case tuple([str(name), dict(own)]):
                if name in wanted:
                    warnings.warn(f"the provider {name!r} is listed twice", stacklevel=3)
                wanted.setdefault(name, own)
            case _:  # the entry is not quoted, since it may hold a token
                raise ValueError("a provider is a name or a (name, dict) tuple")
    return wanted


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
