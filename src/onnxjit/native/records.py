"""Structures of 64-bit words, shared by generated code and Python."""

from __future__ import annotations

from typing import ClassVar, Self, overload

from onnxjit import dsl
from onnxjit.core.dtypes import INT64
from onnxjit.dsl import Pointer, Value

WORDS = dsl.PointerTo(INT64)
_LINE = 16  # words in the pair of cache lines that processors fetch together


class Field:
    """On the class, its position. On a record, a pointer to its first word."""

    def __init__(self, words: int = 1, *, own_line: bool = False) -> None:
        self.words, self.own_line = words, own_line

    def __set_name__(self, owner: type[Record], name: str) -> None:
        self.position = -(-owner.words // _LINE) * _LINE if self.own_line else owner.words
        owner.words = self.position + self.words

    @overload
    def __get__(self, record: None, owner: type[Record]) -> int: ...

    @overload
    def __get__(self, record: Record, owner: type[Record]) -> Pointer: ...

    def __get__(self, record: Record | None, owner: type[Record]) -> int | Pointer:
        return self.position if record is None else record.pointer + self.position


class Word(Field):
    """A field that is read and assigned like an attribute."""

    @overload  # type: ignore[override]
    def __get__(self, record: None, owner: type[Record]) -> int: ...

    @overload
    def __get__(self, record: Record, owner: type[Record]) -> Value: ...

    def __get__(self, record: Record | None, owner: type[Record]) -> int | Value:
        return self.position if record is None else record.pointer[self.position]

    def __set__(self, record: Record, value: Value | int) -> None:
        record.pointer[self.position] = value


class Record:
    words: ClassVar[int] = 0

    def __init__(self, where: Pointer | Value) -> None:
        self.pointer = where.to(INT64) if isinstance(where, Pointer) else words_at(where)

    @classmethod
    def padded_words(cls) -> int:
        """The spacing of records that different threads write."""
        return -(-cls.words // _LINE) * _LINE

    @classmethod
    def item(cls, first: Pointer, number: Value | int) -> Self:
        return cls(first + number * cls.padded_words())


def words_at(address: Value) -> Pointer:
    return Pointer.at(address, INT64)


def word(number: int) -> Value:
    return dsl.constant(number, INT64)
