"""Prints the sweep's rows, the worst first."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click
import numpy as np

from benchmarks.sweep import arrays, interfaces, layers, quantized, tabular
from benchmarks.sweep.cases import LARGE, SMALL, Case
from benchmarks.sweep.timing import RUNTIMES, Row, best_times, model_timers
from onnxjit.native.system import usable_processors

_WORTH_A_SECOND_LOOK = 1.1


def cases() -> Iterator[Case]:
    """Each at both sizes, and the large one again with its batch, length and sides left open."""
    for family in arrays, layers, quantized, tabular:
        yield from family.cases(SMALL)
        for case in family.cases(LARGE):
            yield from (case, case.opened())


def rows(training_python: Path | None) -> dict[str, Row]:
    operators = {case.name: partial(model_timers, case.build) for case in cases()}
    return operators | interfaces.rows(training_python)


def speed(seconds: dict[str, float]) -> float:
    return min(seconds[peer] for peer in RUNTIMES[1:] if peer in seconds) / seconds["onnxjit"]


def measure(row: Row, threads: int) -> dict[str, float]:
    with row(threads) as timers:
        seconds = best_times(timers, rounds=3)
        return best_times(timers, rounds=12) if speed(seconds) < _WORTH_A_SECOND_LOOK else seconds


@click.command()
@click.argument("patterns", nargs=-1)
@click.option("--threads", default=usable_processors())
@click.option("--training-python", type=Path, help="An interpreter that has onnxruntime-training.")
def main(patterns: tuple[str, ...], threads: int, training_python: Path | None) -> None:
    """Time the rows whose names start with one of the regular expressions, or else all."""
    wanted, measured = re.compile("|".join(patterns or [""])), {}
    chosen = [item for item in rows(training_python).items() if wanted.match(item[0])]
    with click.progressbar(chosen, file=sys.stderr) as progress:
        for name, row in progress:
            try:
                measured[name] = measure(row, threads)
            except Exception as failure:
                click.echo(f"{name} failed: {' '.join(str(failure).split())[:300]}", err=True)
    print(
        "| Case | onnxjit, us | onnxruntime, us | OpenVINO, us | Speed |\n|---" + "|--:" * 4 + "|"
    )
    for name, seconds in sorted(measured.items(), key=lambda item: speed(item[1])):
        cells = (f"{1e6 * seconds[x]:,.1f}" if x in seconds else "" for x in RUNTIMES)
        print(f"| {name} | {' | '.join(cells)} | {speed(seconds):.2f}x |")
    speeds = np.array(list(map(speed, measured.values())))
    print(
        f"\n{len(speeds)} rows: {(speeds < 1).sum()} under 1x, {(speeds < 0.8).sum()} under 0.8x."
    )
    print(f"Geometric mean: {np.exp(np.log(speeds).mean()):.2f}x the faster peer.")
    raise SystemExit(len(measured) < len(chosen))


if __name__ == "__main__":
    main()
