"""The functions that the C header declares, as generated code."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import partial

from onnxjit import dsl
from onnxjit.core.dtypes import INT32, INT64, UINT8, UINT32, UINT64
from onnxjit.core.sizes import LARGEST
from onnxjit.dsl import ADDRESS, Pointer, Routine, Target, Value
from onnxjit.export import processor, statics
from onnxjit.export.messages import BYTES, write_message
from onnxjit.export.tables import SIGNATURE_BYTES, Entry, Site, Tables, Tensor, number
from onnxjit.native import heap, pool, system
from onnxjit.native.driver import Frame, Status, drive
from onnxjit.native.records import WORDS, Field, Record, Word, word

_HOLDER = dsl.PointerTo(ADDRESS)
_NO_MEMORY = b"there is not enough memory"


class Result(IntEnum):
    """`onnxjit_status`."""

    OK = 0
    INVALID_ARGUMENT = 1
    WRONG_GUESS = 2
    OUT_OF_MEMORY = 3
    BAD_WEIGHTS = 4
    UNSUPPORTED_PROCESSOR = 5


class Model(Record):
    """The registers that each run starts with follow it."""

    weights = Word()
    runs = Field()


def _process() -> pool.Process:
    return pool.Process(statics.zeros("process", pool.Process.words))


def _status(result: Result) -> Value:
    return dsl.constant(result, INT32)


def _is_null(pointer: Pointer) -> Value:
    return pointer.integer.equals(0)


def _items(table: Sequence[int], words: int) -> Iterator[tuple[Value, Pointer]]:
    for position in dsl.loop(len(table) // words):
        yield dsl.value_of(position), statics.words(table) + position * words


def _tensor(first: Pointer, position: Value) -> Tensor:
    return Tensor(first + position * Tensor.words)


def _axes(rank: Value) -> Iterator[Value]:
    return map(dsl.value_of, dsl.loop(dsl.as_size(rank)))


class _Exits:
    """The ways out of a function that fails."""

    def __init__(self, error: Pointer) -> None:
        self.error = error
        self.undo: list[Callable[[], object]] = []

    def fail_if(
        self, failed: Value, result: Result, message: bytes | Pointer, numbers: Pointer | int = 0
    ) -> None:
        with dsl.when(failed):
            template = statics.text(message) if isinstance(message, bytes) else message
            write_message(self.error, template, numbers)
            for step in reversed(self.undo):
                step()
            dsl.give(_status(result))


class _Library:
    def __init__(self, tables: Tables, kernels: Mapping[int, Routine]) -> None:
        self.tables, self.image, self.kernels = tables, tables.image, kernels

    def create(self, path: Pointer, threads: Value, holder: Pointer, error: Pointer) -> Value:
        exits = self._begin(path, threads, holder, error)
        file = system.call("fopen", path, statics.text(b"rb"), returns=INT64)
        exits.fail_if(file.equals(0), Result.BAD_WEIGHTS, b"cannot open the file of weights")
        exits.undo.append(partial(system.call, "fclose", file))

        def read(target: Pointer, start: int, size: int) -> Value:
            return system.call("fread", target, 1, size, file, returns=INT64).equals(size)

        self._load(exits, read, threads, holder)
        system.call("fclose", file)
        return _status(Result.OK)

    def create_from_memory(
        self, weights: Pointer, length: Value, threads: Value, holder: Pointer, error: Pointer
    ) -> Value:
        def read(target: Pointer, start: int, size: int) -> Value:
            with dsl.when(enough := dsl.cast(length, UINT64) >= start + size):
                system.memcpy(target, weights + start, size)
            return enough

        self._load(self._begin(weights, threads, holder, error), read, threads, holder)
        return _status(Result.OK)

    def destroy(self, pointer: Pointer) -> None:
        with dsl.when(~_is_null(pointer)):
            heap.release(Model(pointer).weights)
            system.free(pointer)
            heap.trim(_process().heap, 1 << 30, 0)

    def describe(self, table: Sequence[int], index: Value, description: Pointer) -> Value:
        position = dsl.cast(index, INT64)
        with dsl.when((position < 0) | (position >= len(table) // Entry.words)):
            dsl.give(dsl.constant(0, ADDRESS))
        entry = Entry(statics.words(table) + position * Entry.words)
        with dsl.when(~_is_null(description)):
            system.memcpy(description, entry.declared, 8 * Tensor.data)
            Tensor(description).data.to(ADDRESS)[0] = 0
        return self._text(entry.name).address

    def run(self, pointer: Pointer, inputs: Pointer, outputs: Pointer, error: Pointer) -> Value:
        exits, size = _Exits(error), 8 * len(self.image.registers)
        exits.fail_if(_is_null(outputs), Result.INVALID_ARGUMENT, b"the outputs are null")
        for position, _ in _items(self.tables.outputs, Entry.words):
            _tensor(outputs, position).data.to(ADDRESS)[0] = 0
        exits.fail_if(_is_null(pointer), Result.INVALID_ARGUMENT, b"the model is null")
        registers = Pointer(system.malloc(size), INT64)
        exits.fail_if(_is_null(registers), Result.OUT_OF_MEMORY, _NO_MEMORY)
        exits.undo.append(partial(system.free, registers))
        system.memcpy(registers, pointer + Model.words, size)
        self._read_inputs(exits, inputs, registers)
        frame = Frame(registers)
        frame.run_number = Model(pointer).runs.update_atomic("add", 1)
        drive(registers, statics.words(self.image.code))
        with dsl.when(frame.status.equals(Status.DONE)):
            self._hand_over(outputs, registers)
        for _, block in _items(self.image.blocks, 1):
            heap.release(registers[block[0]])
        with dsl.when(frame.status.differs(Status.DONE)):
            self._explain(exits, frame)
        system.free(registers)
        return _status(Result.OK)

    def release(self, outputs: Pointer) -> None:
        with dsl.when(~_is_null(outputs)):
            for position, _ in _items(self.tables.outputs, Entry.words):
                data = _tensor(outputs, position).data.to(ADDRESS)
                heap.release(Pointer(data[0], UINT8).integer)
                data[0] = 0

    def _text(self, offset: Value) -> Pointer:
        return statics.text(bytes(self.tables.texts)) + offset

    def _begin(self, source: Pointer, threads: Value, holder: Pointer, error: Pointer) -> _Exits:
        exits, invalid = _Exits(error), Result.INVALID_ARGUMENT
        exits.fail_if(_is_null(holder), invalid, b"the place for the model is null")
        holder[0] = 0
        for name, is_there in processor.requirements():
            message = f"this processor lacks {name}: the model was exported for {dsl.target().cpu}"
            exits.fail_if(~is_there, Result.UNSUPPORTED_PROCESSOR, message.encode())
        exits.fail_if(_is_null(source), invalid, b"the weights are null")
        exits.fail_if(threads < 0, invalid, b"the number of threads is negative")
        return exits

    def _load(
        self,
        exits: _Exits,
        read: Callable[[Pointer, int, int], Value],
        threads: Value,
        holder: Pointer,
    ) -> None:
        tables, process, found = self.tables, _process(), dsl.local(INT64, SIGNATURE_BYTES // 8)
        short, other = b"the weights are cut short", b"the weights are not from this export"
        exits.fail_if(~read(found, 0, SIGNATURE_BYTES), Result.BAD_WEIGHTS, short)
        signature = statics.text(tables.signature).to(INT64)
        for part in dsl.loop(SIGNATURE_BYTES // 8):
            exits.fail_if(found[part].differs(signature[part]), Result.BAD_WEIGHTS, other)
        weights = Pointer.at(heap.acquire(process.heap, tables.weight_bytes, 0), UINT8)
        exits.fail_if(_is_null(weights), Result.OUT_OF_MEMORY, _NO_MEMORY)
        exits.undo.append(partial(heap.release, weights.integer))
        whole = read(weights, SIGNATURE_BYTES, tables.weight_bytes)
        exits.fail_if(~whole, Result.BAD_WEIGHTS, short)
        count = len(self.image.registers)
        model = Model(Pointer(system.calloc(Model.words + count, 8), INT64))
        exits.fail_if(_is_null(model.pointer), Result.OUT_OF_MEMORY, _NO_MEMORY)
        model.weights, registers = weights.integer, model.pointer + Model.words
        system.memcpy(registers, statics.words(self.image.registers), 8 * count)
        for _, pair in _items([n for item in tables.constants.items() for n in item], 2):
            registers[pair[0]] = weights.integer + pair[1]
        for position, register in _items(list(self.kernels), 1):
            kernel = statics.addresses(list(self.kernels.values()))[position]
            registers[register[0]] = Pointer(kernel, UINT8).integer
        process.processors = dsl.clamp(system.count_processors(), 1, pool.MOST_THREADS)
        crew, most = pool.Crew(Frame(registers).crew), pool.MOST_THREADS
        wanted = dsl.select(threads.equals(0), process.processors, dsl.cast(threads, INT64))
        crew.threads = dsl.minimum(wanted, 1 if dsl.target().system == "wasm" else most)
        crew.process, crew.patience = process.pointer.integer, pool.PATIENCE
        Frame(registers).seed = system.nanoseconds() & LARGEST - 1
        holder[0] = model.pointer.address

    def _read_inputs(self, exits: _Exits, inputs: Pointer, registers: Pointer) -> None:
        invalid, numbers = Result.INVALID_ARGUMENT, dsl.local(INT64, 1)
        for position, item in _items(self.tables.inputs, Entry.words):
            exits.fail_if(_is_null(inputs), invalid, b"the inputs are null")
            entry, tensor, numbers[0] = Entry(item), _tensor(inputs, position), position
            declared, subject = Tensor(entry.declared), b"input " + number(0)
            wrong = tensor.type.differs(declared.type) | tensor.rank.differs(declared.rank)
            exits.fail_if(wrong, invalid, self._text(entry.complaint), tensor.pointer)
            data, filled = Pointer(tensor.data.to(ADDRESS)[0], UINT8), dsl.Variable(word(1))
            registers[entry.address] = data.integer
            for axis in _axes(tensor.rank):
                registers[entry.lengths[axis]] = length = tensor.shape[axis]
                absurd = (length < 0) | (length > LARGEST)
                exits.fail_if(absurd, invalid, subject + b" has an impossible length", numbers)
                filled.value = dsl.minimum(filled.value, length)
            missing = _is_null(data) & filled.value.equals(1)
            exits.fail_if(missing, invalid, subject + b" has no data", numbers)

    def _hand_over(self, outputs: Pointer, registers: Pointer) -> None:
        for position, item in _items(self.tables.outputs, Entry.words):
            entry, tensor = Entry(item), _tensor(outputs, position)
            system.memcpy(tensor.pointer, entry.declared, 8 * Tensor.data)
            for axis in _axes(tensor.rank):
                tensor.shape[axis] = registers[entry.lengths[axis]]
            tensor.data.to(ADDRESS)[0] = Pointer.at(registers[entry.address], UINT8).address
            registers[entry.address] = 0

    def _explain(self, exits: _Exits, frame: Frame) -> None:
        registers, status = frame.pointer, frame.status
        check = dsl.Variable(dsl.select(status.equals(Status.GUARD_FAILED), word(0), -1))
        with dsl.when(status.equals(Status.BAD_INDEX)):
            check.value = registers[frame.arguments]
        for _, item in _items(self.tables.sites, Site.words):
            site = Site(item)
            with dsl.when(site.position.equals(frame.position) & site.check.equals(check.value)):
                message = self._text(site.message)
                exits.fail_if(site.is_guess.equals(1), Result.WRONG_GUESS, message, registers)
                exits.fail_if(site.is_guess.equals(0), Result.INVALID_ARGUMENT, message, registers)
        overflow = b"a size overflows 64 bits"
        exits.fail_if(status.equals(Status.OVERFLOW), Result.INVALID_ARGUMENT, overflow)
        exits.fail_if(status.differs(Status.DONE), Result.OUT_OF_MEMORY, _NO_MEMORY)


def functions(tables: Tables, kernels: Mapping[int, Routine], target: Target) -> dict[str, Routine]:
    """By their names, less the model's prefix. `kernels` go by the registers that hold them."""
    library, size = _Library(tables, kernels), UINT64 if target.address_bits == 64 else UINT32
    signatures = {
        "create": ([BYTES, INT32, _HOLDER, BYTES], INT32),
        "create_from_memory": ([BYTES, size, INT32, _HOLDER, BYTES], INT32),
        "destroy": ([WORDS], None),
        "run": ([WORDS, WORDS, WORDS, BYTES], INT32),
        "release": ([WORDS], None),
    }
    if target.system == "wasm":
        del signatures["create"]
    found = {
        name: dsl.define(name, parameters, returns, getattr(library, name), target)  # type: ignore[arg-type]
        for name, (parameters, returns) in signatures.items()
    }
    for name, table in ("input", tables.inputs), ("output", tables.outputs):
        describe = partial(library.describe, table)
        found[name] = dsl.define(name, [INT32, WORDS], ADDRESS, describe, target)
    return found
