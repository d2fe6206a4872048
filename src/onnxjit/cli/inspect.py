"""`onnxjit inspect`."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from enum import StrEnum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click import option

from onnxjit.cli import common
from onnxjit.cli.output import print_table, printable

if TYPE_CHECKING:
    from onnxjit.core.sizes import Size
    from onnxjit.native.image import Image
    from onnxjit.ops import Model
    from onnxjit.providers.choice import Chosen


class View(StrEnum):
    model = auto()
    providers = auto()
    kernels = auto()
    graph = auto()
    llvm = auto()
    assembly = auto()


@click.command()
@common.model_argument
@option(
    "--show",
    type=click.Choice(View),
    multiple=True,
    help="What to show. The default is model and kernels.",
)
@option(
    "--kernel",
    "-k",
    "only",
    type=int,
    multiple=True,
    metavar="NUMBER",
    help="Only this kernel of the list.",
)
@common.inputs_option
@common.data_option
@common.compiler_options
@option(
    "--provider",
    "-e",
    "providers",
    multiple=True,
    metavar="NAME[,KEY=VALUE...]",
    help="In order of preference.",
)
def inspect(
    model: Path,
    show: Sequence[View],
    only: Sequence[int],
    inputs: Sequence[str],
    data: Path | None,
    level: int,
    config: Sequence[str],
    providers: Sequence[str],
) -> None:
    """Show a model's inputs, outputs and operators, and the kernels that it compiles to."""
    from onnxjit.core.supplied import Supplied
    from onnxjit.dsl import with_callees
    from onnxjit.graph import ValueNeeded
    from onnxjit.native import host, llvm
    from onnxjit.ops import load_model
    from onnxjit.providers.placement import Placement, with_operators
    from onnxjit.tools import inspection

    views = set(show or [View.model, View.kernels, *[View.providers] * bool(providers)])
    with common.errors_as_messages():
        common.session_options(0, level, config)
        chosen = _chosen(providers)
        loaded = load_model(model, with_operators(Supplied(), chosen))
        if View.model in views:
            _show_model(loaded)
        if not views - {View.model}:
            return
        feeds = common.gather_feeds(loaded, inputs, data) if inputs or data else None
        placement = Placement(loaded, model, chosen)
        placed = placement.model_for([x for x in loaded.body.inputs if x.name in (feeds or ())], ())
        try:
            function = inspection.trace(placed, feeds, optimized=level > 0)
        except ValueNeeded:
            raise ValueError("it cannot be compiled until it has inputs: give --input") from None
        if View.providers in views:
            print_table(["Provider", "Nodes"], placement.rows())
        if View.graph in views:
            click.echo("\n".join(map(printable, str(function).split("\n"))))
        if not views - {View.model, View.providers, View.graph}:
            return
        reduced = common.config_entries(config).get("onnxjit.precision") == "reduced"
        image, routines = inspection.compile_for_inspection(function, reduced=reduced)
        sites = list(image.launches.values())
        for number in set(only) - set(range(len(sites))):
            raise ValueError(f"there is no kernel {number}: the list has {len(sites)}, from 0")
        numbers = only or range(len(sites))
        if View.kernels in views:
            _show_kernels(image, numbers, inspection.declared_lengths(loaded, feeds, function))
        for routine in with_callees(routines[sites[n].kernel] for n in reversed(numbers)):
            if View.llvm in views:
                click.echo(routine.text)
            if View.assembly in views:
                click.echo(llvm.assembly(routine, host.host()))


def _chosen(texts: Sequence[str]) -> Sequence[Chosen]:
    from onnxjit.providers.choice import choose

    wanted = {}
    for name, *options in (text.split(",") for text in texts):
        if not all("=" in option for option in options):
            raise ValueError("--provider takes NAME[,KEY=VALUE...]")
        wanted[name] = dict(option.split("=", 1) for option in options)
    with warnings.catch_warnings(record=True, action="always") as caught:
        _, chosen = choose(wanted, 0)
    for warning in caught or ():
        click.echo(printable(f"warning: {warning.message}"), err=True)
    return chosen


def _show_model(model: Model) -> None:
    from onnxjit.tools.data import required_inputs
    from onnxjit.tools.inspection import operator_counts, shape_text

    opsets = ", ".join(f"{domain or 'ai.onnx'} {n}" for domain, n in model.opsets.items())
    click.echo(
        printable(f"Made by {model.metadata.producer_name or 'unknown'}, with {opsets}") + "\n"
    )
    for title, ports in ("Input", required_inputs(model.body)), ("Output", model.body.outputs):
        rows = [[port.name, port.type, shape_text(port.shape)] for port in ports]
        print_table([title, "Type", "Shape"], rows)
    counts = [[name, str(count)] for name, count in operator_counts(model).most_common()]
    print_table(["Operator", "Count"], counts, right=["Count"])


def _show_kernels(image: Image, numbers: Sequence[int], lengths: Mapping[Any, Size]) -> None:
    from onnxjit.tools.inspection import nodes_of, sized

    sites = list(image.launches.values())
    rows = [
        [
            str(n),
            sites[n].kind,
            sized(sites[n].shapes[-1], lengths),
            ", ".join(map(" ".join, nodes_of(sites[n]))),
        ]
        for n in numbers
    ]
    print_table(["#", "Kernel", "Result", "Nodes fused into it"], rows, right=["#"])
    for call in image.host_calls:
        click.echo(printable(f"In Python: {call.origin}"))
    code, weights = (
        sum(map(len, image.objects.values())),
        sum(x.nbytes for x in image.constants.values()),
    )
    click.echo(
        f"Kernels: {len(sites)}, of which {len(image.kernels)} differ. "
        f"Object code: {code / 1e3:,.0f} kB. Weights as packed: {weights / 1e6:,.1f} MB."
    )
