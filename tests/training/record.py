"""One script for both libraries. Run with onnxruntime-training-cpu 1.19.2, it writes `recorded.json`:

python -m tests.training.record
"""

import json
import tempfile
from pathlib import Path

import numpy as np

from tests.training.networks import batch, convolutional

RECORDED = Path(__file__).with_name("recorded.json")
CASES = [
    "AdamW",
    "SGD",
    "MSELoss",
    "L1Loss",
    "BCEWithLogitsLoss",
    "clipped",
    "accumulated",
    "scheduled",
]


def history(case, folder, artifacts, api, onnxblock):
    """The first ten losses."""
    model, trainable, frozen = convolutional()
    optimizer = (
        artifacts.OptimType.SGD if case in ("SGD", "accumulated") else artifacts.OptimType.AdamW
    )
    if case == "clipped":
        clip = onnxblock.optim.ClipGradNorm(0.01)
        optimizer = onnxblock.optim.AdamW(
            betas=(0.8, 0.9), eps=1e-3, weight_decay=0.5, clip_grad=clip
        )
    loss = artifacts.LossType[case if case.endswith("Loss") else "CrossEntropyLoss"]
    artifacts.generate_artifacts(model, trainable, frozen, loss, optimizer, folder)
    state = api.CheckpointState.load_checkpoint(folder / "checkpoint")
    module = api.Module(folder / "training_model.onnx", state)
    stepper = api.Optimizer(folder / "optimizer_model.onnx", module)
    if case != "AdamW":
        stepper.set_learning_rate(0.02)
    # onnxruntime's scheduler takes its warm-up for its total, and its total for its warm-up.
    counts = (9, 3) if api.__name__.startswith("onnxruntime") else (3, 9)
    schedule = api.LinearLRScheduler(stepper, *counts, 0.05) if case == "scheduled" else None
    losses = []
    for number in range(10):
        images, labels = batch(number)
        targets = np.eye(4, dtype=np.float32)[labels] if case.endswith("Loss") else labels
        losses.append(float(module(images, targets)))
        if case != "accumulated" or number % 3 == 2:
            stepper.step()
            module.lazy_reset_grad()
            if schedule:
                schedule.step()
    return losses


if __name__ == "__main__":
    from onnxruntime.training import api, artifacts, onnxblock

    with tempfile.TemporaryDirectory() as folder:
        found = {case: history(case, Path(folder), artifacts, api, onnxblock) for case in CASES}
    lines = (f' "{case}": {json.dumps(np.round(x, 6).tolist())}' for case, x in found.items())
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
