"""Adds a model's outputs to batches of rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from onnxjit.core.dtypes import Array
from onnxjit.core.ports import Port
from onnxjit.ray.columns import Batch, as_column, feed_for, names_of, require_columns
from onnxjit.ray.portable import PortableModel


class Predictor:
    """A class for Ray Data's `map_batches`, in the "numpy" or the "pyarrow" format.

    An input is fed by the column of its name, or by those that `columns` gives it. A result has the
    columns in `keep` and then the model's `outputs`, by default all of each.
    """

    def __init__(
        self,
        model: PortableModel,
        columns: Mapping[str, str | Sequence[str]] | None = None,
        outputs: Sequence[str] | None = None,
        keep: Sequence[str] | None = None,
    ) -> None:
        if not isinstance(model, PortableModel):
            raise TypeError("give the model as PortableModel(path), which workers can receive")
        self.session, self._keep = model.session(), keep
        interface = self.session._engine.interface
        self._inputs = interface.inputs
        if not self._inputs:
            raise ValueError("the model has no inputs")
        self._sources = {port.name: [port.name] for port in self._inputs}
        for name, given in (columns or {}).items():
            _named(name, self._inputs, "input")
            self._sources[name] = [given] if isinstance(given, str) else list(given)
        names = dict.fromkeys(outputs or interface.output_names)
        self._outputs = [_named(name, interface.outputs, "output") for name in names]
        firsts = (port.shape[0] for port in self._inputs if port.shape)
        self._fixed_rows = next((n for n in firsts if isinstance(n, int)), None)

    @property
    def sources(self) -> list[str]:
        """The columns that feed the model."""
        return list(dict.fromkeys(name for names in self._sources.values() for name in names))

    def feeds(self, batch: Batch) -> dict[str, Array]:
        return {x.name: feed_for(x, batch, self._sources[x.name]) for x in self._inputs}

    def __call__(self, batch: Batch) -> Batch:
        kept = names_of(batch) if self._keep is None else list(dict.fromkeys(self._keep))
        require_columns(batch, kept, " to keep")
        for port in self._outputs:
            if port.name in kept:
                raise ValueError(
                    f"output {port.name!r} would replace a column: name the columns to keep"
                )
        if not any(len(batch[name]) for name in names_of(batch)):
            return {}
        results = zip(self._outputs, self._run(self.feeds(batch)))
        columns = {name: batch[name] for name in kept}
        if isinstance(batch, pa.Table):
            return pa.table(columns | {port.name: as_column(x, port) for port, x in results})
        return columns | {port.name: np.asarray(x) for port, x in results}

    def _run(self, feeds: Mapping[str, Array]) -> list[Any]:
        """A model that fixes the number of rows gets them in groups, the last one filled up."""
        rows = len(next(iter(feeds.values())))
        if self._fixed_rows is None:
            return self._run_once(feeds, rows)
        groups = []
        for start in range(0, rows, self._fixed_rows):
            taken = np.arange(start, start + self._fixed_rows).clip(max=rows - 1)
            groups.append(self._run_once({name: x[taken] for name, x in feeds.items()}, len(taken)))
        return [
            [row for part in parts for row in part][:rows]
            if isinstance(parts[0], list)
            else np.concatenate(parts)[:rows]
            for parts in zip(*groups)
        ]

    def _run_once(self, feeds: Mapping[str, Array], rows: int) -> list[Any]:
        results = self.session.run([port.name for port in self._outputs], feeds)
        for port, result in zip(self._outputs, results):
            found = (len(result),) if port.type.startswith("seq(map") else ()
            if (result.shape[:1] if isinstance(result, np.ndarray) else found) != (rows,):
                raise ValueError(
                    f"output {port.name!r} does not have a row for each of {rows} rows: "
                    "name the outputs that do"
                )
        return results


def _named(name: str, ports: Sequence[Port], role: str) -> Port:
    for port in ports:
        if port.name == name:
            return port
    raise ValueError(f"the model has no {role} {name!r}, but {[port.name for port in ports]}")
