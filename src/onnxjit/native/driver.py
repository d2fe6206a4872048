"""The driver: a small register machine that runs a whole model in one native call.

A model's sizes, guards, memory and control flow are a table of instructions, so LLVM compiles
nothing for them. An instruction is its code followed by operands, which name registers unless
the list below says otherwise. A block is a register that owns heap memory.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum, auto

from onnxjit import dsl
from onnxjit.core.dtypes import BOOL, INT64
from onnxjit.dsl import Pointer, Value
from onnxjit.native import heap, pool, system
from onnxjit.native.records import WORDS, Field, Record, Word, word, words_at
from onnxjit.native.watch import CYCLES_BETWEEN_LOOKS, Watch, must_stop

MOST_JOBS = 8
_CYCLES_WORTH_A_TEAM = 100_000
_JUMP_CYCLES = 200
_BYTES_PER_CYCLE = 4


class Code(IntEnum):
    ADD = auto()  # result, left, right; and so for the next four
    MULTIPLY = auto()
    DIVIDE = auto()
    MINIMUM = auto()
    MAXIMUM = auto()
    COPY = auto()  # result, source
    ADDRESS = auto()  # result, the register whose address it gets
    LOAD = auto()  # result, address of an int64
    LOAD_BOOL = auto()  # result, address
    GUARD = auto()  # margin, the number 1 if it must be zero or 0 if it may be more
    JUMP_UNLESS = auto()  # what must be positive not to jump, the position to jump to
    RESERVE = auto()  # block, bytes, a number of doublings that may be wasted
    RELEASE = auto()  # block
    WRITE = auto()  # block, offset, source address, bytes; what is before the offset is kept
    # A number for profiles; the number 1 if it waits to run with the next; then kernel, tasks,
    # cycles and scratch bytes; the number of arguments, and those.
    LAUNCH = auto()
    CALL_HOST = auto()  # a number for the host
    FINISH = auto()


class Status(IntEnum):
    DONE = 0
    GUARD_FAILED = auto()
    BAD_INDEX = auto()
    OUT_OF_MEMORY = auto()
    OVERFLOW = auto()
    CANCELLED = auto()
    HOST_FAILED = auto()
    INTERRUPTED = auto()


class Frame(Record):
    """The first registers. A program's own follow them."""

    status = Word()
    position = Word()
    """Of the instruction that stopped the run."""
    run_number = Word()
    seed = Word()
    profile = Word()
    """The address of a start, a duration and a count for each launch, or zero."""
    host = Word()
    """`int64 (int64 *frame, int64 number)`, which gives a `Status`."""
    host_state = Word()
    """For `host` to use as it likes."""
    arguments = Word()
    """The first of the registers that a launch gathers its arguments in."""
    crew = Field(pool.Crew.words)


