"""`onnxjit export`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click
from click import option

from onnxjit.cli import common
from onnxjit.cli.output import printable


@click.command()
@common.model_argument
@option("--target", required=True, metavar="TRIPLE", help="Such as aarch64-linux-gnu.")
@option(
    "--out",
    required=True,
    type=click.Path(path_type=Path, file_okay=False),
    help="Made if need be.",
)
@common.cpu_option
@option("--name", help="The prefix of files and functions. Else the model's.")
@common.inputs_option
@common.data_option
@common.shapes_option
@option("--fix", "lengths", multiple=True, metavar="NAME=N", help="Fix a named length.")
@option("--link/--no-link", default=True, help="Make a shared library too.")
def export(
    model: Path,
    target: str,
    out: Path,
    cpu: str | None,
    name: str | None,
    inputs: Sequence[str],
    data: Path | None,
    shapes: Sequence[str],
    lengths: Sequence[str],
    link: bool,
) -> None:
    """Compile a model into a library with a C API. Any inputs given are an example for it to fit."""
    from onnxjit.export import export_model
    from onnxjit.ops import load_model

    with common.errors_as_messages():
        example = None
        if inputs or data or shapes:
            example = common.gather_feeds(load_model(model), inputs, data, shapes, lengths)
        fixed = common.named_lengths(lengths, "--fix")
        done = export_model(
            model, target, out, cpu=cpu, name=name, example=example, lengths=fixed, link=link
        )
    files = done.header, done.object_file, done.weights, done.shared_library, *done.others
    for file in filter(None, files):
        click.echo(printable(f"{file}: {file.stat().st_size:,} bytes"))
    if link and done.shared_library is None:
        click.echo("For a shared library too: pip install 'onnxjit[export]'", err=True)
