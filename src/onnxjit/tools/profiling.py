"""Times each kernel of a model, and sets it against the machine's limits."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from onnxjit.api.feeds import prepare_feeds
from onnxjit.api.session import InferenceSession
from onnxjit.core.dtypes import Array
from onnxjit.core.sizes import Size, substitute
from onnxjit.native.binding import Controls
from onnxjit.native.driver import Code, Frame
from onnxjit.native.host import host
from onnxjit.native.image import GuardSite, Image
from onnxjit.native.program import Mismatch, Program
from onnxjit.native.system import usable_processors
from onnxjit.tools.inspection import nodes_of, shape_text, sized
from onnxjit.tools.limits import Limits, measure_limits

_MOST_RUNS = 1000


@dataclass(frozen=True)
class Launch:
    """Its time, operations and bytes are of all its calls in one run."""

    number: int
    kind: str
    nodes: list[tuple[str, str]]
    shape: str
    calls: int
    ms: float
    operations: int
    bytes: int
    gflops: float
    gbps: float
    bound: str
    """Which would take longer at the machine's limit: "arithmetic" or "memory"."""
    of_limit: float


@dataclass(frozen=True)
class Profile:
    model: str
    inputs: dict[str, str]
    processor: str
    threads: int
    limits: Limits
    runs: int
    run_ms: float
    """The median of whole runs while their kernels are timed."""
    launches: list[Launch]


def profile(
    name: str,
    session: InferenceSession,
    feeds: Mapping[str, Any],
    *,
    seconds: float,
    runs: int | None = None,
) -> Profile:
    """Times are medians over `runs`, or else over as many as fit in `seconds`."""
    engine, interface = session._engine, session._engine.interface
    feeds = prepare_feeds(feeds, interface.inputs, interface.overridable)
    engine.run(feeds, interface.output_names)
    variant, program = next(iter(engine.programs.items()))
    threads = session.get_session_options().intra_op_num_threads or usable_processors()
    measure = partial(measure_limits, min(threads, usable_processors()))
    limits, symbols = measure(), _symbols(variant.image, variant.inputs, feeds)
    timings, totals = _time(program, feeds, seconds, runs)
    limits = limits.or_better(measure())  # a shared machine's speed comes and goes

    def value(size: Size) -> int:
        return found if isinstance(found := substitute(size, symbols), int) else 0

    launches = []
    for number, site in enumerate(variant.image.launches.values()):
        if not (counts := timings[:, number, 2]).any():
            continue
        calls = int(np.median(counts[counts > 0]))
        nanoseconds = max(float(np.median(timings[counts > 0, number, 1])), 1)
        operations, traffic = calls * value(site.operations), calls * value(site.traffic)
        gflops, gbps = operations / nanoseconds, traffic / nanoseconds
        shares = {"memory": gbps / limits.memory_gbps, "arithmetic": gflops / limits.gflops}
        bound = max(shares, key=shares.__getitem__)
        identity = number, site.kind, nodes_of(site), sized(site.shapes[-1], symbols)
        amounts = calls, nanoseconds / 1e6, operations, traffic
        launches.append(Launch(*identity, *amounts, gflops, gbps, bound, shares[bound]))
    inputs = {
        key: f"{x.dtype}{shape_text(x.shape)}" if isinstance(x, np.ndarray) else type(x).__name__
        for key, x in feeds.items()
    }
    run_ms = 1000 * float(np.median(totals))
    return Profile(name, inputs, host().cpu, threads, limits, len(totals), run_ms, launches)


def _time(
    program: Program, feeds: Mapping[str, Any], seconds: float, runs: int | None
) -> tuple[Array, list[float]]:
    """[run, launch, (start, duration, count)], and the seconds of each run."""
    timings, totals = [], list[float]()
    controls = np.zeros(Controls.words, np.int64)
    while len(totals) < (runs or _MOST_RUNS) and (runs or not totals or sum(totals) < seconds):
        timings.append(np.zeros((len(program.image.launches), 3), np.int64))
        controls[Controls.profile] = timings[-1].ctypes.data
        start = time.perf_counter()
        results = program.call(feeds, controls)
        totals.append(time.perf_counter() - start)
        if not isinstance(results, list):
            raise ValueError("the model's ranks or axes change from run to run")
    return np.array(timings), totals


def _symbols(image: Image, names: tuple[str, ...], feeds: Mapping[str, Any]) -> dict[str, int]:
    """A run that contradicts a guess reports its sizes. This one does so at its very end."""
    end = len(image.code) - 1
    assert image.code[end] == Code.FINISH
    probe = replace(
        image,
        code=[*image.code[:end], Code.GUARD, Frame.arguments, 1, Code.FINISH],
        guards=image.guards | {end: GuardSite("", None, ())},
    )
    outcome = Program(probe, names, 0, np.zeros(2, np.int64)).run(feeds)
    assert isinstance(outcome, Mismatch)
    return outcome.symbols
