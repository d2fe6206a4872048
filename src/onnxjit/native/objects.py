"""Reading the object files that LLVM writes: 64-bit little-endian ELF and Mach-O."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

ALLOCATED = 2
_SYMBOL_TABLE, _RELOCATIONS = 2, 4
_MACH_SYMBOL_TABLE = 2


class Section(NamedTuple):
    kind: int
    flags: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int


class Symbol(NamedTuple):
    name: str
    section: int
    """Zero if another file must define it."""
    value: int


class Relocation(NamedTuple):
    section: int
    offset: int
    kind: int
    symbol: int
    addend: int


class Elf:
    def __init__(self, image: bytes) -> None:
        start, entry_size, count = struct.unpack_from("<Q10xHH", image, 0x28)
        self._image = image
        self.sections = [
            Section(*struct.unpack_from("<4xIQ8xQQIIQ", image, start + n * entry_size))
            for n in range(count)
        ]
        [table] = (section for section in self.sections if section.kind == _SYMBOL_TABLE)
        self.symbols = [
            Symbol(_string(image, self.sections[table.link].offset + name), section, value)
            for name, section, value in struct.iter_unpack("<I2xHQ8x", self.content(table))
        ]

    def content(self, section: Section) -> bytes:
        return self._image[section.offset : section.offset + section.size]

    def relocations(self) -> Iterator[Relocation]:
        for section in self.sections:
            if section.kind == _RELOCATIONS:
                for fields in struct.iter_unpack("<QIIq", self.content(section)):
                    yield Relocation(section.info, *fields)


def undefined_symbols(image: bytes) -> set[str]:
    if image.startswith(b"\x7fELF"):
        names = {symbol.name for symbol in Elf(image).symbols if symbol.section == 0}
    else:
        names = set(_undefined_in_mach(image))
    return names - {"", "_GLOBAL_OFFSET_TABLE_", ".TOC."}


def _string(image: bytes, start: int) -> str:
    return image[start : image.index(0, start)].decode()


def _undefined_in_mach(image: bytes) -> Iterator[str]:
    position = 32
    for _ in range(struct.unpack_from("<I", image, 16)[0]):
        command, size, offset, count, strings = struct.unpack_from("<5I", image, position)
        position += size
        if command == _MACH_SYMBOL_TABLE:
            for name, kind in struct.iter_unpack("<IB11x", image[offset : offset + 16 * count]):
                if kind == 1:  # external, and in no section
                    yield _string(image, strings + name).removeprefix("_")
