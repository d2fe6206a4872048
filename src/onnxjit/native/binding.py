"""The driver as a built-in Python function, itself generated code.

It takes the feeds, releases the GIL for the run, takes it back for the steps that are Python's,
and makes arrays of the results.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from onnxjit import dsl
from onnxjit.core.dtypes import INT32, INT64
from onnxjit.dsl import Pointer, Value
from onnxjit.native import arrays, heap, pool, system
from onnxjit.native.arrays import ArrayObject, Holding, Interpreter, Ports, drop, held, python
from onnxjit.native.driver import Frame, Status, drive
from onnxjit.native.records import WORDS, Field, Record, Word, word, words_at
from onnxjit.native.watch import Watch


class Descriptor(Record):
    """A program as `call` sees it."""

    code = Word()
    registers = Word()
    register_count = Word()
    inputs = Field(Ports.words)
    outputs = Field(Ports.words)
    blocks = Word()
    block_count = Word()
    steps = Word()
    runs = Word()
    """The address of the count of runs, which the session's seed follows."""
    interpreter = Word()


class Step(Record):
    """A call from the program to Python."""

    function = Word()
    refuse = Word()
    """A function that raises, given results that do not suit the outputs."""
    inputs = Field(Ports.words)
    outputs = Field(Ports.words)


class Controls(Record):
    cancel = Word()
    profile = Word()


class _Host(Record):
    descriptor = Word()
    kept = Word()
    """Zero, or a list of the objects that steps have made, to keep them alive."""


@dsl.subroutine(INT64, WORDS, INT64, returns=INT64)
def call(owner: Value, arguments: Pointer, count: Value) -> Value:
    """`call(feeds[, controls])`, where `owner` and `controls` are arrays of those records.

    It returns the list of results; or None if the feeds do not suit the program; or, if the run
    stopped early, its registers as bytes. What a signal's handler or a step raises, it raises.
    """
    program, feeds = Descriptor(ArrayObject(owner).data), arguments[0]
    interpreter, inputs = Interpreter(program.interpreter), Ports(program.inputs)
    with dsl.when(python("PyDict_Size", feeds).differs(inputs.count)):
        python("PyErr_Clear", returns=None)
        dsl.give(held(interpreter.none))
    size = 8 * program.register_count
    registers = Pointer(system.malloc(size + 8 * inputs.count), INT64)
    with dsl.when(registers.integer.equals(0)):
        dsl.give(python("PyErr_NoMemory"))
    system.memcpy(registers, program.registers, size)
    frame, references = Frame(registers), registers + program.register_count
    taken, result = _take_feeds(program, feeds, registers, references), dsl.Variable(word(0))
    with dsl.when(taken < inputs.count), dsl.when(python("PyErr_Occurred").equals(0)):
        result.value = held(interpreter.none)
    with dsl.when(taken.equals(inputs.count)):
        with dsl.when(count > 1):
            controls = Controls(ArrayObject(arguments[1]).data)
            Watch(pool.Crew(frame.crew).watch).cancel = controls.cancel
            frame.profile = controls.profile
        result.value = _run(program, registers)
    for number in dsl.loop(dsl.as_size(taken)):
        drop(references[number])
    system.free(registers)
    return result.value


def _take_feeds(
    program: Descriptor, feeds: Value, registers: Pointer, references: Pointer
) -> Value:
    """How many of them suited their ports, before the first that did not."""
    taken = dsl.Variable(word(0))
    for number, port in Ports(program.inputs):
        feed = python("PyDict_GetItem", feeds, port.name)
        with dsl.when(taken.value.equals(number) & feed.differs(0)):
            references[number] = found = arrays.taken(
                program.interpreter, port.pointer, registers, held(feed), 0
            )
            drop(feed)
            with dsl.when(found.differs(0)):
                registers[port.address] = arrays.data_of(port, references + number)
                taken.value += 1
    return taken.value


def _run(program: Descriptor, registers: Pointer) -> Value:
    frame, host, runs = Frame(registers), _Host(dsl.local(INT64, 2)), words_at(program.runs)
    host.descriptor, host.kept = program.pointer.integer, 0
    frame.host, frame.host_state = _call_host.address().integer, host.pointer.integer
    frame.run_number, frame.seed = runs[0], runs[1]
    runs[0] = frame.run_number + 1
    main_thread = (words_at(program.interpreter) + Interpreter.main_thread).to(INT32)[0]
    handles_signals = python("PyThread_get_thread_ident", returns=INT32).equals(main_thread)
    watch = Watch(pool.Crew(frame.crew).watch)
    watch.poll = dsl.select(handles_signals, _check_signals.address().integer, 0)

    thread = python("PyEval_SaveThread")
    drive(registers, program.code)
    python("PyEval_RestoreThread", thread, returns=None)

    result = dsl.Variable(word(0))
    with dsl.when(frame.status.equals(Status.DONE)):
        result.value = _gathered("PyList", program, Ports(program.outputs), registers, spare=True)
    raised = frame.status.equals(Status.INTERRUPTED) | frame.status.equals(Status.HOST_FAILED)
    with dsl.when(frame.status.differs(Status.DONE) & ~raised):
        result.value = python("PyBytes_FromStringAndSize", registers, 8 * program.register_count)
    for number in dsl.loop(dsl.as_size(program.block_count)):
        heap.release(registers[words_at(program.blocks)[number]])
    drop(host.kept)
    return result.value


