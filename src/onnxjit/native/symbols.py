"""The symbols that an object file needs. LLVM's loader would leave a missing one as address zero."""

from __future__ import annotations

import struct
from collections.abc import Iterator

_ELF_SYMBOL_TABLE = 2
_MACH_SYMBOL_TABLE = 2


def undefined_symbols(image: bytes) -> set[str]:
    """For 64-bit little-endian ELF and Mach-O, which are what the loader takes."""
    names = _elf(image) if image.startswith(b"\x7fELF") else _mach(image)
    return {name for name in names if name not in ("", "_GLOBAL_OFFSET_TABLE_", ".TOC.")}


def _string(image: bytes, start: int) -> str:
    return image[start : image.index(0, start)].decode()


def _elf(image: bytes) -> Iterator[str]:
    start, entry_size, count = struct.unpack_from("<Q10xHH", image, 0x28)
    sections = [
        struct.unpack_from("<4xI16xQQI", image, start + n * entry_size) for n in range(count)
    ]
    for kind, offset, size, link in sections:
        if kind == _ELF_SYMBOL_TABLE:
            for name, section in struct.iter_unpack("<I2xH16x", image[offset : offset + size]):
                if section == 0:
                    yield _string(image, sections[link][1] + name)


def _mach(image: bytes) -> Iterator[str]:
    position = 32
    for _ in range(struct.unpack_from("<I", image, 16)[0]):
        command, size, offset, count, strings = struct.unpack_from("<5I", image, position)
        position += size
        if command == _MACH_SYMBOL_TABLE:
            for name, kind in struct.iter_unpack("<IB11x", image[offset : offset + 16 * count]):
                if kind == 1:  # external, and in no section
                    yield _string(image, strings + name).removeprefix("_")
