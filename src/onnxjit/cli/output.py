"""Printing. What a model names is shown as text: it can neither style nor steer a terminal."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial

import click

_WIDEST_COLUMN = 48


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def duration(ms: float) -> str:
    units = (1e3, "s"), (1, "ms"), (1e-3, "us")
    size, unit = next((pair for pair in units if ms >= pair[0]), (1e-6, "ns"))
    return f"{ms / size:.{2 if ms < 10 * size else 1 if ms < 100 * size else 0}f} {unit}"


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Gives `show(done, total)`. The bar appears at its first call, and only on a terminal."""

    @cache
    def started() -> Callable[..., None]:
        from rich.console import Console  # it takes longer to import than a cached model to load
        from rich.progress import Progress

        bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
        return partial(bar.update, bar.add_task(title))

    def show(done: int, total: int) -> None:
        if sys.stderr.isatty():
            started()(completed=done, total=total)

    with ExitStack() as stack:
        yield show


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], right: Collection[str] = ()
) -> None:
    """A row is one line however long it is, so that it can be searched for."""
    from rich.cells import cell_len

    lines = [list(map(printable, row)) for row in (headings, *rows)]
    widths = [min(max(map(cell_len, column)), _WIDEST_COLUMN) for column in zip(*lines)]
    for line in lines:
        spaces = (" " * (width - cell_len(cell)) for cell, width in zip(line, widths))
        cells = (s + cell if h in right else cell + s for h, cell, s in zip(headings, line, spaces))
        click.secho("  ".join(cells).rstrip(), bold=line is lines[0])
    click.echo()
