"""A session's profile, in the form that onnxruntime writes and Chrome's trace viewer reads."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from onnxjit.core.dtypes import Array
from onnxjit.core.sizes import Size, substitute
from onnxjit.native.binding import Controls
from onnxjit.native.image import Image, LaunchSite
from onnxjit.native.program import Mismatch, Program
from onnxjit.providers.choice import CPU

_MOST_EVENTS = 1_000_000


class ChromeTrace:
    def __init__(self, prefix: str) -> None:
        self.start_time, self._origin = time.time_ns(), time.perf_counter_ns()
        stamp = datetime.now().strftime("%Y-%m-%d_%H-%M-%S_%f")
        self._path = f"{prefix}_{stamp}.json"
        self._events: list[dict[str, Any]] = []

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter_ns()
        yield
        self._add("Session", name, start, time.perf_counter_ns() - start, {})

    def run(
        self, program: Program, feeds: Mapping[str, Any], *given: Array
    ) -> list[Any] | Mismatch:
        """`Program.run`, with an event for each kernel."""
        image = program.image
        table = np.zeros((len(image.launches), 3), np.int64)
        controls = given[0].copy() if given else np.zeros(Controls.words, np.int64)
        controls[Controls.profile] = table.ctypes.data
        start = time.perf_counter_ns()
        results = program.run(feeds, controls)
        if isinstance(results, Mismatch):
            return results
        self._add("Session", "model_run", start, time.perf_counter_ns() - start, {})
        rows = [(site, row) for site, row in zip(image.launches.values(), table.tolist()) if row[2]]
        shift = start - min((row[0] for _, row in rows), default=0)  # the clocks may differ
        lengths = _input_lengths(image, feeds)
        for site, (began, duration, count) in rows:
            name, arguments = _describe(site, lengths)
            self._add("Node", name, began + shift, duration, arguments | {"calls": count})
        return results

    def write(self) -> str:
        Path(self._path).write_text("[\n" + ",\n".join(map(json.dumps, self._events)) + "\n]\n")
        return self._path

    def _add(
        self, category: str, name: str, start: int, duration: int, arguments: dict[str, Any]
    ) -> None:
        if len(self._events) < _MOST_EVENTS:
            self._events.append({
                "cat": category, "name": name, "ph": "X", "args": arguments,
                "pid": os.getpid(), "tid": threading.get_native_id(),
                "ts": (start - self._origin) // 1000, "dur": round(duration / 1000),
            })  # fmt: skip


def _input_lengths(image: Image, feeds: Mapping[str, Any]) -> dict[str, int]:
    registers = {
        register: length
        for slot, feed in zip(image.inputs, feeds.values())
        for register, length in zip(slot.lengths, getattr(feed, "shape", ()))
    }
    return {name: registers[r] for name, r in image.symbols.items() if r in registers}


def _describe(site: LaunchSite, lengths: Mapping[str, int]) -> tuple[str, dict[str, Any]]:
    def known(size: Size) -> int | None:
        return value if isinstance(value := substitute(size, lengths), int) else None

    label = next(filter(None, site.origins), site.kind)
    *inputs, output = ([*map(known, shape)] for shape in site.shapes)
    name = label.partition("'")[2][:-1] or label
    return f"{name}_kernel_time", {
        "op_name": label.partition(" ")[0],
        "provider": CPU,
        "kernel": site.kind,
        "nodes": site.origins,
        "input_type_shape": [{"tensor": shape} for shape in inputs],
        "output_type_shape": [{"tensor": output}],
    }
