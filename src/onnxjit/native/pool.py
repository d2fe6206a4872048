"""The thread pool: one for the process, in generated code.

A run recruits idle workers into a team and gives each a seat. A launch cuts some jobs into
chunks, each with a share of every job, and deals them to the seats. Everyone, the caller too, takes
chunks from the front of their own seat and then from the back of the others'. The caller waits for
chunks, never for threads, so a worker that is asleep or descheduled delays nobody. Workers spin
during a run, and park soon after it.

Teams are never freed, and a job is read only after claiming one of its chunks. So a worker that
is late to notice the end of a run can at worst help the next.
"""

from __future__ import annotations

from functools import partial

from onnxjit import dsl
from onnxjit.core.dtypes import INT64
from onnxjit.dsl import Pointer, Value
from onnxjit.native import heap, system
from onnxjit.native.records import WORDS, Field, Record, Word, word, words_at
from onnxjit.native.spinning import pause, spin_until
from onnxjit.native.watch import CYCLES_BETWEEN_LOOKS, Watch, must_stop

MOST_THREADS = 512
PATIENCE = 2048
"""Some tens of microseconds: enough for Python to start the next of back-to-back runs."""
_UNBORN, _ASLEEP, _IDLE = range(3)
_CHUNKS_PER_SEAT = 16
_CHUNK_CYCLES = 2500


class Seat(Record):
    chunks = Field()
    """The next chunk in the high half, and the end in the low half."""
    unfinished = Field()
    team = Word()
    number = Word()


class Job(Record):
    kernel = Word()
    arguments = Word()
    tasks = Word()
    cycles = Word()
    scratch_bytes = Word()
    position = Word()
    """Of its instruction, for reporting a fault."""
    crew = Word()


class Team(Record):
    jobs = Word()
    job_count = Word()
    chunks = Word()
    size = Word()
    out_of_memory = Word()
    members = Field(MOST_THREADS, own_line=True)
    seats = Field(MOST_THREADS * Seat.padded_words(), own_line=True)


class Worker(Record):
    state = Field()
    """`_UNBORN`, `_ASLEEP`, `_IDLE`, or the address of its seat."""
    process = Word()
    patience = Word()
    scratch = Field()
    semaphore = Field(system.SEMAPHORE_WORDS)
    team = Word()
    """Allocated once, and used by whichever run recruits this worker first."""


class Process(Record):
    """All the state that sessions share. It starts as zeros."""

    heap = Field(heap.Heap.words)
    processors = Word()
    busy = Field(own_line=True)
    """How many threads are at work in runs that are large enough to want a team."""
    workers = Field(MOST_THREADS * Worker.padded_words(), own_line=True)


class Crew(Record):
    """One run's view of the pool."""

    process = Word()
    threads = Word()
    patience = Word()
    """How many times its workers pause, once dismissed, before they sleep."""
    team = Word()
    counted = Word()
    """What it has added to `Process.busy`."""
    scratch = Field()
    watch = Field(Watch.words)


@dsl.subroutine(WORDS)
def recruit(pointer: Pointer) -> None:
    """Take idle workers, up to the run's limit, while there are processors for them."""
    crew = Crew(pointer)
    process = Process(crew.process)
    room = dsl.maximum(process.processors, crew.threads)
    with dsl.when(crew.counted.equals(0)):
        process.busy.update_atomic("add", 1)
        crew.counted = 1
    for number in dsl.loop(dsl.as_size(room - 1)):
        with dsl.when((crew.counted >= crew.threads) | (process.busy.load_atomic() >= room)):
            dsl.give()
        worker = Worker.item(process.workers, dsl.value_of(number))
        state = worker.state.load_atomic()
        with dsl.when(state <= _IDLE):
            _enlist(crew, worker, state)


