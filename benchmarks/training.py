"""Times a step of training (forward, backward and AdamW) against PyTorch and onnxruntime-training.

    python -m benchmarks.training export FOLDER
    python -m benchmarks.training time FOLDER {onnxjit,torch,onnxruntime} [WORKLOAD ...]

`export` and `torch` need torch and transformers. onnxruntime-training-cpu needs an environment of
its own. Each workload runs in a fresh process, whose peak memory is read once it has been timed.
The weights are random, and dropout is off.
"""

from __future__ import annotations

import importlib
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

WORKLOADS = {
    "mlp": (64, 784),
    "convnet": (64, 1, 28, 28),
    "minilm": (8, 128),
    "resnet18": (16, 3, 224, 224),
}
_CLASSES, _RATE, _SECONDS = 10, 1e-4, 1.5


def batch(workload: str) -> tuple[np.ndarray, np.ndarray]:
    random, shape = np.random.RandomState(0), WORKLOADS[workload]
    x = (
        random.randint(1, 30000, shape)
        if workload == "minilm"
        else np.float32(random.normal(size=shape))
    )
    return x, random.randint(0, _CLASSES, shape[0])


def network(workload: str) -> Any:
    import torch
    from torch import nn

    torch.manual_seed(0)
    if workload == "mlp":
        return nn.Sequential(
            nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, _CLASSES)
        )
    if workload == "convnet":
        stages = [
            (nn.Conv2d(i, o, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))
            for i, o in ((1, 16), (16, 32))
        ]
        return nn.Sequential(*stages[0], *stages[1], nn.Flatten(), nn.Linear(32 * 7 * 7, _CLASSES))
    import transformers

    class Logits(nn.Module):
        def __init__(self, inner: Any) -> None:
            super().__init__()
            self.inner = inner

        def forward(self, x: Any) -> Any:
            return self.inner(x).logits

    if workload == "minilm":
        config = transformers.BertConfig(
            hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536,
            hidden_dropout_prob=0, attention_probs_dropout_prob=0, num_labels=_CLASSES,
        )  # fmt: skip
        return Logits(transformers.BertForSequenceClassification(config))
    config = transformers.ResNetConfig(
        depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], layer_type="basic", num_labels=_CLASSES
    )
    return Logits(transformers.ResNetForImageClassification(config))


def export(folder: Path, workload: str) -> None:
    import torch

    model = network(workload)
    torch.onnx.export(
        model, (torch.from_numpy(batch(workload)[0]),), folder / f"{workload}.onnx",
        input_names=["x"], output_names=["scores"], dynamic_axes={"x": {0: "n"}, "scores": {0: "n"}},
        training=torch.onnx.TrainingMode.TRAINING, do_constant_folding=False,
        keep_initializers_as_inputs=False, opset_version=16, dynamo=False,
    )  # fmt: skip


def generate(library: str, model: Path, folder: str) -> None:
    import onnx

    artifacts, proto = importlib.import_module(f"{library}.training.artifacts"), onnx.load(model)
    names = [x.name for x in proto.graph.initializer]
    frozen = [name for name in names if "running_" in name]
    trainable = [name for name in names if name not in frozen]
    loss, optimizer = artifacts.LossType.CrossEntropyLoss, artifacts.OptimType.AdamW
    artifacts.generate_artifacts(proto, trainable, frozen, loss, optimizer, folder)


def onnx_step(library: str, workload: str, folder: Path) -> Callable[[], float]:
    api, (x, labels) = importlib.import_module(f"{library}.training.api"), batch(workload)
    state = api.CheckpointState.load_checkpoint(folder / "checkpoint")
    module = api.Module(folder / "training_model.onnx", state)
    optimizer = api.Optimizer(folder / "optimizer_model.onnx", module)
    optimizer.set_learning_rate(_RATE)

    def step() -> float:
        module.lazy_reset_grad()
        loss = module(x, labels)
        optimizer.step()
        return float(loss)

    return step


def torch_step(workload: str) -> Callable[[], float]:
    """Eager, with its quickest settings: the fused optimiser, and images with channels last."""
    import torch

    model, (x, labels) = network(workload).train(), map(torch.from_numpy, batch(workload))
    if x.ndim == 4:
        model, x = (t.to(memory_format=torch.channels_last) for t in (model, x))
    optimizer = torch.optim.AdamW(model.parameters(), _RATE, eps=1e-6, weight_decay=0, fused=True)

    def step() -> float:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def measure(library: str, workload: str, folder: Path) -> None:
    start = time.perf_counter()
    step = torch_step(workload) if library == "torch" else onnx_step(library, workload, folder)
    losses, ready = [step()], time.perf_counter()
    losses.append(step())
    times: list[float] = []
    while sum(times) < _SECONDS or len(times) < 3:
        before = time.perf_counter()
        step()
        times.append(time.perf_counter() - before)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{workload:9} {library:12} {statistics.median(times) * 1e3:9.3f} ms {peak:6.0f} MiB  "
        f"first step after {ready - start:4.1f} s  losses {losses[0]:.4f} {losses[1]:.4f}"
    )


def main(command: str, folder: str, *rest: str) -> None:
    def again(*arguments: str) -> None:
        subprocess.run([sys.executable, "-m", "benchmarks.training", *arguments], check=True)

    if command == "export":
        Path(folder).mkdir(parents=True, exist_ok=True)
        for workload in rest or WORKLOADS:
            export(Path(folder), workload)
    elif command == "generate":
        generate(rest[0], Path(rest[1]), folder)
    elif command == "measure":
        measure(rest[0], rest[1], Path(folder))
    else:
        for workload in rest[1:] or WORKLOADS:
            with tempfile.TemporaryDirectory() as scratch:
                if rest[0] != "torch":
                    again("generate", scratch, rest[0], f"{folder}/{workload}.onnx")
                again("measure", scratch, rest[0], workload)


if __name__ == "__main__":
    main(*sys.argv[1:])
