"""`onnxjit bench`."""

from __future__ import annotations

import json
import math
from dataclasses import asdict
from enum import StrEnum, auto
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

import numpy as np
import typer

from onnxjit.cli import common
from onnxjit.cli.output import duration, print_table

if TYPE_CHECKING:
    from onnxjit.tools.race import Figures


class Peer(StrEnum):
    onnxruntime = auto()


def bench(
    model: common.ModelArgument,
    inputs: common.InputsOption = None,
    data: common.DataOption = None,
    shapes: common.ShapesOption = None,
    lengths: common.LengthsOption = None,
    seed: common.SeedOption = 0,
    seconds: common.SecondsOption = 3,
    runs: common.RunsOption = None,
    concurrency: common.ConcurrencyOption = 1,
    threads: common.ThreadsOption = 0,
    level: common.LevelOption = 99,
    config: common.ConfigOption = None,
    against: Annotated[Peer | None, typer.Option(help="Compare speed and results.")] = None,
    as_json: common.JsonOption = False,
) -> None:
    """Measure a model's latency, throughput, processor use and memory."""
    from onnxjit.native.system import usable_processors
    from onnxjit.ops import load_model
    from onnxjit.tools.race import race

    with common.errors_as_messages():
        names = ["onnxjit", *([against.value] if against else [])]
        if against and not find_spec(against):
            raise ValueError(f"--against needs {against}: pip install {against}")
        feeds = common.gather_feeds(load_model(model), inputs, data, shapes, lengths, seed)
        common.session_options(threads, level, config)
        threads = threads or usable_processors()
        figures, failures = race(
            dict(zip(names, names)),
            model,
            feeds,
            {"threads": threads, "level": level, "entries": common.config_entries(config)},
            seconds=seconds,
            runs=runs,
            concurrency=concurrency,
            reference=against,
        )
        for name, failure in failures.items():
            raise ValueError(f"{name} failed: {failure}")
    if not as_json:
        print_table(["", *names], _rows(list(figures.values())), right=names)
        return
    runtimes = {name: asdict(each) for name, each in figures.items()}
    if figures["onnxjit"].error == math.inf:
        runtimes["onnxjit"]["error"] = "inf"  # JSON has no number for it
    fed = {name: x.shape if isinstance(x, np.ndarray) else None for name, x in feeds.items()}
    setting = {"model": str(model), "inputs": fed, "threads": threads, "concurrency": concurrency}
    typer.echo(json.dumps(setting | {"runtimes": runtimes}, indent=1))


def _rows(columns: list[Figures]) -> list[list[str]]:
    rows = [
        ["Start and first run", *(duration(1000 * x.start_s) for x in columns)],
        ["Runs", *(f"{x.runs:,}" for x in columns)],
        ["Runs a second", *(f"{x.runs_per_s:,.1f}" for x in columns)],
        *(
            [f"Latency, {name}", *(duration(x.latency_ms[name]) for x in columns)]
            for name in columns[0].latency_ms
        ),
        ["Processors busy", *(f"{x.processors:.2f}" for x in columns)],
        ["Peak memory", *(f"{x.peak_mb:,.0f} MB" if x.peak_mb else "unknown" for x in columns)],
    ]
    if len(columns) > 1:
        standard = columns[-1].latency_ms["p50"]
        rows.append(["Speed, by p50", *(f"{standard / x.latency_ms['p50']:.2f}x" for x in columns)])
        rows.append(["Largest relative error", f"{columns[0].error:.1e}", "reference"])
    return rows
