"""Test cases as ONNX lays them out: a folder with a model and `test_data_set_*` folders."""

from __future__ import annotations

import json
import math
import multiprocessing
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from onnxjit.api.options import SessionOptions
from onnxjit.api.session import InferenceSession
from onnxjit.core.errors import detail
from onnxjit.ops import load_model
from onnxjit.tools import data
from onnxjit.tools.comparison import mismatch

TOLERANCE = 1e-3
_DATA_SETS = "test_data_set_*/"

Run: TypeAlias = Callable[[Mapping[str, Any]], Sequence[Any]]
"""From feeds to all the outputs, in the model's order."""


def in_session(options: SessionOptions, model: Path) -> Run:
    return partial(InferenceSession(model, options).run, None)


@dataclass(frozen=True)
class Checker:
    load: Callable[[Path], Run]
    """How a model is run. It must pickle."""
    rtol: float | None = None
    """Where this or `atol` is None, a case's data.json may set it."""
    atol: float | None = None
    repeats: int = 1
    concurrency: int = 1

    def problems(self, case: Path) -> list[str]:
        """None, if it passes. Whatever goes wrong is this case's problem, and stops no other."""
        try:
            model, tolerances = _model_in(case), self._tolerances(case / "data.json")
            body, run = load_model(model).body, self.load(model)
        except Exception as failure:
            return [_explained(failure)]

        def check(folder: Path) -> Iterator[str]:
            feeds = data.read_values(folder, "input", data.required_inputs(body), body.inputs)
            if not (expected := data.read_values(folder, "output", body.outputs)):
                yield "there is no output_N.pb to compare with"
            with ThreadPoolExecutor(self.concurrency) as threads:
                for results in threads.map(run, [feeds] * self.concurrency * self.repeats):
                    named = dict(zip((port.name for port in body.outputs), results, strict=True))
                    for name, want in expected.items():
                        if problem := mismatch(named[name], want, *tolerances):
                            yield f"output {name!r} {problem}"

        problems = []
        for folder in data.in_natural_order(list(case.glob(_DATA_SETS))):
            try:
                found = list(dict.fromkeys(check(folder)))
            except Exception as failure:
                found = [_explained(failure)]
            problems += [f"{folder.name}: {problem}" for problem in found]
        return problems

    def check_all(self, cases: Sequence[Path], jobs: int) -> Iterator[list[str]]:
        """Each case's problems, in order. Jobs are processes, since one compiles one model at a time."""
        if jobs == 1:
            yield from map(self.problems, cases)
            return
        with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as processes:
            try:
                yield from processes.map(self.problems, cases)
            except BrokenProcessPool:
                raise OSError("a process died: --jobs 1 --verbose shows how far it gets") from None

    def _tolerances(self, file: Path) -> tuple[float, float]:
        try:
            own = json.loads(file.read_bytes()) if file.exists() else {}
            rtol, atol = (float(own.get(name, TOLERANCE)) for name in ("rtol", "atol"))
            if not (0 <= rtol < math.inf and 0 <= atol < math.inf):
                raise ValueError(f"they are {rtol} and {atol}, but must be finite and not negative")
        except (ValueError, TypeError, AttributeError) as failure:
            raise ValueError(f"cannot read rtol and atol from {file.name}: {failure}") from None
        return rtol if self.rtol is None else self.rtol, atol if self.atol is None else self.atol


def find_cases(root: Path) -> list[Path]:
    """A folder with data sets counts even if its model is missing, which is then its problem."""
    if not root.is_dir():
        raise ValueError(f"{root} is not a folder")
    cases, seen = [], set()
    for name, children, _ in os.walk(root, onerror=_raise, followlinks=True):
        if (real := os.path.realpath(name)) in seen:
            children.clear()
        elif any(Path(name).glob(_DATA_SETS)):
            cases.append(Path(name))
        seen.add(real)
        children.sort()
    return data.in_natural_order(cases)


def _raise(failure: OSError) -> None:
    raise failure


def _model_in(case: Path) -> Path:
    models = list(case.glob("model.onnx")) or list(case.glob("[!.]*.onnx"))
    if len(models) != 1:
        raise ValueError(f"it needs a model.onnx or one other .onnx file, but has {len(models)}")
    return models[0]


def _explained(failure: Exception) -> str:
    return f"{type(failure).__name__}: {detail(failure)}"
