"""A model that travels to workers, which need not see the disk that it came from."""

from __future__ import annotations

import copy
import os
import sys
from pathlib import Path

from onnxjit.api.options import SessionOptions
from onnxjit.api.session import InferenceSession
from onnxjit.core.files import data_path


class PortableModel:
    """The contents of a model's file and of its external data files. It holds no machine code."""

    def __init__(self, path: str | os.PathLike[str], options: SessionOptions | None = None) -> None:
        from onnxjit.ops import load_model

        path = Path(path)
        self._files = {x: data_path(x, path).read_bytes() for x in load_model(path).data_files}
        self._model = path.read_bytes()
        self._options = copy.copy(options or SessionOptions())

    @property
    def size(self) -> int:
        """In bytes."""
        return len(self._model) + sum(map(len, self._files.values()))

    def session(self) -> InferenceSession:
        """Compiled for this processor, and on a Ray worker kept to that worker's cores."""
        options, contents = copy.copy(self._options), list(self._files.values())
        options.intra_op_num_threads = options.intra_op_num_threads or _assigned_cores()
        options.add_external_initializers_from_files_in_memory(
            list(self._files), contents, list(map(len, contents))
        )
        return InferenceSession(self._model, options)


def _assigned_cores() -> int:
    """Zero, which means all, outside a worker."""
    ray = sys.modules.get("ray")
    if ray is None or not ray.is_initialized():
        return 0
    context = ray.get_runtime_context()
    if context.worker.mode != ray.WORKER_MODE:
        return 0
    return max(1, int(context.get_assigned_resources().get("CPU", 1)))
