"""`onnxjit export`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from onnxjit.cli import common
from onnxjit.cli.output import printable

CpuOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The oldest processor to run on, or native.")
]


def export(
    model: common.ModelArgument,
    target: Annotated[str, typer.Option(metavar="TRIPLE", help="Such as aarch64-linux-gnu.")],
    out: Annotated[Path, typer.Option(metavar="DIR", file_okay=False, help="Made if need be.")],
    cpu: CpuOption = None,
    name: Annotated[
        str | None, typer.Option(help="The prefix of files and functions. Else the model's.")
    ] = None,
    inputs: common.InputsOption = None,
    data: common.DataOption = None,
    shapes: common.ShapesOption = None,
    lengths: Annotated[
        list[str] | None, typer.Option("--fix", metavar="NAME=N", help="Fix a named length.")
    ] = None,
    link: Annotated[bool, typer.Option(help="Make a shared library too.")] = True,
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
        typer.echo(printable(f"{file}: {file.stat().st_size:,} bytes"))
    if link and done.shared_library is None:
        typer.echo("For a shared library too: pip install 'onnxjit[export]'", err=True)
