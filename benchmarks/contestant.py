"""The runtimes that need more than a module's name, for the processes that time them."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path


def openvino(model: Path | bytes, threads: int) -> Callable:
    sys.modules["openvino_telemetry"] = None  # which leaves it a stub that reports nothing
    import openvino

    full_precision = dict.fromkeys(["INFERENCE_PRECISION_HINT", "KV_CACHE_PRECISION"], "f32")
    core = openvino.Core()
    compiled = core.compile_model(
        core.read_model(model) if isinstance(model, bytes) else model,
        "CPU",
        full_precision | {"INFERENCE_NUM_THREADS": threads},
    )
    request = compiled.create_infer_request()
    return lambda feeds: request.infer(feeds, share_inputs=True).to_tuple()


def reduced(model: Path, threads: int) -> Callable:
    import onnxjit

    options = onnxjit.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("onnxjit.precision", "reduced")
    return partial(onnxjit.InferenceSession(model, options).run, None)
