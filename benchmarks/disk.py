"""Counts the disk reads of a start with nothing in the page cache. Linux only.

    python -m benchmarks.disk MODEL

A cloud disk that allows 500 reads a second needs at least the time that is printed.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path

# Touching every weight stands in for the first run, which needs inputs.
TOUCH = "[a.reshape(-1).view('u1')[::4096].sum() for v in session._engine.programs for a in v.image.constants.values()]"


def forget(*folders: Path) -> None:
    os.sync()
    for path in (path for folder in folders for path in folder.iterdir() if path.is_file()):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def reads(path: Path) -> tuple[int, int]:
    """Requests and sectors so far, on the path's disk."""
    device = path.stat().st_dev
    fields = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat").read_text().split()
    return int(fields[0]), int(fields[2])


def main(model: Path) -> None:
    with tempfile.TemporaryDirectory(dir=model.parent) as cache:
        for label, runtime, settings in [
            ("onnxruntime", "onnxruntime", {}),
            ("onnxjit, no cache", "onnxjit", {"ONNXJIT_CACHE_MB": "0"}),
            ("onnxjit, empty cache", "onnxjit", {}),
            ("onnxjit, filled cache", "onnxjit", {}),
        ]:
            code = f"import sys, {runtime}\nsession = {runtime}.InferenceSession(sys.argv[1])\n"
            environment = (
                os.environ | {"ORT_DISABLE_TELEMETRY": "1", "ONNXJIT_CACHE_DIR": cache} | settings
            )
            forget(model.parent, Path(cache))
            before = reads(model)
            subprocess.run(
                [sys.executable, "-c", code + TOUCH * (runtime == "onnxjit"), model],
                env=environment,
                check=True,
            )
            requests, sectors = (after - start for after, start in zip(reads(model), before))
            print(
                f"{label:22} {requests:6} reads of {sectors / 2 / max(requests, 1):5.0f} KiB: {requests / 500:.2f} s"
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
