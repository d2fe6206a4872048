"""Everything that depends on the operating system: Linux, macOS, Windows and WebAssembly.

The functions that take DSL values write code for the target's system, not the host's.
"""

from __future__ import annotations

import ctypes
import itertools
import math
import mmap
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from onnxjit import dsl
from onnxjit.core.dtypes import INT32, INT64, UINT32, DType
from onnxjit.dsl import ADDRESS, External, Pointer, Value
from onnxjit.dsl.values import type_name

LOADS_ELF = sys.platform == "linux" and os.uname().machine == "x86_64"
SEMAPHORE_WORDS = 8
HUGE_PAGE = 2 << 20
_MADV_HUGEPAGE = 14
_ALL_PROCESSOR_GROUPS = 0xFFFF
_MACOS_PROCESSORS_ONLINE = 58
_AFFINITY_WORDS = 64

free = External("free", (ADDRESS,))


def malloc(size: Value | int) -> Value:
    return call("malloc", _size(size), returns=ADDRESS)


def calloc(count: Value | int, size: Value | int) -> Value:
    return call("calloc", _size(count), _size(size), returns=ADDRESS)


def memcpy(target: Pointer | Value, source: Pointer | Value, size: Value | int) -> None:
    call("memcpy", target, source, size, returns=ADDRESS)


def _size(size: Value | int) -> Value | int:
    """One that a 32-bit system cannot express must fail there, and not wrap."""
    if isinstance(size, int) or dsl.target().address_bits == 64:
        return size
    return dsl.select((size >> 32).equals(0), size, -1)


def _system() -> str:
    return dsl.target().system


def machine_word() -> DType:
    return INT64 if dsl.target().address_bits == 64 else UINT32


def call(name: str, *arguments: Pointer | Value | int, returns: DType = INT32) -> Value:
    """A C function. All is passed as machine words, which suit a narrower parameter too.

    A result of INT64 is a machine word as well.
    """
    word = machine_word()
    integers = (x.integer if isinstance(x, Pointer) else x for x in arguments)
    words = [dsl.constant(x, word) if isinstance(x, int) else dsl.cast(x, word) for x in integers]
    kind = word if returns is INT64 else returns
    # Windows' own functions, whose names have capitals, pop their arguments on 32-bit x86.
    convention = "x86_stdcallcc " * (word is UINT32 and name[0].isupper())
    dsl.builder().externals.add(name)
    text = dsl.call_text(name, convention + type_name(kind), *words)
    return dsl.cast(dsl.effect(text, kind), returns)


def start_thread(function: Pointer, argument: Pointer) -> None:
    """If it fails, there is one thread fewer."""
    if _system() == "windows":
        call("CloseHandle", call("CreateThread", 0, 0, function, argument, 0, 0, returns=INT64))
    elif _system() != "wasm":
        call("pthread_create", dsl.local(INT64, 1), 0, function, argument)


def create_semaphore(storage: Pointer) -> None:
    match _system():
        case "windows":
            storage[0] = call("CreateSemaphoreA", 0, 0, 2**31 - 1, 0, returns=INT64)
        case "macos":
            storage[0] = call("dispatch_semaphore_create", 0, returns=INT64)
        case "linux":
            call("sem_init", storage, 0, 0)


def wait_for(semaphore: Pointer) -> None:
    """It may return early."""
    match _system():
        case "windows":
            call("WaitForSingleObject", semaphore[0], -1)
        case "macos":
            call("dispatch_semaphore_wait", semaphore[0], -1)
        case "linux":
            call("sem_wait", semaphore)


def signal(semaphore: Pointer) -> None:
    match _system():
        case "windows":
            call("ReleaseSemaphore", semaphore[0], 1, 0)
        case "macos":
            call("dispatch_semaphore_signal", semaphore[0])
        case "linux":
            call("sem_post", semaphore)


def yield_processor() -> None:
    if _system() != "wasm":
        call("SwitchToThread" if _system() == "windows" else "sched_yield")


def nanoseconds() -> Value:
    """A monotonic clock, where there is one."""
    if _system() == "wasm":
        return dsl.constant(0, INT64)
    time = dsl.local(INT64, 2)
    if _system() == "windows":
        call("QueryPerformanceCounter", time)
        call("QueryPerformanceFrequency", time + 1)
        seconds = time[0] / time[1]
        return seconds * 10**9 + (time[0] - seconds * time[1]) * 10**9 / time[1]
    call("clock_gettime", 6 if _system() == "macos" else 1, time)
    return time[0] * 10**9 + time[1]


def prefer_huge_pages(start: Value, length: Value) -> None:
    if _system() == "linux":
        call("madvise", start, length, _MADV_HUGEPAGE)


def count_processors() -> Value:
    """For exported code, which has no Python to ask. It knows nothing of containers' quotas."""
    match _system():
        case "windows":
            return dsl.cast(call("GetActiveProcessorCount", _ALL_PROCESSOR_GROUPS), INT64)
        case "macos":
            return call("sysconf", _MACOS_PROCESSORS_ONLINE, returns=INT64)
        case "wasm":
            return dsl.constant(1, INT64)
    mask, count = dsl.local(INT64, _AFFINITY_WORDS), dsl.Variable(dsl.constant(0, INT64))
    with dsl.when(call("sched_getaffinity", 0, 8 * _AFFINITY_WORDS, mask).equals(0)):
        for number in dsl.loop(_AFFINITY_WORDS):
            count.value += dsl.intrinsic("ctpop", mask[number])
    return count.value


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


def usable_memory() -> float:
    """In bytes, with swap, and within any container's limit. Other systems refuse more themselves."""
    if sys.platform != "linux":
        return math.inf
    words = _words(Path("/proc/meminfo"))
    kilobytes = dict(itertools.pairwise(words))
    memory = 1024 * float(kilobytes.get("MemTotal:", math.inf))
    for folder in _groups(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"), "memory"):
        limit = _words(folder / "memory.max") or _words(folder / "memory.limit_in_bytes")
        memory = min([memory, *map(int, filter(str.isdigit, limit))])
    return memory + 1024 * int(kilobytes.get("SwapTotal:", 0))


def cgroup_quota(membership: Path, root: Path) -> float:
    """The tightest limit, in processors, on this process's group or one above it."""
    quotas = [math.inf]
    for folder in _groups(membership, root, "cpu"):
        words = _words(folder / "cpu.max") or _words(folder / "cpu.cfs_quota_us") + _words(
            folder / "cpu.cfs_period_us"
        )
        if len(words) == 2 and words[0].isdigit():
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas)


def _groups(membership: Path, root: Path, controller: str) -> Iterator[Path]:
    for line in _words(membership):
        _, controllers, group = [*line.split(":", 2), "", ""][:3]
        if not controllers or controller in controllers.split(","):
            relative = Path(group.lstrip("/"))
            yield from (root / controllers / part for part in (relative, *relative.parents))


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
