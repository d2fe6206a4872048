"""`onnxjit cache`."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from onnxjit.api.options import SessionOptions
from onnxjit.cache.store import Store
from onnxjit.cli.common import InputsOption, compiling, errors_as_messages, read_inputs

app = typer.Typer()


@app.callback(invoke_without_command=True)
def cache(context: typer.Context) -> None:
    """Show, fill or clear the cache of compiled models."""
    if context.invoked_subcommand is None:
        show()


@app.command()
def show() -> None:
    """Say where the cache is and what it holds."""
    with errors_as_messages():
        store = Store.configured()
    entries = list(store.entries())
    counts = Counter(path.suffix for path, _ in entries)
    megabytes = sum(status.st_size for _, status in entries) / 2**20
    typer.echo(store.folder)
    typer.echo(
        f"{counts['.model']} models and {counts['.kernel']} kernels, {megabytes:.1f} of {store.limit >> 20} MB"
    )


@app.command()
def clear() -> None:
    """Empty the cache. Running processes are not disturbed."""
    with errors_as_messages():
        for path, _ in Store.configured().entries():
            path.unlink(missing_ok=True)
    show()


@app.command()
def fill(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL...")],
    inputs: InputsOption = None,
    precision: Annotated[str, typer.Option(help="full or reduced.")] = "full",
    for_all_users: Annotated[
        bool, typer.Option(help="Let other users read the cache, as an image needs.")
    ] = False,
) -> None:
    """Compile models ahead of time, for this processor. With inputs, each is also run once."""
    with errors_as_messages():
        if (store := Store.open()) is None:
            raise ValueError(
                f"the cache {Store.configured().folder} is turned off, or cannot be used"
            )
        feeds, options = read_inputs(inputs), SessionOptions()
        options.add_session_config_entry("onnxjit.precision", precision)
        for model in models:
            with compiling(model, options) as session:
                if feeds:
                    session.run(None, feeds)
            if not session._engine.programs:
                raise ValueError(f"{model} cannot be compiled until it has inputs: give --input")
            typer.echo(
                f"{model}: {'stored' if session._engine.is_stored else 'only its kernels are stored'}"
            )
        if for_all_users:
            store.folder.chmod(0o755)
            for path, _ in store.entries():
                path.chmod(0o644)
    show()
