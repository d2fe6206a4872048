"""Everything that depends on the operating system: Linux, macOS and Windows.

The functions that take DSL values write code for the target's system, not the host's.
"""

from __future__ import annotations

import ctypes
import itertools
import math
import mmap
import os
import sys
from pathlib import Path

from onnxjit import dsl
from onnxjit.core.dtypes import INT32, INT64, DType
from onnxjit.dsl import ADDRESS, External, Pointer, Value

LOADS_ELF = sys.platform == "linux" and os.uname().machine == "x86_64"
SEMAPHORE_WORDS = 8
HUGE_PAGE = 2 << 20
_MADV_HUGEPAGE = 14

malloc = External("malloc", (INT64,), ADDRESS)
calloc = External("calloc", (INT64, INT64), ADDRESS)
free = External("free", (ADDRESS,))
memcpy = External("memcpy", (ADDRESS, ADDRESS, INT64), ADDRESS)


def _system() -> str:
    triple = dsl.target().triple
    return "windows" if "windows" in triple else "macos" if "apple" in triple else "linux"


def _call(name: str, *arguments: Pointer | Value | int, returns: DType = INT32) -> Value:
    """Integers are passed as machine words, which suits a narrower parameter too."""
    kinds = tuple(ADDRESS if isinstance(x, Pointer) else INT64 for x in arguments)
    return External(name, kinds, returns)(*arguments)


def start_thread(function: Pointer, argument: Pointer) -> None:
    """If it fails, there is one thread fewer."""
    if _system() == "windows":
        _call("CloseHandle", _call("CreateThread", 0, 0, function, argument, 0, 0, returns=INT64))
    else:
        _call("pthread_create", dsl.local(INT64, 1), 0, function, argument)


def create_semaphore(storage: Pointer) -> None:
    match _system():
        case "windows":
            storage[0] = _call("CreateSemaphoreA", 0, 0, 2**31 - 1, 0, returns=INT64)
        case "macos":
            storage[0] = _call("dispatch_semaphore_create", 0, returns=INT64)
        case _:
            _call("sem_init", storage, 0, 0)


def wait_for(semaphore: Pointer) -> None:
    """It may return early."""
    match _system():
        case "windows":
            _call("WaitForSingleObject", semaphore[0], -1)
        case "macos":
            _call("dispatch_semaphore_wait", semaphore[0], -1)
        case _:
            _call("sem_wait", semaphore)


def signal(semaphore: Pointer) -> None:
    match _system():
        case "windows":
            _call("ReleaseSemaphore", semaphore[0], 1, 0)
        case "macos":
            _call("dispatch_semaphore_signal", semaphore[0])
        case _:
            _call("sem_post", semaphore)


def yield_processor() -> None:
    _call("SwitchToThread" if _system() == "windows" else "sched_yield")


def nanoseconds() -> Value:
    """A monotonic clock."""
    time = dsl.local(INT64, 2)
    if _system() == "windows":
        _call("QueryPerformanceCounter", time)
        _call("QueryPerformanceFrequency", time + 1)
        seconds = time[0] / time[1]
        return seconds * 10**9 + (time[0] - seconds * time[1]) * 10**9 / time[1]
    _call("clock_gettime", 6 if _system() == "macos" else 1, time)
    return time[0] * 10**9 + time[1]


def prefer_huge_pages(start: Value, length: Value) -> None:
    if _system() == "linux":
        _call("madvise", start, length, _MADV_HUGEPAGE)


def address_of(name: str) -> int | None:
    """Where a C function of the system or of Python is, in this process."""
    if sys.platform == "win32":
        libraries = [ctypes.pythonapi, ctypes.CDLL("ucrtbase"), ctypes.CDLL("kernel32")]
    else:
        libraries = [ctypes.CDLL(None)]
    found = (getattr(library, name) for library in libraries if hasattr(library, name))
    return next((ctypes.cast(function, ctypes.c_void_p).value for function in found), None)


def make_executable(address: int, length: int) -> None:
    protect = ctypes.CDLL(None, use_errno=True).mprotect
    if protect(ctypes.c_void_p(address), ctypes.c_size_t(length), mmap.PROT_READ | mmap.PROT_EXEC):
        raise OSError(ctypes.get_errno(), "this system does not let generated code run")


def processor_description() -> list[str]:
    """What the system says of the processor's model and instructions, where that is quick to ask."""
    facts = ("vendor_id", "cpu family", "model", "stepping", "flags")
    if not LOADS_ELF or not os.path.exists("/proc/cpuinfo"):
        return []
    with open("/proc/cpuinfo") as info:
        return [line for line in itertools.takewhile(str.strip, info) if line.startswith(facts)]


def usable_processors() -> int:
    """How many threads can run at once, given the affinity mask and any container's quota."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    quota = cgroup_quota(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))
    return max(math.ceil(min(len(os.sched_getaffinity(0)), quota)), 1)


def cgroup_quota(membership: Path, root: Path) -> float:
    """The tightest limit, in processors, on this process's group or one above it."""

    def read(path: Path) -> list[str]:
        try:
            return path.read_text().split()
        except OSError:
            return []

    quotas = [math.inf]
    for line in read(membership):
        _, controllers, group = [*line.split(":", 2), "", ""][:3]
        if controllers and "cpu" not in controllers.split(","):
            continue
        relative = Path(group.lstrip("/"))
        for folder in (root / controllers / part for part in (relative, *relative.parents)):
            words = read(folder / "cpu.max") or read(folder / "cpu.cfs_quota_us") + read(
                folder / "cpu.cfs_period_us"
            )
            if len(words) == 2 and words[0].isdigit():
                quotas.append(int(words[0]) / int(words[1]))
    return min(quotas)
