"""onnxruntime's functions that concern the whole process."""

from __future__ import annotations

import sys

import numpy as np

from onnxjit.core.errors import Fail, error
from onnxjit.native.host import host

VERSION = "0.1.0"
_global_threads: int | None = None


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0, inter_op_num_threads: int = 0
) -> None:
    """Set the thread count of the sessions that turn `use_per_session_threads` off."""
    global _global_threads
    if _global_threads is not None:
        raise error(Fail, "Global thread pools have already been created, cannot replace them")
    _global_threads = intra_op_num_threads


def global_threads() -> int:
    return _global_threads or 0


def get_version_string() -> str:
    """The release of onnxruntime whose interface this is."""
    return "1.32.0"


def get_build_info() -> str:
    python = sys.version.split()[0]
    return f"onnxjit {VERSION} for {host().triple}, Python {python}, NumPy {np.__version__}"


def print_debug_info() -> None:
    print(get_build_info())


def disable_telemetry_events() -> None:
    """Does nothing: there is no telemetry."""


enable_telemetry_events = disable_telemetry_events


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Does nothing: there are no libraries to load."""


def has_collective_ops() -> bool:
    return False