def _enlist(crew: Crew, worker: Worker, state: Value) -> None:
    process = Process(crew.process)
    with dsl.when(crew.team.equals(0) & worker.team.equals(0)):
        storage = Pointer(system.calloc(Team.words + Seat.padded_words(), 8), INT64).integer
        with dsl.when(storage.equals(0)):
            dsl.give()
        with dsl.when(~(worker.pointer + Worker.team).swap_if(0, (storage + 127) & -128)):
            system.free(storage)
    team = Team(dsl.select(crew.team.equals(0), worker.team, crew.team))
    seat = Seat.item(team.seats, crew.counted)
    seat.team, seat.number = team.pointer.integer, crew.counted
    with dsl.when(worker.state.swap_if(state, seat.pointer.integer)):
        process.busy.update_atomic("add", 1)
        team.members[crew.counted] = worker.pointer.integer
        crew.team, crew.counted = team.pointer.integer, crew.counted + 1
        team.size, worker.patience = crew.counted, crew.patience
        with dsl.when(state.equals(_ASLEEP)):
            system.signal(worker.semaphore)
        with dsl.when(state.equals(_UNBORN)):
            worker.process = crew.process
            system.create_semaphore(worker.semaphore)
            system.start_thread(_serve.address(), worker.pointer)


@dsl.subroutine(WORDS)
def dismiss(pointer: Pointer) -> None:
    crew = Crew(pointer)
    with dsl.when(crew.counted > 0):
        for turn in dsl.loop(dsl.as_size(crew.counted - 1)):  # the team's owner goes last
            worker = Worker(Team(crew.team).members[crew.counted - 1 - dsl.value_of(turn)])
            worker.state.store_atomic(_IDLE)
        Process(crew.process).busy.update_atomic("add", -crew.counted)
        crew.team = crew.counted = 0


@dsl.subroutine(WORDS, WORDS, INT64, returns=INT64)
def launch(pointer: Pointer, jobs: Pointer, count: Value) -> Value:
    """Run every task of some independent jobs once. Returns zero if there was no memory for it.

    Long jobs are left unfinished if the crew's watch says to stop.
    """
    crew, tasks, cycles = Crew(pointer), dsl.Variable(word(0)), dsl.Variable(word(0))
    memory = Process(crew.process).heap
    for turn in dsl.loop(dsl.as_size(count)):
        job = Job(jobs + turn * Job.words)
        tasks.value += job.tasks
        cycles.value += dsl.minimum(job.cycles, 1 << 56)
    chunks = dsl.minimum(
        dsl.minimum(tasks.value, cycles.value / _CHUNK_CYCLES), crew.counted * _CHUNKS_PER_SEAT
    )
    with dsl.when(crew.team.equals(0) | (chunks < 2)):
        dsl.give(_run_chunk(jobs, count, 0, 1, memory, crew.scratch))
    team, seats = Team(crew.team), dsl.minimum(crew.counted, chunks)
    team.jobs, team.job_count, team.chunks, team.out_of_memory = jobs.integer, count, chunks, 0
    for turn in dsl.loop(dsl.as_size(seats)):
        number = seats - 1 - dsl.value_of(turn)
        seat, first, end = (
            Seat.item(team.seats, number),
            number * chunks / seats,
            (number + 1) * chunks / seats,
        )
        seat.unfinished.store_atomic(end - first, fenced=False)
        seat.chunks.store_atomic(first << 32 | end, fenced=False)
    _drain(team.pointer, 0, memory, crew.scratch)

    def is_finished(seat: Seat) -> Value:
        with dsl.when(cycles.value > CYCLES_BETWEEN_LOOKS):
            must_stop(crew.watch, 1)  # only this thread can tell the workers of a signal
        return seat.unfinished.load_atomic().equals(0)

    for turn in dsl.loop(dsl.as_size(seats)):
        spin_until(partial(is_finished, Seat.item(team.seats, dsl.value_of(turn))))
    return 1 - team.out_of_memory