class _Machine:
    def __init__(self, registers: Pointer, code: Pointer) -> None:
        self.frame, self.registers, self.code = Frame(registers), registers, code
        self.crew = pool.Crew(self.frame.crew)
        self.watch = Watch(self.crew.watch)
        self.position, self.cycles, self.unwatched = (dsl.Variable(word(0)) for _ in range(3))
        self.jobs = dsl.local(INT64, MOST_JOBS * pool.Job.words)
        self.waiting, self.gathered = dsl.Variable(word(0)), dsl.Variable(word(0))
        self.status = dsl.Variable(word(Status.DONE))

    def number(self, operand: int | Value) -> Value:
        return (self.code + self.position.value)[operand + 1]

    def register(self, operand: int | Value) -> Pointer:
        return self.registers + self.number(operand)

    def __getitem__(self, operand: int | Value) -> Value:
        return self.register(operand)[0]

    def fail_if(self, failed: Value, status: Status) -> None:
        self.status.value = dsl.select(failed, status, self.status.value)

    def checked(self, operation: str) -> Value:
        pair = dsl.builder().assign(
            dsl.call_text(f"llvm.{operation}.with.overflow.i64", "{i64, i1}", self[1], self[2])
        )
        self.fail_if(dsl.effect(f"extractvalue {{i64, i1}} {pair}, 1", BOOL), Status.OVERFLOW)
        return dsl.effect(f"extractvalue {{i64, i1}} {pair}, 0", INT64)

    def execute(self, code: Code) -> Value | int:
        """Returns how far to move on."""
        results: dict[Code, tuple[Callable[[], Value], int]] = {
            Code.ADD: (lambda: self.checked("sadd"), 4),
            Code.MULTIPLY: (lambda: self.checked("smul"), 4),
            Code.DIVIDE: (lambda: dsl.floor_divide(self[1], self[2]), 4),
            Code.MINIMUM: (lambda: dsl.minimum(self[1], self[2]), 4),
            Code.MAXIMUM: (lambda: dsl.maximum(self[1], self[2]), 4),
            Code.COPY: (lambda: self[1], 3),
            Code.ADDRESS: (lambda: self.register(1).integer, 3),
            Code.LOAD: (lambda: words_at(self[1])[0], 3),
            Code.LOAD_BOOL: (lambda: dsl.cast(Pointer.at(self[1], BOOL)[0], INT64), 3),
        }
        if code in results:
            compute, length = results[code]
            self.register(0)[0] = compute()
            return length
        step: Callable[[], Value | int] = getattr(self, code.name.lower())
        return step()

    def guard(self) -> int:
        self.fail_if(
            (self[0] < 0) | (self[0].differs(0) & self.number(1).equals(1)), Status.GUARD_FAILED
        )
        return 3

    def jump_unless(self) -> Value:
        self.unwatched.value += _JUMP_CYCLES
        self.look()
        return dsl.select(self[0] > 0, 3, self.number(1) - self.position.value)

    def reserve(self) -> int:
        block = heap.reserve(
            pool.Process(self.crew.process).heap, self.register(0), self[1], self.number(2)
        )
        self.fail_if(block.equals(0), Status.OUT_OF_MEMORY)
        return 4

    def release(self) -> int:
        heap.release(self[0])
        self.register(0)[0] = 0
        return 2

    def write(self) -> int:
        old, end, capacity = self[0], self[1] + self[3], dsl.Variable(word(-1))
        with dsl.when(old.differs(0)):
            capacity.value = heap.Header.of(old).capacity
        with dsl.when(end > capacity.value):
            new = heap.acquire(pool.Process(self.crew.process).heap, end + self[1], 1)
            with dsl.when(new.differs(0)):
                system.memcpy(new, old, self[1])
            heap.release(old)
            self.register(0)[0] = new
        self.fail_if(self[0].equals(0), Status.OUT_OF_MEMORY)
        with dsl.when(self[0].differs(0)):
            system.memcpy(self[0] + self[1], self[2], self[3])
        self.unwatched.value += self[3] / _BYTES_PER_CYCLE
        return 5

    def launch(self) -> Value:
        job, count = pool.Job(self.jobs + self.waiting.value * pool.Job.words), self.number(6)
        arguments = self.registers + (self.frame.arguments + self.gathered.value)
        arguments[0] = 0
        for argument in dsl.loop(dsl.as_size(count)):
            arguments[2 + argument] = self[7 + dsl.value_of(argument)]
        job.kernel, job.tasks, job.cycles, job.scratch_bytes = (
            self[operand] for operand in range(2, 6)
        )
        job.arguments, job.position = arguments.integer, self.position.value
        job.crew = self.crew.pointer.integer
        self.waiting.value += 1
        self.gathered.value += 2 + count
        shareable = (job.tasks > 1) | (self.waiting.value > 1)
        self.cycles.value += dsl.select(shareable, dsl.minimum(job.cycles, _CYCLES_WORTH_A_TEAM), 0)
        self.unwatched.value += dsl.minimum(job.cycles, CYCLES_BETWEEN_LOOKS) + _JUMP_CYCLES
        with dsl.when(self.number(1).equals(0) | self.frame.profile.differs(0)):
            self._run_waiting_jobs()
            self.look()
        return 8 + count

    def _run_waiting_jobs(self) -> None:
        with dsl.when(
            (self.cycles.value >= _CYCLES_WORTH_A_TEAM) & (self.crew.counted < self.crew.threads)
        ):
            pool.recruit(self.crew.pointer)
        profiling, start = self.frame.profile.differs(0), dsl.Variable(word(0))
        with dsl.when(profiling):
            start.value = system.nanoseconds()
        self.fail_if(
            pool.launch(self.crew.pointer, self.jobs, self.waiting.value).equals(0),
            Status.OUT_OF_MEMORY,
        )
        with dsl.when(profiling):
            entry = words_at(self.frame.profile) + 3 * self.number(0)
            entry[0] = dsl.select(entry[2].equals(0), start.value, entry[0])
            entry[1] += system.nanoseconds() - start.value
            entry[2] += 1
        for number in dsl.loop(dsl.as_size(self.waiting.value)):
            job = pool.Job(self.jobs + number * pool.Job.words)
            with dsl.when(
                words_at(job.arguments)[0].differs(0) & self.status.value.differs(Status.BAD_INDEX)
            ):
                (self.registers + self.frame.arguments).store(words_at(job.arguments).load(2))
                self.status.value, self.position.value = word(Status.BAD_INDEX), job.position
        self.waiting.value = self.gathered.value = word(0)

    def call_host(self) -> int:
        pool.dismiss(self.crew.pointer)
        self.cycles.value = word(0)
        self.status.value = dsl.call_address(self.frame.host, INT64, self.registers, self.number(0))
        return 2

    def finish(self) -> int:
        return 0

    def look(self) -> None:
        """Stop if asked to. It always looks after a job that was long enough to be cut short."""
        with dsl.when((self.unwatched.value > CYCLES_BETWEEN_LOOKS) | self.watch.cancel.differs(0)):
            self.unwatched.value = word(0)
            self.fail_if(must_stop(self.watch.pointer, 1).differs(0), Status.CANCELLED)
            self.fail_if(self.watch.interrupted[0].differs(0), Status.INTERRUPTED)


@dsl.subroutine(WORDS, WORDS)
def drive(registers: Pointer, code: Pointer) -> None:
    """Run a program. Its blocks are left for the caller to keep or release."""
    machine = _Machine(registers, code)
    with dsl.repeat() as running:
        distance, opcode = dsl.Variable(word(0)), code[machine.position.value]
        for case in dsl.switch(opcode, Code):
            step = machine.execute(Code(case))
            distance.value = word(step) if isinstance(step, int) else step
        running.leave_if(opcode.equals(Code.FINISH) | machine.status.value.differs(Status.DONE))
        machine.position.value += distance.value
    machine.fail_if(machine.watch.interrupted[0].differs(0), Status.INTERRUPTED)
    machine.frame.status, machine.frame.position = machine.status.value, machine.position.value
    pool.dismiss(machine.crew.pointer)
    heap.release(machine.crew.scratch[0])
