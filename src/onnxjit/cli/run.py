"""`onnxjit run`."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from onnxjit.api.options import SessionOptions
from onnxjit.cli.common import (
    InputsOption,
    ModelArgument,
    ThreadsOption,
    compiling,
    errors_as_messages,
    read_inputs,
    require_folder_for,
)
from onnxjit.cli.output import printable
from onnxjit.core.files import replacing


def run(
    model: ModelArgument,
    inputs: InputsOption = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", dir_okay=False, help="Save the outputs here.")
    ] = None,
    threads: ThreadsOption = 0,
) -> None:
    """Run a model once, and show its outputs or save them."""
    with errors_as_messages():
        feeds = read_inputs(inputs)
        require_folder_for(out)
        with compiling(model, SessionOptions(intra_op_num_threads=threads)) as session:
            results = dict(zip((x.name for x in session.get_outputs()), session.run(None, feeds)))
        if out is not None:
            _save(out, results)
    for name, value in results.items():
        kind = (
            f"{value.dtype}{list(value.shape)}"
            if isinstance(value, np.ndarray)
            else type(value).__name__
        )
        typer.echo(printable(f"{name}: {kind}"))
        if out is None:
            with np.printoptions(threshold=60, precision=5, suppress=True):
                typer.echo(value)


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
