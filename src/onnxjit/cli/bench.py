"""`onnxjit bench`."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import click
import numpy as np
from click import option

from onnxjit.cli import common
from onnxjit.cli.output import duration, print_table

if TYPE_CHECKING:
    from onnxjit.tools.race import Figures


@click.command()
@common.model_argument
@common.feed_options
@common.duration_options(3)
@common.concurrency_option
@common.threads_option
@common.compiler_options
@option("--against", type=click.Choice(["onnxruntime"]), help="Compare speed and results.")
@common.json_option
def bench(
    model: Path,
    inputs: Sequence[str],
    data: Path | None,
    shapes: Sequence[str],
    lengths: Sequence[str],
    seed: int,
    seconds: float,
    runs: int | None,
    concurrency: int,
    threads: int,
    level: int,
    config: Sequence[str],
    against: str | None,
    as_json: bool,
) -> None:
    """Measure a model's latency, throughput, processor use and memory."""
    from onnxjit.native.system import usable_processors
    from onnxjit.ops import load_model
    from onnxjit.tools.race import race

    with common.errors_as_messages():
        names = ["onnxjit", *([against] if against else [])]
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
    click.echo(json.dumps(setting | {"runtimes": runtimes}, indent=1))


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
