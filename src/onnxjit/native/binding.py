"""The driver as a built-in Python function, itself generated code.

It reads the feeds' addresses and shapes from NumPy's structures, releases the GIL for the run,
and wraps the results' blocks as arrays. It uses only the stable parts of the two C interfaces.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from onnxjit import dsl
from onnxjit.core.dtypes import INT32, INT64, DType
from onnxjit.dsl import External, Pointer, Value
from onnxjit.native import heap, pool, system
from onnxjit.native.driver import Frame, Status, drive
from onnxjit.native.records import WORDS, Field, Record, Word, word, words_at
from onnxjit.native.watch import Watch

MOST_AXES = 64
_EQUAL = 2
_C_CONTIGUOUS = 0x1
_PLAIN_ARRAY = 0x501  # contiguous, aligned and writeable
_ARRAY_TYPE, _NEW_FROM_DESCR, _SET_BASE_OBJECT = (
    2,
    94,
    282,
)  # positions in NumPy's table of functions


class ArrayObject(Record):
    head = Field(object.__basicsize__ // 8 - 1)
    type = Word()
    data = Word()
    rank = Field()
    shape = Word()
    strides = Word()
    base = Word()
    dtype = Word()
    flags = Field()


class Port(Record):
    """An input or an output. The registers of its lengths follow it."""

    name = Word()
    dtype = Word()
    address = Word()
    rank = Word()


class Descriptor(Record):
    """A program as `call` sees it."""

    code = Word()
    registers = Word()
    register_count = Word()
    inputs = Word()
    input_count = Word()
    outputs = Word()
    output_count = Word()
    blocks = Word()
    block_count = Word()
    runs = Word()
    """The address of the count of runs, which the session's seed follows."""
    numpy = Word()
    main_thread = Word()
    """The address of the identity of the thread that handles signals."""


class Controls(Record):
    cancel = Word()
    profile = Word()


def _python(name: str, *arguments: Value | Pointer | int, returns: DType | None = INT64) -> Value:
    words = [x.integer if isinstance(x, Pointer) else x for x in arguments]
    return External(name, (INT64,) * len(words), returns)(*words)


def _ports(first: Value, count: Value) -> Iterator[tuple[Value, Port, Pointer]]:
    cursor = dsl.Variable(first)
    for number in dsl.loop(dsl.as_size(count)):
        port = Port(cursor.value)
        yield dsl.value_of(number), port, port.pointer + Port.words
        cursor.value += 8 * (Port.words + port.rank)


@dsl.subroutine(INT64, WORDS, INT64, returns=INT64)
def call(owner: Value, arguments: Pointer, count: Value) -> Value:
    """`call(feeds[, controls[, host]])`, where `owner` and `controls` are arrays of those records.

    It returns the list of results; or None if the feeds are not exactly the arrays that the
    program takes; or, if the run stopped early, its registers as bytes. What a signal's handler or
    `host(frame, number)` raises, it raises.
    """
    program, feeds = Descriptor(ArrayObject(owner).data), arguments[0]
    with dsl.when(_python("PyDict_Size", feeds).differs(program.input_count)):
        _python("PyErr_Clear", returns=None)
        dsl.give(_none())
    size = 8 * program.register_count
    registers = Pointer(system.malloc(size + 8 * program.input_count), INT64)
    with dsl.when(registers.integer.equals(0)):
        dsl.give(_python("PyErr_NoMemory"))
    system.memcpy(registers, program.registers, size)
    frame, arrays = Frame(registers), registers + program.register_count
    _read_feeds(program, feeds, registers, arrays)
    watch = Watch(pool.Crew(frame.crew).watch)
    with dsl.when(count > 1):
        controls = Controls(ArrayObject(arguments[1]).data)
        watch.cancel, frame.profile = controls.cancel, controls.profile
    with dsl.when(count > 2):
        frame.host, frame.host_state = _call_host.address().integer, arguments[2]
    frame.run_number, frame.seed = words_at(program.runs)[0], words_at(program.runs)[1]
    words_at(program.runs)[0] = frame.run_number + 1
    handles_signals = _python("PyThread_get_thread_ident", returns=INT32).equals(
        Pointer.at(program.main_thread, INT32)[0]
    )
    watch.poll = dsl.select(handles_signals, _check_signals.address().integer, 0)

    for number in dsl.loop(dsl.as_size(program.input_count)):  # another thread may empty the dict
        _python("Py_IncRef", arrays[number], returns=None)
    thread = _python("PyEval_SaveThread")
    drive(registers, program.code)
    _python("PyEval_RestoreThread", thread, returns=None)
    for number in dsl.loop(dsl.as_size(program.input_count)):
        _python("Py_DecRef", arrays[number], returns=None)

    result = dsl.Variable(word(0))
    with dsl.when(frame.status.equals(Status.DONE)):
        result.value = _wrap_results(program, registers)
    raised = frame.status.equals(Status.INTERRUPTED) | frame.status.equals(Status.HOST_FAILED)
    with dsl.when(frame.status.differs(Status.DONE) & ~raised):
        result.value = _python("PyBytes_FromStringAndSize", registers, size)
    for number in dsl.loop(dsl.as_size(program.block_count)):
        heap.release(registers[words_at(program.blocks)[number]])
    system.free(registers)
    return result.value