@dsl.subroutine(WORDS, INT64, INT64, INT64, WORDS, WORDS, returns=INT64)
def _run_chunk(
    jobs: Pointer, count: Value, chunk: Value, chunks: Value, memory: Pointer, scratch: Pointer
) -> Value:
    for number in dsl.loop(dsl.as_size(count)):
        job = Job(jobs + number * Job.words)
        begin, end = dsl.Variable(word(0)), dsl.Variable(job.tasks)
        with dsl.when(chunks > 1):
            each = job.tasks / chunks
            extra, phase = job.tasks - each * chunks, dsl.value_of(number) * chunks / count
            # The phase sends the jobs' odd tasks to different chunks.
            begin.value, end.value = (
                n * each + (n * extra + phase) / chunks for n in (chunk, chunk + 1)
            )
        with dsl.when(begin.value < end.value):
            with dsl.when(job.scratch_bytes.differs(0)):
                with dsl.when(heap.reserve(memory, scratch, job.scratch_bytes, 1).equals(0)):
                    dsl.give(word(0))
            _run_tasks(job, begin.value, end.value, scratch)
    return word(1)


def _run_tasks(job: Job, begin: Value, end: Value, scratch: Pointer) -> None:
    """A long job goes in pieces, with a look at the watch before each."""
    done, crew = dsl.Variable(begin), Crew(job.crew)
    with dsl.repeat() as pieces:
        stop = dsl.Variable(end)
        with dsl.when(job.cycles > CYCLES_BETWEEN_LOOKS):
            on_own_thread = dsl.cast(scratch.integer.equals(crew.scratch.integer), INT64)
            pieces.leave_if(must_stop(crew.watch, on_own_thread).differs(0))
            piece = job.tasks / (job.cycles / CYCLES_BETWEEN_LOOKS) + 1
            stop.value = done.value + dsl.minimum(piece, end - done.value)
        dsl.call_address(
            job.kernel, None, words_at(job.arguments), done.value, stop.value, words_at(scratch[0])
        )
        done.value = stop.value
        pieces.leave_if(done.value >= end)


def _waiting(chunks: Value) -> Value:
    return (chunks >> 32) < (chunks & 0xFFFFFFFF)


@dsl.subroutine(WORDS, INT64, WORDS, WORDS)
def _drain(pointer: Pointer, own: Value, memory: Pointer, scratch: Pointer) -> None:
    """Run chunks until every seat has been seen empty."""
    team = Team(pointer)
    size = team.size
    for distance in dsl.loop(dsl.as_size(size)):
        number, stealing = own + dsl.value_of(distance), dsl.truth_of(distance > 0)
        seat = Seat.item(team.seats, dsl.select(number >= size, number - size, number))
        with dsl.repeat() as claiming:
            chunks = seat.chunks.load_atomic()
            claiming.leave_if(~_waiting(chunks))
            with dsl.when(
                seat.chunks.swap_if(chunks, chunks + dsl.select(stealing, word(-1), 1 << 32))
            ):
                chunk = dsl.select(stealing, (chunks & 0xFFFFFFFF) - 1, chunks >> 32)
                with dsl.when(
                    _run_chunk(
                        team.jobs, team.job_count, chunk, team.chunks, memory, scratch
                    ).equals(0)
                ):
                    team.out_of_memory = 1
                seat.unfinished.update_atomic("sub", 1)


@dsl.subroutine(WORDS, returns=INT64)
def _serve(pointer: Pointer) -> None:
    worker, idle = Worker(pointer), dsl.Variable(word(0))
    with dsl.repeat():
        state = worker.state.load_atomic()
        idle.value = dsl.select(state.equals(_IDLE), idle.value + 1, 0)
        with dsl.when(state > _IDLE):
            seat = Seat(state)
            spin_until(
                lambda: (
                    _waiting(seat.chunks.load_atomic()) | worker.state.load_atomic().differs(state)
                )
            )
            with dsl.when(worker.state.load_atomic().equals(state)):
                _drain(seat.team, seat.number, Process(worker.process).heap, worker.scratch)
        with dsl.when(state.equals(_IDLE)):
            pause()
            with dsl.when(idle.value > worker.patience):
                heap.release(worker.scratch[0])
                worker.scratch[0] = 0
                worker.state.swap_if(_IDLE, _ASLEEP)
        with dsl.when(state.equals(_ASLEEP)):
            system.wait_for(worker.semaphore)
