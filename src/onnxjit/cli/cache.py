"""`onnxjit cache`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click
from click import option

from onnxjit.api.options import SessionOptions
from onnxjit.cache.store import Store
from onnxjit.cli.common import ANY_PATH, compiling, errors_as_messages, inputs_option, read_inputs


@click.group(invoke_without_command=True)
@click.pass_context
def cache(context: click.Context) -> None:
    """Show, fill or clear the cache of compiled models."""
    if context.invoked_subcommand is None:
        _show()


@cache.command()
def show() -> None:
    """Say where the cache is and what it holds."""
    _show()


def _show() -> None:
    with errors_as_messages():
        store = Store.configured()
    entries = list(store.entries())
    counts = Counter(path.suffix for path, _ in entries)
    megabytes = sum(status.st_size for _, status in entries) / 2**20
    click.echo(store.folder)
    click.echo(
        f"{counts['.model']} models and {counts['.kernel']} kernels, {megabytes:.1f} of {store.limit >> 20} MB"
    )


@cache.command()
def clear() -> None:
    """Empty the cache. Running processes are not disturbed."""
    with errors_as_messages():
        for path, _ in Store.configured().entries():
            path.unlink(missing_ok=True)
    _show()


@cache.command()
@click.argument("models", nargs=-1, required=True, type=ANY_PATH, metavar="MODEL...")
@inputs_option
@option("--precision", default="full", help="full or reduced.")
@option(
    "--for-all-users/--no-for-all-users", help="Let other users read the cache, as an image needs."
)
def fill(
    models: Sequence[Path], inputs: Sequence[str], precision: str, for_all_users: bool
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
            click.echo(
                f"{model}: {'stored' if session._engine.is_stored else 'only its kernels are stored'}"
            )
        if for_all_users:
            store.folder.chmod(0o755)
            for path, _ in store.entries():
                path.chmod(0o644)
    _show()
