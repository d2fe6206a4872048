"""The two ways to stop a run from outside: a flag that any thread may set, and a signal."""

from __future__ import annotations

from onnxjit import dsl
from onnxjit.core.dtypes import INT64
from onnxjit.dsl import Pointer, Value
from onnxjit.native import system
from onnxjit.native.records import WORDS, Field, Record, Word, word, words_at

CYCLES_BETWEEN_LOOKS = 50_000_000
_NANOSECONDS_BETWEEN_POLLS = 100_000_000  # each may wait five milliseconds for the GIL


class Watch(Record):
    cancel = Word()
    """The address of a word that stops the run once it is not zero, or zero."""
    poll = Word()
    """`int64 ()`, called now and then on the run's own thread, which gives zero to carry on. Or zero."""
    next_poll = Word()
    cancelled = Field()
    """It stays set, even if the word is cleared again, because tasks may have been skipped."""
    interrupted = Field()


@dsl.subroutine(WORDS, INT64, returns=INT64)
def must_stop(pointer: Pointer, on_own_thread: Value) -> Value:
    watch = Watch(pointer)
    with dsl.when((watch.cancelled.load_atomic() | watch.interrupted.load_atomic()).differs(0)):
        dsl.give(word(1))
    with dsl.when(watch.cancel.differs(0)):
        with dsl.when(words_at(watch.cancel).load_atomic().differs(0)):
            watch.cancelled.store_atomic(1)
            dsl.give(word(1))
    with dsl.when(on_own_thread.differs(0) & watch.poll.differs(0)):
        now, due = system.nanoseconds(), watch.next_poll
        with dsl.when(now >= due):
            watch.next_poll = now + _NANOSECONDS_BETWEEN_POLLS
            with dsl.when(due.differs(0)):
                with dsl.when(dsl.call_address(watch.poll, INT64).differs(0)):
                    watch.interrupted.store_atomic(1)
                    dsl.give(word(1))
    return word(0)