def _none() -> Value:
    empty = dsl.local(INT64, 1)
    empty[0] = 0
    return External("Py_BuildValue", (dsl.ADDRESS,), INT64)(empty)


def _read_feeds(program: Descriptor, feeds: Value, registers: Pointer, arrays: Pointer) -> None:
    def give_up_unless(usable: Value) -> None:
        with dsl.when(~usable):
            system.free(registers)
            dsl.give(_none())

    for number, port, lengths in _ports(program.inputs, program.input_count):
        arrays[number] = found = _python("PyDict_GetItem", feeds, port.name)
        give_up_unless(found.differs(0))
        array = ArrayObject(found)
        give_up_unless(array.type.equals(words_at(program.numpy)[_ARRAY_TYPE]))
        rank, flags = (dsl.cast(field.to(INT32)[0], INT64) for field in (array.rank, array.flags))
        give_up_unless(rank.equals(port.rank) & (flags & _C_CONTIGUOUS).differs(0))
        with dsl.when(array.dtype.differs(port.dtype)):  # an unpickled array has a copy of its type
            give_up_unless(
                _python(
                    "PyObject_RichCompareBool", array.dtype, port.dtype, _EQUAL, returns=INT32
                ).equals(1)
            )
        registers[port.address] = array.data
        for axis in dsl.loop(dsl.as_size(rank)):
            registers[lengths[axis]] = words_at(array.shape)[axis]


def _wrap_results(program: Descriptor, registers: Pointer) -> Value:
    """A list of arrays that own the blocks, or zero with Python's exception set."""
    numpy, shape = words_at(program.numpy), dsl.local(INT64, MOST_AXES)
    results = dsl.Variable(_python("PyList_New", program.output_count))
    for number, port, lengths in _ports(program.outputs, program.output_count):
        with dsl.when(results.value.differs(0)):
            for axis in dsl.loop(dsl.as_size(port.rank)):
                shape[axis] = registers[lengths[axis]]
            block, owner = registers[port.address], dsl.Variable(word(0))
            _python("Py_IncRef", port.dtype, returns=None)
            array = dsl.call_address(
                numpy[_NEW_FROM_DESCR],
                INT64,
                numpy[_ARRAY_TYPE],
                port.dtype,
                port.rank,
                shape,
                0,
                block,
                _PLAIN_ARRAY,
                0,
            )
            with dsl.when(array.differs(0)):
                _python("PyList_SetItem", results.value, number, array, returns=INT32)
                owner.value = _python("PyCapsule_New", block, 0, _drop_capsule.address())
            with dsl.when(owner.value.differs(0)):
                registers[port.address] = 0
                dsl.call_address(numpy[_SET_BASE_OBJECT], INT32, array, owner.value)
            with dsl.when(owner.value.equals(0)):
                _python("Py_DecRef", results.value, returns=None)
                results.value = word(0)
    return results.value


@dsl.subroutine(INT64)
def _drop_capsule(capsule: Value) -> None:
    heap.release(_python("PyCapsule_GetPointer", capsule, 0))


@dsl.subroutine(returns=INT64)
def _check_signals() -> Value:
    """Python's handler for Ctrl-C only runs when asked to."""
    with _holding_the_gil():
        raised = _python("PyErr_CheckSignals", returns=INT32)
    return dsl.cast(raised, INT64)


@dsl.subroutine(WORDS, INT64, returns=INT64)
def _call_host(frame: Pointer, number: Value) -> Value:
    """A callback of ctypes would swallow a KeyboardInterrupt that comes as the function begins."""
    with _holding_the_gil():
        arguments, result = dsl.local(INT64, 2), dsl.Variable(word(0))
        arguments[0], arguments[1] = (_python("PyLong_FromLongLong", x) for x in (frame, number))
        with dsl.when(arguments[0].differs(0) & arguments[1].differs(0)):
            result.value = _python("PyObject_Vectorcall", Frame(frame).host_state, arguments, 2, 0)
        for reference in arguments[0], arguments[1], result.value:
            _python("Py_DecRef", reference, returns=None)
    return dsl.cast(result.value.equals(0), INT64)


@contextmanager
def _holding_the_gil() -> Iterator[None]:
    state = dsl.cast(_python("PyGILState_Ensure", returns=INT32), INT64)
    yield
    _python("PyGILState_Release", state, returns=None)
