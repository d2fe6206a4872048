"""Shared libraries, made with the linkers in the ziglang package.

It needs no sysroot: the linker is told the few functions that it may leave to the system, so a
library that needs any other fails to link.
"""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Iterable, Sequence
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from onnxjit.core.extras import require_extra
from onnxjit.dsl import Target
from onnxjit.export import module, support
from onnxjit.export.library import FILES, Library
from onnxjit.native import llvm

_C = "malloc calloc free memcpy memset fopen fread fclose"
_MATHS = "sin cos erf erfc fmod pow nearbyint nearbyintf"
_LINUX = f"{_C} madvise clock_gettime sched_yield sched_getaffinity getauxval"
_THREADS = "pthread_create sem_init sem_wait sem_post"
_WINDOWS = (  # with the bytes that each takes from a 32-bit stack
    "CloseHandle@4 CreateThread@24 CreateSemaphoreA@16 WaitForSingleObject@8 ReleaseSemaphore@12 "
    "SwitchToThread@0 QueryPerformanceCounter@4 QueryPerformanceFrequency@4 GetActiveProcessorCount@4"
)
_WASM_STACK_BYTES = 1 << 20


def has_linker() -> bool:
    return find_spec("ziglang") is not None


def zig(*arguments: str | Path) -> None:
    require_extra("export", "linking", "ziglang")
    run_tool(Path(str(files("ziglang") / "zig")), *arguments)


def run_tool(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise OSError(f"{Path(command[0]).name} {command[1]} failed: {done.stderr.strip()}")


def link_shared(library: Library, code: Path) -> list[Path]:
    """The library, beside the object file, and then whatever goes with it."""
    link = {"linux": _for_linux, "macos": _for_macos, "windows": _for_windows, "wasm": _for_wasm}
    with TemporaryDirectory() as temporary:
        # A relative path might be taken for an option.
        made = link[library.target.system](library, code.absolute(), Path(temporary))
    return [code.with_name(file.name) for file in made]


def _for_linux(library: Library, code: Path, temporary: Path) -> list[Path]:
    result = code.with_name(f"lib{library.name}.so")
    stubs = _elf_stubs(library.platform.baseline, temporary)
    # Parked workers never leave its code, so it must not be unloaded.
    options = "--no-undefined", "--as-needed", "-znodelete", "-zmax-page-size=65536"
    zig("ld.lld", "-shared", *options, "-soname", result.name, "-o", result, code, *stubs)
    return [result]


def _for_macos(library: Library, code: Path, temporary: Path) -> list[Path]:
    result = code.with_name(f"lib{library.name}.dylib")
    options = "-dynamic", "-target", "aarch64-macos.11.0", "-fno-compiler-rt", "-fno-ubsan-rt"
    zig(
        "build-lib",
        *options,
        "-install_name",
        f"@rpath/{result.name}",
        f"-femit-bin={result}",
        code,
    )
    return [result]


def _for_windows(library: Library, code: Path, temporary: Path) -> list[Path]:
    result, exports = code.with_suffix(".dll"), (f"/export:{name}" for name in library.functions)
    link_windows(library.target, [code], result, temporary, "/dll", "/noentry", *exports)
    return [result, result.with_suffix(".lib")]


def _for_wasm(library: Library, code: Path, temporary: Path) -> list[Path]:
    """The module imports nothing."""
    result, target, extra = code.with_suffix(".wasm"), library.platform.baseline, temporary / "c.o"
    extra.write_bytes(llvm.linkable(module.join(support.c_library(target)), target))
    options = ["--no-entry", "--stack-first", "-z", f"stack-size={_WASM_STACK_BYTES}"]
    options += [f"--export={name}" for name in (*library.functions, "malloc", "free")]
    if library.externals.isdisjoint(_MATHS.split()):
        zig("wasm-ld", *options, "-o", result, code, extra)
    else:
        passed = "-Wl," + ",".join(x for x in options if x != "--stack-first")
        zig(
            "cc",
            "-target",
            "wasm32-wasi",
            "-mexec-model=reactor",
            "-O2",
            "-s",
            passed,
            "-o",
            result,
            code,
            extra,
        )
    return [result, Path(shutil.copyfile(FILES / "onnxjit.mjs", code.with_name("onnxjit.mjs")))]


def link_windows(
    target: Target,
    objects: Iterable[Path],
    result: Path,
    temporary: Path,
    *options: str,
    more_from_c: Sequence[str] = (),
) -> None:
    wide, imports = target.address_bits == 64, []
    kernel = [name.partition("@")[0] if wide else name for name in _WINDOWS.split()]
    for dll, names in (
        ("ucrtbase", [*_C.split(), *_MATHS.split(), *more_from_c]),
        ("kernel32", kernel),
    ):
        listing = temporary / f"{dll}.def"
        listing.write_text("\n".join([f"LIBRARY {dll}.dll", "EXPORTS", *names]))
        imports.append(listing.with_suffix(".lib"))
        zig(
            "dlltool",
            "-m",
            "i386:x86-64" if wide else "i386",
            "-k",
            "-d",
            listing,
            "-l",
            imports[-1],
        )
    zig("lld-link", "/nodefaultlib", "/safeseh:no", *options, f"/out:{result}", *objects, *imports)


def _elf_stubs(target: Target, temporary: Path) -> list[Path]:
    """Stand-ins for the system's libraries, with their names and nothing else."""
    libraries = {"libc.so.6": _LINUX, "libm.so.6": _MATHS, "libpthread.so.0": _THREADS}
    if "android" in target.triple:
        libraries = {"libc.so": f"{_LINUX} {_THREADS}", "libm.so": _MATHS}
    for name, functions in libraries.items():
        text = "".join(f"define void @{x}() {{ ret void }}\n" for x in functions.split())
        (temporary / "stub.o").write_bytes(llvm.linkable(text, target))
        zig("ld.lld", "-shared", "-soname", name, "-o", temporary / name, temporary / "stub.o")
    return [temporary / name for name in libraries]
