"""What is measured. A workload's family is the first part of its name."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import platformdirs

from benchmarks import classical, networks

Feeds = dict[str, np.ndarray]
rng = np.random.default_rng(0)


@dataclass(frozen=True)
class Workload:
    model: Callable[[], Path]
    feeds: Callable[[], Feeds]


def built(name: str, build: Callable[[], onnx.ModelProto]) -> Callable[[], Path]:
    def path() -> Path:
        file = (
            platformdirs.user_cache_path("onnxjit-benchmarks", ensure_exists=True) / f"{name}.onnx"
        )
        if not file.exists():
            onnx.save(build(), draft := file.with_suffix(".partial"), "protobuf")
            draft.replace(file)
        return file

    return path


def published(repository: str, file: str) -> Callable[[], Path]:
    def path() -> Path:
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(repository, file))

    return path


def in_bfloat16(source: Callable[[], Path]) -> onnx.ModelProto:
    """Still float32, as when a model that was trained in bfloat16 is exported."""
    model = onnx.load(source())
    for weight in model.graph.initializer:
        if weight.data_type == onnx.TensorProto.FLOAT:
            weight.raw_data = (np.frombuffer(weight.raw_data, np.uint32) & 0xFFFF0000).tobytes()
    return model


def in_four_bits(source: Callable[[], Path]) -> onnx.ModelProto:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(source()), block_size=32, is_symmetric=True)
    quantizer.process()
    return quantizer.model.model


def stored_in(folder: Path) -> dict[str, Workload]:
    """One for each folder within it that holds `model.onnx` and `feeds.npz`."""
    return {
        feeds.parent.name: Workload(partial(feeds.with_name, "model.onnx"), partial(_read, feeds))
        for feeds in sorted(folder.glob("*/feeds.npz"))
    }


def _read(path: Path) -> Feeds:
    return dict(np.load(path))


def normal(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def images(batch: int, size: int) -> Feeds:
    return {"image": normal(batch, 3, size, size)}


def text(batch: int, length: int, *, segments: bool = False) -> Feeds:
    ids = rng.integers(1000, 8000, (batch, length))
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    return feeds | ({"token_type_ids": np.zeros_like(ids)} if segments else {})


def decoding(new: int, past: int) -> Feeds:
    mask = np.triu(np.full((1, 1, new, past + new), -1e30, np.float32), past + 1)
    cache = {
        f"{part}{layer}": normal(1, 12, past, 64) for layer in range(8) for part in ("key", "value")
    }
    return {"input_ids": rng.integers(32000, size=(1, new)), "mask": mask} | cache


RESNET18 = built("resnet18", partial(networks.resnet, [2, 2, 2, 2], bottleneck=False))
RESNET50 = built("resnet50", partial(networks.resnet, [3, 4, 6, 3], bottleneck=True))
MOBILENET = built("mobilenet_v2", networks.mobilenet_v2)
BERT = built("bert_base", partial(networks.bert, 12, 768))
DECODER = built("decoder", partial(networks.decoder, 8, 768))
MINILM = published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")

WORKLOADS = {
    "conv.resnet18": Workload(RESNET18, partial(images, 1, 224)),
    "conv.resnet50": Workload(RESNET50, partial(images, 1, 224)),
    "conv.resnet50_4x160": Workload(RESNET50, partial(images, 4, 160)),
    "conv.mobilenet_v2": Workload(MOBILENET, partial(images, 1, 224)),
    "encoder.minilm_1x16": Workload(MINILM, partial(text, 1, 16, segments=True)),
    "encoder.minilm_8x128": Workload(MINILM, partial(text, 8, 128, segments=True)),
    "encoder.bert_base_128": Workload(BERT, partial(text, 1, 128)),
    "encoder.bert_base_512": Workload(BERT, partial(text, 1, 512)),
    "decode.cache_256": Workload(DECODER, partial(decoding, 1, 256)),
    "decode.cache_2048": Workload(DECODER, partial(decoding, 1, 2048)),
    "decode.from_bfloat16": Workload(
        built("decoder_bfloat16", partial(in_bfloat16, DECODER)), partial(decoding, 1, 256)
    ),
    "quantized.decoder_4_bits": Workload(
        built("decoder_4_bits", partial(in_four_bits, DECODER)), partial(decoding, 1, 256)
    ),
    "quantized.minilm_int8": Workload(
        published("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
        partial(text, 1, 128, segments=True),
    ),
}
WORKLOADS |= {
    f"{name}_{rows}": Workload(built(name, build), partial(classical.table, rows))
    for name, (build, batches) in classical.MODELS.items()
    for rows in batches
}
