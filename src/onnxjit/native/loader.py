"""Puts object code into this process.

On x86-64 Linux that takes one kind of relocation, and is done here: a start from the cache then
needs no LLVM, whose import costs 30 ms and 40 MB. Elsewhere LLVM's MCJIT does it.
"""

from __future__ import annotations

import ctypes
import mmap
import struct
from collections.abc import Mapping
from dataclasses import dataclass

from onnxjit.core.errors import EngineError, error
from onnxjit.native import system
from onnxjit.native.objects import ALLOCATED, Elf, undefined_symbols

_ABSOLUTE_64 = 1


@dataclass(frozen=True)
class Library:
    addresses: Mapping[str, int]
    owner: object
    """The addresses are valid for as long as it lives."""


def load(objects: Mapping[str, bytes], *, through_llvm: bool = not system.LOADS_ELF) -> Library:
    """Each object defines the function that it is named after."""
    externals = {}
    for name in set[str]().union(*map(undefined_symbols, objects.values())) - objects.keys():
        if (address := system.address_of(name)) is None:  # MCJIT would leave it as address zero
            raise error(EngineError, f"generated code needs {name}, which this system lacks")
        externals[name] = address
    if not through_llvm:
        files = {name: Elf(image) for name, image in objects.items()}
        if all(
            entry.kind == _ABSOLUTE_64 for file in files.values() for entry in file.relocations()
        ):
            return _link(files, externals)
    from onnxjit.native import llvm

    engine = llvm.Engine(objects, externals)
    return Library(engine.addresses, engine)


def _link(files: Mapping[str, Elf], externals: Mapping[str, int]) -> Library:
    """Routines have no data that changes, so all of it goes in one executable mapping."""
    content, places = bytearray(), {}
    for name, file in files.items():
        for number, section in enumerate(file.sections):
            if section.flags & ALLOCATED:
                content += bytes(-len(content) % max(section.alignment, 64))
                places[name, number] = len(content)
                content += file.content(section)
    memory = mmap.mmap(-1, max(len(content), 1), mmap.MAP_PRIVATE)
    base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    addresses = {
        name: base + places[name, symbol.section] + symbol.value
        for name, file in files.items()
        for symbol in file.symbols
        if symbol.name == name
    }
    known = {**externals, **addresses}
    for name, file in files.items():
        for entry in file.relocations():
            symbol = file.symbols[entry.symbol]
            target = (
                base + places[name, symbol.section] + symbol.value
                if symbol.section
                else known[symbol.name]
            )
            struct.pack_into(
                "<Q", content, places[name, entry.section] + entry.offset, target + entry.addend
            )
    memory[: len(content)] = content
    system.make_executable(base, len(memory))
    return Library(addresses, memory)
