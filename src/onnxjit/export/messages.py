"""Code that fills in the message of an `onnxjit_error`."""

from __future__ import annotations

from onnxjit import dsl
from onnxjit.core.dtypes import INT32, INT64, UINT8
from onnxjit.dsl import Pointer, Value
from onnxjit.export.tables import NUMBER
from onnxjit.native.assembler import UNSET
from onnxjit.native.records import WORDS, word

MESSAGE_BYTES = 512
BYTES = dsl.PointerTo(UINT8)
_LONGEST_NUMBER = 20


@dsl.subroutine(BYTES, BYTES, WORDS)
def write_message(message: Pointer, template: Pointer, numbers: Pointer) -> None:
    """`message` may be null. What does not fit is left out."""
    with dsl.when(message.integer.equals(0)):
        dsl.give()
    read, written = dsl.Variable(word(0)), dsl.Variable(word(0))
    with dsl.repeat() as copying:
        character = template[read.value]
        copying.leave_if(character.equals(0) | (written.value >= MESSAGE_BYTES - _LONGEST_NUMBER))
        read.value += 1
        with dsl.when(character.differs(NUMBER)):
            message[written.value] = character
            written.value += 1
        with dsl.when(character.equals(NUMBER)):
            value = numbers[dsl.cast((template + read.value).to(INT32)[0], INT64)]
            written.value += _write_number(message + written.value, value)
            read.value += 4
    message[written.value] = 0


@dsl.subroutine(BYTES, INT64, returns=INT64)
def _write_number(place: Pointer, value: Value) -> Value:
    """Returns its length."""
    with dsl.when(value.equals(UNSET)):
        place[0] = ord("?")
        dsl.give(word(1))
    place[0] = ord("-")
    length, rest = dsl.Variable(dsl.cast(value < 0, INT64)), dsl.Variable(abs(value))
    with dsl.repeat() as counting:
        length.value += 1
        rest.value /= 10
        counting.leave_if(rest.value.equals(0))
    position, rest.value = dsl.Variable(length.value), abs(value)
    with dsl.repeat() as writing:
        position.value -= 1
        place[position.value] = dsl.cast(rest.value - rest.value / 10 * 10 + ord("0"), UINT8)
        rest.value /= 10
        writing.leave_if(rest.value.equals(0))
    return length.value
