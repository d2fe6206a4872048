"""Times runtimes, each in a process of its own. They take turns, so that drift touches all alike."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from onnxjit.core.dtypes import Array
from onnxjit.tools import contestant
from onnxjit.tools.comparison import largest_error

PERCENTILES = (50, 90, 95, 99, 99.9)
_TURN_SECONDS = 0.3
_FEWEST_TURNS = 4


@dataclass(frozen=True)
class Figures:
    start_s: float
    """From the import to the first result."""
    runs: int
    runs_per_s: float
    latency_ms: dict[str, float]
    processors: float
    """How many were busy, on average."""
    peak_mb: float | None
    error: float | None
    """See `largest_error`. None for the reference itself, and where there is none."""


@dataclass
class _Lane:
    call: Callable[..., Any]
    start_s: float
    results: Any
    latencies: list[Array] = field(default_factory=list)
    runs: int = 0
    seconds: float = 0
    processor_seconds: float = 0

    def take_turn(self, seconds: float, runs: int, concurrency: int) -> None:
        latencies, spent, used = self.call("turn", seconds, runs, concurrency)
        self.latencies.append(latencies)
        self.runs += len(latencies)
        self.seconds += spent
        self.processor_seconds += used

    def figures(self, reference: _Lane | None) -> Figures:
        times = 1000 * np.concatenate(self.latencies)
        latency = {"min": times.min(), "mean": times.mean()}
        latency |= {f"p{n}": np.percentile(times, n) for n in PERCENTILES} | {"max": times.max()}
        compared = reference is not None and reference is not self
        return Figures(
            self.start_s,
            self.runs,
            self.runs / self.seconds,
            {name: float(value) for name, value in latency.items()},
            self.processor_seconds / self.seconds,
            self.call("peak_megabytes"),
            largest_error(self.results, reference.results) if reference and compared else None,
        )


def race(
    runtimes: Mapping[str, str],
    model: Path,
    feeds: Mapping[str, Any],
    options: Mapping[str, Any],
    *,
    seconds: float,
    runs: int | None = None,
    concurrency: int = 1,
    reference: str | None = None,
) -> tuple[dict[str, Figures], dict[str, str]]:
    """The figures of the runtimes that started, and why the others did not.

    Each is timed for `runs`, or else for `seconds`. `Contestant.start` takes the values of `runtimes`.
    """
    lanes, failures = {}, {}
    with ExitStack() as stack:
        for name, runtime in runtimes.items():
            call = stack.enter_context(_process())
            try:
                lanes[name] = _Lane(call, *call("start", runtime, model, feeds, options))
            except ChildProcessError as failure:
                failures[name] = str(failure)
        while waiting := [
            lane
            for lane in lanes.values()
            if (lane.runs < runs if runs else lane.seconds < seconds)
        ]:
            for lane in waiting:
                if runs:
                    most = min(max(-(-runs // _FEWEST_TURNS), concurrency), runs - lane.runs)
                    lane.take_turn(_TURN_SECONDS, most, concurrency)
                else:
                    lane.take_turn(min(_TURN_SECONDS, seconds - lane.seconds), 1 << 30, concurrency)
        standard = lanes.get(reference or "")
        return {name: lane.figures(standard) for name, lane in lanes.items()}, failures


@contextmanager
def _process() -> Iterator[Callable[..., Any]]:
    """A function that calls the methods of a `Contestant` in a new process."""
    environment = os.environ | {
        "ORT_DISABLE_TELEMETRY": "1",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    command, pipe = [sys.executable, "-P", contestant.__file__], subprocess.PIPE
    child = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment)

    def call(method: str, *arguments: Any) -> Any:
        assert child.stdin and child.stdout
        try:
            pickle.dump((method, arguments), child.stdin)
            child.stdin.flush()
            failure, result = pickle.load(child.stdout)
        except (EOFError, BrokenPipeError):
            failure = f"its process ended with status {child.wait()}"
        if failure is not None:
            raise ChildProcessError(failure)
        return result

    with suppress(BrokenPipeError), child:
        try:
            yield call
        except BaseException:
            child.kill()
            raise
