"""An image as the data of a library: its ports, its messages and the file of its weights."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
from blake3 import blake3

from onnxjit.core.dtypes import Array
from onnxjit.core.ports import Port
from onnxjit.core.sizes import Expression, describe, symbols_of
from onnxjit.core.type_codes import CODES
from onnxjit.native.driver import Frame
from onnxjit.native.heap import ALIGNMENT
from onnxjit.native.image import GuardSite, Image, Slot
from onnxjit.native.records import Field, Record, Word

MOST_AXES = 12
NUMBER = 1
"""In a message, this byte and a 32-bit position stand for the number in that register."""
SIGNATURE_BYTES = 40
_GUESS = (
    "these inputs contradict a guess about sizes or values that was made on export; "
    "export the model again with inputs like these as the example"
)


class Tensor(Record):
    """`onnxjit_tensor`."""

    type = Word()
    rank = Word()
    shape = Field(MOST_AXES)
    data = Field()


class Entry(Record):
    """An input or an output."""

    name = Word()
    complaint = Word()
    """The message for a tensor of another type or rank. Its numbers are that tensor's words."""
    address = Word()
    lengths = Field(MOST_AXES)
    declared = Field(Tensor.data)


class Site(Record):
    """A place where a run may stop."""

    position = Word()
    check = Word()
    """Which of a launch's range checks, from 1. A guard has 0."""
    is_guess = Word()
    message = Word()


def number(register: int) -> bytes:
    return struct.pack("<BI", NUMBER, register)


def _plain(text: str) -> bytes:
    return re.sub(r"[\0\1]", "?", text).encode()


class Tables:
    def __init__(self, image: Image, inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
        self.image, self.texts = image, bytearray()
        self._text_offsets: dict[bytes, int] = {}
        self.inputs = [n for pair in zip(inputs, image.inputs) for n in self._entry(*pair)]
        self.outputs = [n for pair in zip(outputs, image.outputs) for n in self._entry(*pair)]
        self.sites = list(self._sites())
        self._arrays = {id(array): array for array in image.constants.values()}
        offsets, self.weight_bytes, digest = {}, 0, blake3()
        for key, array in self._arrays.items():
            offsets[key] = self.weight_bytes
            self.weight_bytes += array.nbytes + -array.nbytes % ALIGNMENT
            digest.update(struct.pack("<q", array.nbytes)).update(_bytes_of(array))
        self.constants = {register: offsets[id(x)] for register, x in image.constants.items()}
        self.signature = b"onnxjit\0" + digest.digest()
        """What the file of weights starts with."""

    def write_weights(self, file: BinaryIO) -> None:
        file.write(self.signature)
        for array in self._arrays.values():
            file.writelines([_bytes_of(array), bytes(-array.nbytes % ALIGNMENT)])

    def _text(self, content: bytes) -> int:
        if content not in self._text_offsets:
            self._text_offsets[content] = len(self.texts)
            self.texts += content + b"\0"
        return self._text_offsets[content]

    def _entry(self, port: Port, slot: Slot) -> list[int]:
        rank, code = len(slot.lengths), CODES[slot.dtype]
        if rank > MOST_AXES:
            raise ValueError(f"{port.name!r} has {rank} axes, but the C API takes {MOST_AXES}")
        declared = port.shape if port.shape and len(port.shape) == rank else (None,) * rank
        complaint = b"%s has type %s and rank %s, but the model expects type %d (%s) and rank %d" % (
            _plain(f"input {port.name!r}"), number(Tensor.type), number(Tensor.rank),
            code, slot.dtype.name.encode(), rank,
        )  # fmt: skip
        padding = [0] * (MOST_AXES - rank)
        return [
            *(self._text(_plain(port.name)), self._text(complaint), slot.address),
            *(*slot.lengths, *padding),
            *(code, rank, *(n if isinstance(n, int) else -1 for n in declared), *padding),
        ]

    def _sites(self) -> Iterator[int]:
        for position, guard in self.image.guards.items():
            yield from (position, 0, guard.message is None, self._text(self._message(guard)))
        index = number(self.image.registers[Frame.arguments] + 1)
        for position, launch in self.image.launches.items():
            for check, origin in enumerate(launch.checks, 1):
                message = b"%s: index %s is out of range" % (_plain(origin), index)
                yield from (position, check, 0, self._text(message))

    def _message(self, guard: GuardSite) -> bytes:
        if guard.message is None:
            return _plain(f"{guard.origin}: {_GUESS}")
        parts = (x for s in guard.subjects for x in (s if isinstance(s, tuple) else [s]))
        names = symbols_of(*(x for x in parts if isinstance(x, Expression)))
        registers = {_plain(x): self.image.symbols[x] for x in names if x in self.image.symbols}
        message = _plain(describe(guard.message, guard.subjects, {}))
        if registers:
            pattern = b"|".join(map(re.escape, sorted(registers, key=len, reverse=True)))
            message = re.sub(pattern, lambda found: number(registers[found[0]]), message)
        return _plain(f"{guard.origin}: ") + message


def _bytes_of(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data
