"""Runs seeded cases in a child process, so that a crash or a hang is a finding like any other."""

import contextlib
import faulthandler
import multiprocessing
import os
import resource
import signal
import tempfile
import time
import traceback
from dataclasses import replace

import numpy as np

import onnxjit
from onnxjit.api import builder
from onnxjit.compiler import balancing
from onnxjit.compiler.lowering import paired
from onnxjit.native.runtime import runtime
from tests.functions import target_with
from tests.fuzz import fences
from tests.models import load

_PROCESSOR_SECONDS, _WALL_SECONDS, _MOST_BYTES = 20, 200, 6 << 30
_FORKS = multiprocessing.get_context("fork")
_IN_ORACLE = _FORKS.RawValue("b", 0)


class Finding(Exception):
    """Its text says all, with no need of a traceback."""


@contextlib.contextmanager
def in_oracle():
    """A crash or a hang in here is not ours."""
    _IN_ORACLE.value = 1
    try:
        yield
    finally:
        _IN_ORACLE.value = 0


def session_for(model, seed):
    """The seed chooses the lanes, the kernels, the optimisations, the threads and the fences."""
    rng = np.random.default_rng([seed, 1])
    target = replace(target_with(lanes_for(seed)), spare_adders=seed % 4 == 0)
    builder.host = lambda: target
    # Or only matrices larger than those that are drawn would be multiplied in pairs.
    paired._LEAST_DEPTH, paired._FEWEST_COLUMNS, balancing._is_dense = 1, 1, lambda *_: True
    fences.arrange(at_end=rng.random() < 0.7, separate=rng.random() < 0.8)
    levels = onnxjit.GraphOptimizationLevel
    level = levels.ORT_ENABLE_ALL if rng.random() < 0.75 else levels.ORT_DISABLE_ALL
    return load(model, graph_optimization_level=level, intra_op_num_threads=int(rng.integers(1, 4)))


def lanes_for(seed):
    return (4, 8, 16)[seed % 3]


def _serve(check, connection, log):
    os.dup2(log.fileno(), 2)
    faulthandler.enable(log)
    faulthandler.register(signal.SIGPROF, log, chain=True)
    with contextlib.suppress(ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (_MOST_BYTES, _MOST_BYTES))
    while True:
        seed = connection.recv()
        log.truncate(0)
        signal.setitimer(signal.ITIMER_PROF, _PROCESSOR_SECONDS)
        try:
            check(seed)
            connection.send(None)
        except Finding as finding:
            connection.send(str(finding))
        except Exception as failure:
            frames = traceback.extract_tb(failure.__traceback__)[-5:]
            lines = (f"    {x.filename}:{x.lineno}: {x.line}" for x in frames)
            connection.send("\n".join([f"{failure!r:.300} in {frames[-1].name}", *lines]))


def run(check, seeds, seconds):
    """Yields each seed that there is time for, with what it found or None."""
    fences.install()
    runtime()
    end, child = time.monotonic() + seconds, None
    with tempfile.TemporaryFile("a+", errors="replace") as log:
        for seed in seeds:
            if time.monotonic() > end:
                break
            if child is None:
                connection, theirs = _FORKS.Pipe()
                child = _FORKS.Process(target=_serve, args=(check, theirs, log), daemon=True)
                child.start()
                theirs.close()
            _IN_ORACLE.value = 0
            connection.send(seed)
            with contextlib.suppress(EOFError):
                if connection.poll(_WALL_SECONDS):
                    yield seed, connection.recv()
                    continue
                child.kill()
            child.join()
            log.seek(0)
            cause = signal.Signals(-child.exitcode).name if child.exitcode < 0 else "an exit"
            cause = "a hang" if cause in ("SIGPROF", "SIGKILL") else cause
            yield seed, None if _IN_ORACLE.value else f"{cause}\n{log.read(2000)}"
            child = None
