"""Between a program's registers and Python's objects, in generated code.

It uses only the stable parts of Python's and NumPy's C interfaces. A string, or any other object,
is its address to a kernel, so whoever hands one in keeps it alive until the run has ended.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum

from onnxjit import dsl
from onnxjit.core.dtypes import INT32, INT64, DType
from onnxjit.dsl import External, Pointer, Value
from onnxjit.native import heap, system
from onnxjit.native.records import WORDS, Field, Record, Word, word, words_at

_MOST_AXES = 64
_EQUAL = 2
_C_CONTIGUOUS, _FORCE_CAST, _ENSURE_COPY, _ENSURE_ARRAY = 0x1, 0x10, 0x20, 0x40
_PLAIN_ARRAY = 0x501  # contiguous, aligned and writeable
# Positions in NumPy's table of functions.
_ARRAY_TYPE, _FROM_ANY, _NEW_FROM_DESCR, _SET_BASE_OBJECT = 2, 69, 94, 282


class Interpreter(Record):
    """The addresses of what the process has only one of."""

    numpy = Word()
    """Its table of functions."""
    list_type = Word()
    text_type = Word()
    exception_type = Word()
    empty_text = Word()
    none = Word()
    main_thread = Word()
    """The identity of the thread that handles signals."""


class ArrayObject(Record):
    """As far as `type`, any object."""

    head = Field(object.__basicsize__ // 8 - 1)
    type = Word()
    data = Word()
    rank = Field()
    shape = Word()
    strides = Word()
    base = Word()
    dtype = Word()
    flags = Field()


class Holding(IntEnum):
    NUMBERS = 0
    TEXT = 1
    OBJECT = 2
    """One object, which Python gives and takes as it is."""


class Port(Record):
    """An input or an output. The registers of its lengths follow it."""

    name = Word()
    holding = Word()
    dtype = Word()
    item_bytes = Word()
    address = Word()
    rank = Word()

    @property
    def lengths(self) -> Pointer:
        return self.pointer + Port.words

    def count(self, registers: Pointer) -> Value:
        count = dsl.Variable(word(1))
        for axis in dsl.loop(dsl.as_size(self.rank)):
            count.value *= registers[self.lengths[axis]]
        return count.value


class Ports(Record):
    first = Word()
    count = Word()

    def __iter__(self) -> Iterator[tuple[Value, Port]]:
        cursor = dsl.Variable(self.first)
        for number in dsl.loop(dsl.as_size(self.count)):
            port = Port(cursor.value)
            yield dsl.value_of(number), port
            cursor.value += 8 * (Port.words + port.rank)


def python(name: str, *arguments: Value | Pointer | int, returns: DType | None = INT64) -> Value:
    words = [x.integer if isinstance(x, Pointer) else x for x in arguments]
    return External(name, (INT64,) * len(words), returns)(*words)


def held(reference: Value) -> Value:
    python("Py_IncRef", reference, returns=None)
    return reference


def drop(*references: Value) -> None:
    """Zero is no reference."""
    for reference in references:
        python("Py_DecRef", reference, returns=None)


def _int_at(field: Pointer) -> Value:
    return dsl.cast(field.to(INT32)[0], INT64)


@dsl.subroutine(WORDS, WORDS, WORDS, INT64, INT64, returns=INT64)
def taken(
    shared: Pointer, where: Pointer, registers: Pointer, item: Value, is_result: Value
) -> Value:
    """A reference to a contiguous array of the item, whose lengths it puts in the registers.

    It is zero if the item does not suit the port. A feed must be a list or an array of the right
    type, but a step's result is cast. An exception is left set only if it is an interrupt or the like.
    """
    interpreter, port, given = Interpreter(shared), Port(where), ArrayObject(item)
    numpy, is_text = words_at(interpreter.numpy), port.holding.equals(Holding.TEXT)
    with dsl.when(port.holding.equals(Holding.OBJECT)):
        dsl.give(held(item))
    found, is_array = dsl.Variable(word(0)), given.type.equals(numpy[_ARRAY_TYPE])
    suits = dsl.Variable(is_result.differs(0) | given.type.equals(interpreter.list_type))
    with dsl.when(is_array & is_text):
        suits.value = is_text
    with dsl.when(is_array & ~is_text):
        is_same = dsl.Variable(given.dtype.equals(port.dtype))
        with dsl.when(~is_same.value):  # an unpickled array has a copy of its type
            answer = python(
                "PyObject_RichCompareBool", given.dtype, port.dtype, _EQUAL, returns=INT32
            )
            is_same.value = answer.equals(1)
        suits.value |= is_same.value
        with dsl.when(is_same.value & (_int_at(given.flags) & _C_CONTIGUOUS).differs(0)):
            found.value = held(item)
    with dsl.when(found.value.equals(0) & suits.value):
        # Another thread could replace a feed's strings.
        copies = dsl.select(is_text & is_result.equals(0), word(_ENSURE_COPY), 0)
        flags = copies | _C_CONTIGUOUS | _FORCE_CAST
        arguments = item, held(port.dtype), 0, 0, flags | _ENSURE_ARRAY, 0
        found.value = dsl.call_address(numpy[_FROM_ANY], INT64, *arguments)
    with dsl.when(found.value.equals(0)):
        is_error = python("PyErr_ExceptionMatches", interpreter.exception_type, returns=INT32)
        with dsl.when(is_error.differs(0)):
            python("PyErr_Clear", returns=None)
        dsl.give(word(0))

    def refuse_unless(holds: Value) -> None:
        with dsl.when(~holds):
            drop(found.value)
            dsl.give(word(0))

    array = ArrayObject(found.value)
    refuse_unless(_int_at(array.rank).equals(port.rank))
    for axis in dsl.loop(dsl.as_size(port.rank)):
        registers[port.lengths[axis]] = words_at(array.shape)[axis]
    with dsl.when(is_text):
        for number in dsl.loop(dsl.as_size(port.count(registers))):
            refuse_unless((text := words_at(array.data)[number]).differs(0))
            refuse_unless(ArrayObject(text).type.equals(interpreter.text_type))
    return found.value


def data_of(port: Port, holder: Pointer) -> Value:
    """The address of the elements of what `taken` gave, which `holder` points to."""
    data = dsl.Variable(holder.integer)
    with dsl.when(port.holding.differs(Holding.OBJECT)):
        data.value = ArrayObject(holder[0]).data
    return data.value


@dsl.subroutine(WORDS, WORDS, WORDS, INT64, returns=INT64)
def given(shared: Pointer, where: Pointer, registers: Pointer, is_spare: Value) -> Value:
    """A new array of what a port holds, or zero with Python's exception set.

    If the port's block `is_spare`, an array of numbers takes it over.
    """
    interpreter, port, shape = Interpreter(shared), Port(where), dsl.local(INT64, _MOST_AXES)
    numpy, data = words_at(interpreter.numpy), registers[port.address]
    with dsl.when(port.holding.equals(Holding.OBJECT)):
        dsl.give(held(words_at(data)[0]))
    for axis in dsl.loop(dsl.as_size(port.rank)):
        shape[axis] = registers[port.lengths[axis]]
    is_text = port.holding.equals(Holding.TEXT)
    wraps = is_spare.differs(0) & ~is_text
    memory = dsl.select(wraps, data, 0), dsl.select(wraps, word(_PLAIN_ARRAY), 0)
    arguments = numpy[_ARRAY_TYPE], held(port.dtype), port.rank, shape, 0, *memory, 0
    array = dsl.call_address(numpy[_NEW_FROM_DESCR], INT64, *arguments)
    with dsl.when(array.equals(0)):
        dsl.give(array)
    with dsl.when(wraps):
        owner = python("PyCapsule_New", data, 0, _drop_capsule.address())
        with dsl.when(owner.equals(0)):
            drop(array)
            dsl.give(owner)
        registers[port.address] = 0
        dsl.call_address(numpy[_SET_BASE_OBJECT], INT32, array, owner)
        dsl.give(array)
    count, target = port.count(registers), ArrayObject(array).data
    with dsl.when(~is_text):
        system.memcpy(target, data, count * port.item_bytes)
        dsl.give(array)
    for number in dsl.loop(dsl.as_size(count)):
        text, old = words_at(data)[number], words_at(target)[number]
        # Zero is what a masked load gives.
        words_at(target)[number] = held(dsl.select(text.equals(0), interpreter.empty_text, text))
        with dsl.when(old.differs(0)):
            drop(old)
    return array


@dsl.subroutine(INT64)
def _drop_capsule(capsule: Value) -> None:
    heap.release(python("PyCapsule_GetPointer", capsule, 0))
