"""`onnxjit test`."""

from __future__ import annotations

from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from onnxjit.cli import common
from onnxjit.cli.export import CpuOption
from onnxjit.cli.output import printable


def test(
    root: Annotated[Path, typer.Argument(metavar="DIR", help="A case, or any folder above some.")],
    names: Annotated[
        list[str] | None,
        typer.Option(
            "--name", "-n", metavar="PATTERN", help="Only cases whose folder is named so."
        ),
    ] = None,
    rtol: Annotated[
        float | None,
        typer.Option("--rtol", "-t", min=0, help="Relative tolerance. Else data.json's, or 1e-3."),
    ] = None,
    atol: Annotated[
        float | None,
        typer.Option("--atol", "-a", min=0, help="Absolute tolerance. Else data.json's, or 1e-3."),
    ] = None,
    jobs: Annotated[int, typer.Option("--jobs", "-j", min=1, help="Cases to run at once.")] = 1,
    concurrency: common.ConcurrencyOption = 1,
    repeats: Annotated[
        int, typer.Option("--repeats", "-r", min=1, help="Runs by each caller.")
    ] = 1,
    threads: common.ThreadsOption = 0,
    level: common.LevelOption = 99,
    config: common.ConfigOption = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="TRIPLE", help="Export for this target, and run that, emulated."),
    ] = None,
    cpu: CpuOption = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="List what passes too.")] = False,
) -> None:
    """Check models against the results in their test_data_set_* folders."""
    from onnxjit.tools.cases import Checker, find_cases, in_session

    with common.errors_as_messages():
        if not (cases := find_cases(root)):
            raise ValueError(f"no folder in {root} holds a model and a test_data_set_*")
        if names:
            cases = [
                x for x in cases if any(fnmatchcase(x.absolute().name, name) for name in names)
            ]
            if not cases:
                raise ValueError(f"no case in {root} is named {' or '.join(names)}")
        load = partial(in_session, common.session_options(threads, level, config))
        if target is not None:
            from onnxjit.export.emulation import loader_for

            load = loader_for(target, cpu, threads, optimized=level > 0)
        elif cpu is not None:
            raise ValueError("--cpu needs --target")
        checker, failed = Checker(load, rtol, atol, repeats, concurrency), 0
        for case, problems in zip(cases, checker.check_all(cases, jobs)):
            failed += bool(problems)
            if problems or verbose:
                typer.echo(printable(f"{'FAILED' if problems else 'passed'} {case}"))
            for problem in problems:
                typer.echo(f"  {printable(problem)}")
    typer.echo(f"{len(cases) - failed} passed, {failed} failed")
    raise typer.Exit(int(failed > 0))