def _gathered(
    kind: str, program: Descriptor, ports: Ports, registers: Pointer, *, spare: bool
) -> Value:
    """A list or a tuple of what the ports hold, or zero with Python's exception set."""
    items = dsl.Variable(python(f"{kind}_New", ports.count))
    for number, port in ports:
        with dsl.when(items.value.differs(0)):
            item = arrays.given(program.interpreter, port.pointer, registers, int(spare))
            python(f"{kind}_SetItem", items.value, number, item, returns=INT32)
            with dsl.when(item.equals(0)):
                drop(items.value)
                items.value = word(0)
    return items.value


@dsl.subroutine(returns=INT64)
def _check_signals() -> Value:
    """Python's handler for Ctrl-C only runs when asked to."""
    with _holding_the_gil():
        raised = python("PyErr_CheckSignals", returns=INT32)
    return dsl.cast(raised, INT64)


@dsl.subroutine(WORDS, INT64, returns=INT64)
def _call_host(registers: Pointer, number: Value) -> Value:
    """A callback of ctypes would swallow a KeyboardInterrupt that comes as the function begins."""
    program = Descriptor(_Host(Frame(registers).host_state).descriptor)
    step = Step(program.steps + 8 * Step.words * number)
    status = dsl.Variable(word(Status.OUT_OF_MEMORY))
    with _holding_the_gil():
        arguments = _gathered("PyTuple", program, Ports(step.inputs), registers, spare=False)
        with dsl.when(arguments.differs(0)):
            results = python("PyObject_CallObject", step.function, arguments)
            status.value = word(Status.HOST_FAILED)
            with dsl.when(results.differs(0)):
                status.value = _take_results(program, step, results, registers)
            drop(results, arguments)
        with dsl.when(status.value.equals(Status.OUT_OF_MEMORY)):
            python("PyErr_Clear", returns=None)
    return status.value


def _take_results(program: Descriptor, step: Step, results: Value, registers: Pointer) -> Value:
    """Copy a step's list of results to their blocks, and give a `Status`."""
    outputs, holder = Ports(step.outputs), dsl.local(INT64, 1)
    is_whole = python("PyList_Size", results).equals(outputs.count)
    status = dsl.Variable(dsl.select(is_whole, word(Status.DONE), Status.HOST_FAILED))
    for number, port in outputs:
        with dsl.when(status.value.equals(Status.DONE)):
            item = python("PySequence_GetItem", results, number)
            holder[0], status.value = 0, word(Status.HOST_FAILED)
            with dsl.when(item.differs(0)):
                holder[0] = arrays.taken(program.interpreter, port.pointer, registers, item, 1)
            with dsl.when(holder[0].differs(0)):
                is_stored = _store(port, holder, registers)
                status.value = dsl.select(is_stored, word(Status.DONE), Status.OUT_OF_MEMORY)
            drop(item, holder[0])
    with dsl.when(status.value.equals(Status.HOST_FAILED) & python("PyErr_Occurred").equals(0)):
        holder[0] = results
        drop(python("PyObject_Vectorcall", step.refuse, holder, 1, 0))
    return status.value


def _store(port: arrays.Port, holder: Pointer, registers: Pointer) -> Value:
    frame, size = Frame(registers), port.count(registers) * port.item_bytes
    process, host = pool.Process(pool.Crew(frame.crew).process), _Host(frame.host_state)
    block = heap.reserve(process.heap, registers + port.address, size, 1)
    is_stored = dsl.Variable(block.differs(0))
    with dsl.when(is_stored.value):
        system.memcpy(block, arrays.data_of(port, holder), size)
        with dsl.when(port.holding.differs(Holding.NUMBERS)):
            with dsl.when(host.kept.equals(0)):
                host.kept = python("PyList_New", 0)
            is_stored.value = host.kept.differs(0)
            with dsl.when(is_stored.value):
                failed = python("PyList_Append", host.kept, holder[0], returns=INT32)
                is_stored.value = failed.equals(0)
    return is_stored.value


@contextmanager
def _holding_the_gil() -> Iterator[None]:
    state = dsl.cast(python("PyGILState_Ensure", returns=INT32), INT64)
    yield
    python("PyGILState_Release", state, returns=None)
