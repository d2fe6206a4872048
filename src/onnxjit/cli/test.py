"""`onnxjit test`."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import click
from click import option

from onnxjit.cli import common
from onnxjit.cli.output import printable


@click.command()
@click.argument("root", type=common.ANY_PATH, metavar="DIR")
@option(
    "--name",
    "-n",
    "names",
    multiple=True,
    metavar="PATTERN",
    help="Only cases whose folder is named so.",
)
@option(
    "--rtol", "-t", type=click.FloatRange(0), help="Relative tolerance. Else data.json's, or 1e-3."
)
@option(
    "--atol", "-a", type=click.FloatRange(0), help="Absolute tolerance. Else data.json's, or 1e-3."
)
@option("--jobs", "-j", type=common.POSITIVE, default=1, help="Cases to run at once.")
@common.concurrency_option
@option("--repeats", "-r", type=common.POSITIVE, default=1, help="Runs by each caller.")
@common.threads_option
@common.compiler_options
@option("--target", metavar="TRIPLE", help="Export for this target, and run that, emulated.")
@common.cpu_option
@option("--verbose", "-v", is_flag=True, help="List what passes too.")
def test(
    root: Path,
    names: Sequence[str],
    rtol: float | None,
    atol: float | None,
    jobs: int,
    concurrency: int,
    repeats: int,
    threads: int,
    level: int,
    config: Sequence[str],
    target: str | None,
    cpu: str | None,
    verbose: bool,
) -> None:
    """Check models against the results in the test_data_set_* folders under DIR."""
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
                click.echo(printable(f"{'FAILED' if problems else 'passed'} {case}"))
            for problem in problems:
                click.echo(f"  {printable(problem)}")
    click.echo(f"{len(cases) - failed} passed, {failed} failed")
    raise SystemExit(int(failed > 0))
