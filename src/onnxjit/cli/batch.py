"""`onnxjit batch`."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
from click import option

from onnxjit.cli.common import (
    ANY_PATH,
    COUNT,
    POSITIVE,
    assignments,
    errors_as_messages,
    model_argument,
)
from onnxjit.cli.output import progress_bar


@click.command()
@model_argument
@click.argument("source", type=ANY_PATH, metavar="INPUT.parquet")
@option(
    "--out", required=True, type=ANY_PATH, metavar="DIR", help="A new or empty folder for results."
)
@option(
    "--column",
    multiple=True,
    metavar="INPUT=A,B",
    help="An input's columns. Else the one of its name.",
)
@option("--output", multiple=True, metavar="NAME", help="An output to write. Else all.")
@option("--keep", multiple=True, metavar="NAME", help="A column to copy. Else all.")
@option("--batch-size", type=POSITIVE, default=1024, help="The rows in one run.")
@option("--threads", type=POSITIVE, default=1, help="The cores for each worker.")
@option("--workers", type=COUNT, default=0, help="The most that run at once. 0 means all that fit.")
@option("--address", metavar="HOST:PORT", help="A Ray cluster. Else this machine.")
def batch(
    model: Path,
    source: Path,
    out: Path,
    column: Sequence[str],
    output: Sequence[str],
    keep: Sequence[str],
    batch_size: int,
    threads: int,
    workers: int,
    address: str | None,
) -> None:
    """Run a model on every row of a Parquet file, with Ray."""
    with errors_as_messages():
        from onnxjit.ray import PortableModel, Predictor, connected
        from onnxjit.ray import batch as job

        given = assignments(column, "--column", "INPUT=A,B", r"(.+?)=(.+)")
        job.require_empty(out)
        file = job.open_rows(source)
        columns = {name: text.split(",") for name, text in given.items()}
        make = partial(Predictor, PortableModel(model), columns, [*output] or None, [*keep] or None)
        job.check(file, batch_size, make())
        options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
        if address is None:
            options["num_cpus"] = workers * threads or None
        rows = file.metadata.num_rows
        with job.claiming(out), connected(address, **options), progress_bar("Running") as show:
            results = job.predictions(job.batches(file, batch_size), make, threads, workers)
            job.write_parts(_counted(results, -(-rows // batch_size), show), out)
    click.echo(f"Wrote {rows} rows to {out}")


def _counted(items: Iterable[Any], total: int, show: Callable[[int, int], None]) -> Iterator[Any]:
    show(0, total)
    for done, item in enumerate(items, 1):
        yield item
        show(done, total)
