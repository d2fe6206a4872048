"""Runs an exported library in another process: natively, under qemu or Wine, or in Node."""

from __future__ import annotations

import math
import os
import platform as machine
import shutil
import struct
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from onnxjit.api.builder import Builder
from onnxjit.api.feeds import prepare_feeds
from onnxjit.api.settings import Settings
from onnxjit.core import dtypes, locks
from onnxjit.core.dtypes import Array
from onnxjit.core.type_codes import CODES, TYPES
from onnxjit.dsl import Target
from onnxjit.export import linking
from onnxjit.export.guesses import ExampleNeeded, traced
from onnxjit.export.interface import Result
from onnxjit.export.library import FILES, Library
from onnxjit.export.targets import Platform, platform_named

NAME = "model"
"""What the runners expect a library to be called."""


class Refusal(Exception):
    """A status that the library gave."""

    def __init__(self, result: Result, message: str) -> None:
        super().__init__(f"{result.name}: {message}")
        self.result = result


def _architecture(platform: Platform) -> str:
    return platform.triple.partition("-")[0].replace("powerpc", "ppc")


def _is_native(platform: Platform) -> bool:
    return sys.platform == "linux" and machine.machine() == _architecture(platform)


def emulator_for(platform: Platform, cpu: str | None = None) -> list[str]:
    """The start of a command. `cpu` is qemu's name for the processor to emulate."""
    match platform.baseline.system:
        case "macos":
            raise ValueError("there is no runner for macOS: link the library into a program there")
        case "wasm":
            command = ["node"]
        case "windows":
            command = [] if sys.platform == "win32" else ["wine"]
        case _ if _is_native(platform) and cpu is None:
            command = []
        case _:
            command = [f"qemu-{_architecture(platform)}", *(["-cpu", cpu] if cpu else [])]
    if command and not shutil.which(command[0]):
        raise OSError(f"running code for {platform.triple} needs {command[0]}, which is not found")
    return command


class Runner:
    """A library linked into a program that runs it once. `runner.c` describes their files."""

    def __init__(self, library: Library, threads: int = 0, emulated_cpu: str | None = None) -> None:
        target = library.target
        emulated_cpu = emulated_cpu or {"pwr8": "power8", "pwr9": "power9"}.get(target.cpu)
        self._temporary, self._threads = TemporaryDirectory(prefix="onnxjit-"), threads
        folder = Path(self._temporary.name)
        self._command = emulator_for(library.platform, emulated_cpu)
        _, code, self._weights = library.write(folder)
        self._command.append(str(_program(library, code, folder)))
        self.inputs = [port.name for port in library.inputs]

    def __call__(self, *arrays: Array) -> list[Array]:
        with TemporaryDirectory(dir=self._temporary.name) as folder:
            with Path(folder, "request").open("wb") as file:
                file.write(struct.pack("<q", self._threads))
                for x in arrays:
                    head = CODES[dtypes.from_numpy(x.dtype)], x.ndim, *x.shape, x.nbytes
                    file.writelines([np.array(head, "<i8").tobytes(), x.tobytes()])
            environment = {"WINEDEBUG": "-all", **os.environ}
            # Wine's server would keep a pipe open for seconds.
            with (log := Path(folder, "log")).open("wb") as file:
                status = subprocess.call(
                    self._command, cwd=folder, env=environment, stdout=file, stderr=file
                )
            if status:
                said = log.read_text(errors="replace").strip()
                raise OSError(f"the runner ended with status {status}: {said}")
            return _results(Path(folder, "response").read_bytes())


def _results(response: bytes) -> list[Array]:
    if status := struct.unpack_from("<q", response)[0]:
        raise Refusal(Result(status), response[8:].partition(b"\0")[0].decode(errors="replace"))
    position, results = 8, []
    while position < len(response):
        code, rank = struct.unpack_from("<2q", response, position)
        shape = struct.unpack_from(f"<{rank}q", response, position + 16)
        position += 16 + 8 * rank
        flat = np.frombuffer(response, TYPES[code].numpy, math.prod(shape), position)
        results.append(flat.reshape(shape))
        position += flat.nbytes
    return results


def _program(library: Library, code: Path, folder: Path) -> Path:
    target, result = library.target, folder / "runner"
    if target.system == "wasm":
        linking.link_shared(library, code)
        return Path(shutil.copy(FILES / "runner.mjs", folder))
    sizes = ",".join(str(slot.dtype.itemsize) for slot in library.image.outputs)
    source = "-O1", f"-I{folder}", f"-DITEM_BYTES={sizes}", FILES / "runner.c"
    architecture = target.triple.partition("-")[0].replace("i686", "x86")
    if target.system == "windows":
        main, result = folder / "runner.obj", result.with_suffix(".exe")
        triple = f"{architecture}-windows-gnu"
        linking.zig("cc", "-target", triple, "-Dmain=start", "-c", *source, "-o", main)
        options = "/entry:start", "/subsystem:console"
        more = "fwrite", "exit"
        linking.link_windows(target, [main, code], result, folder, *options, more_from_c=more)
    elif _is_native(library.platform) and shutil.which("cc"):
        linking.run_tool("cc", *source, code, "-pthread", "-lm", "-o", result)
    else:
        triple = f"{architecture}-linux-musl"
        linking.zig("cc", "-target", triple, "-static", "-s", *source, "-O2", code, "-o", result)
    return result


class Emulated:
    """A model that is exported again for any inputs that its last export cannot take."""

    def __init__(
        self, platform: Platform, target: Target, threads: int, settings: Settings, model: Path
    ) -> None:
        self._platform, self._target, self._threads = platform, target, threads
        self._builder = Builder(model, settings)
        self._runner: Runner | None = None
        with suppress(ExampleNeeded):
            self._export(None)

    def __call__(self, feeds: Mapping[str, Any]) -> Sequence[Array]:
        interface, runner = self._builder.interface, self._runner
        feeds = prepare_feeds(feeds, interface.inputs, interface.overridable)
        if runner is not None and runner.inputs == list(feeds):
            try:
                return runner(*feeds.values())
            except Refusal as refusal:
                ranks_known = all(port.shape is not None for port in interface.inputs)
                if refusal.result is not Result.WRONG_GUESS and ranks_known:
                    raise
        return self._export(feeds)(*feeds.values())

    def _export(self, example: Mapping[str, Any] | None) -> Runner:
        with locks.COMPILING:
            model, constants = traced(self._builder, example), self._builder.constants
            library = Library(*model, NAME, self._platform, self._target, constants)
            runner = self._runner = Runner(library, self._threads)
        return runner


def loader_for(target: str, cpu: str | None, threads: int, *, optimized: bool) -> partial[Any]:
    """For `Checker`. What would fail for every model fails here."""
    platform = platform_named(target)
    emulator_for(platform)
    return partial(Emulated, platform, platform.target(cpu), threads, Settings(optimized))
