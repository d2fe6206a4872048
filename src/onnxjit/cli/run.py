"""`onnxjit run`."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from click import option

from onnxjit.api.options import SessionOptions
from onnxjit.cli import common
from onnxjit.cli.output import printable
from onnxjit.core.files import replacing


@click.command()
@common.model_argument
@common.inputs_option
@option("--out", type=common.FILE, metavar="FILE.npz", help="Save the outputs here.")
@common.threads_option
def run(model: Path, inputs: Sequence[str], out: Path | None, threads: int) -> None:
    """Run a model once, and show its outputs or save them."""
    with common.errors_as_messages():
        feeds = common.read_inputs(inputs)
        common.require_folder_for(out)
        with common.compiling(model, SessionOptions(intra_op_num_threads=threads)) as session:
            results = dict(zip((x.name for x in session.get_outputs()), session.run(None, feeds)))
        if out is not None:
            _save(out, results)
    for name, value in results.items():
        kind = (
            f"{value.dtype}{list(value.shape)}"
            if isinstance(value, np.ndarray)
            else type(value).__name__
        )
        click.echo(printable(f"{name}: {kind}"))
        if out is None:
            with np.printoptions(threshold=60, precision=5, suppress=True):
                click.echo(value)


def _save(path: Path, results: Mapping[str, Any]) -> None:
    """`np.savez` would pickle text, and trip over an output that is named "file"."""
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, value in results.items():
            if not isinstance(value, np.ndarray):
                raise ValueError(f"output {name!r} is not a tensor, so a .npz file cannot hold it")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array(
                    entry, value.astype(str) if value.dtype == object else value
                )
