"""OpenVINO, for the process that times it. It has an interface of its own."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path


def openvino(model: Path, threads: int) -> Callable:
    sys.modules["openvino_telemetry"] = None  # which leaves it a stub that reports nothing
    import openvino

    full_precision = dict.fromkeys(["INFERENCE_PRECISION_HINT", "KV_CACHE_PRECISION"], "f32")
    compiled = openvino.Core().compile_model(
        model, "CPU", full_precision | {"INFERENCE_NUM_THREADS": threads}
    )
    request = compiled.create_infer_request()
    return lambda feeds: request.infer(feeds, share_inputs=True).to_tuple()
