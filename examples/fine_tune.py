"""Teach all-MiniLM-L6-v2 which part of SciPy a description belongs to, then run the result.

    python examples/fine_tune.py ["DESCRIPTION" ...]

The data is the first line of the documentation of SciPy's functions. The first run downloads the
model (90 MB) from huggingface.co.
"""

import importlib
import inspect
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import onnxjit as ort
from onnxjit.training import fine_tune

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
LENGTH = 24
PACKAGES = ["linalg", "ndimage", "optimize", "signal", "stats"]
QUESTIONS = ["Remove the hum from a recording.", "Do these two groups differ by more than chance?"]


def descriptions() -> tuple[list[str], np.ndarray]:
    found = {}
    for label, package in enumerate(PACKAGES):
        module = importlib.import_module(f"scipy.{package}")
        for name in sorted(module.__all__):
            if text := inspect.getdoc(getattr(module, name)):
                found[text.splitlines()[0]] = label
    return list(found), np.array(list(found.values()))


def encode(texts: list[str]) -> dict[str, np.ndarray]:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    ids, mask = np.zeros((2, len(texts), LENGTH), np.int64)
    for row, encoding in enumerate(tokenizer.encode_batch(texts)):
        count = min(len(encoding.ids), LENGTH)
        ids[row, :count], mask[row, :count] = encoding.ids[:count], encoding.attention_mask[:count]
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def classifier() -> onnx.ModelProto:
    """The pretrained encoder, with a new layer on its first token."""
    model = onnx.load(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    graph, tokens = model.graph, model.graph.output.pop().name
    head = np.random.default_rng(0).normal(0, 0.05, (384, len(PACKAGES))).astype(np.float32)
    graph.initializer.append(numpy_helper.from_array(np.array(0), "zero"))
    graph.initializer.append(numpy_helper.from_array(head, "head"))
    graph.node.append(helper.make_node("Gather", [tokens, "zero"], ["first"], axis=1))
    graph.node.append(helper.make_node("MatMul", ["first", "head"], ["scores"]))
    shape = ["batch_size", len(PACKAGES)]
    graph.output.append(helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, shape))
    return model


if __name__ == "__main__":
    texts, labels = descriptions()
    inputs, held_out = encode(texts), np.arange(len(texts)) % 5 == 0
    training, testing = ({k: x[rows] for k, x in inputs.items()} for rows in (~held_out, held_out))
    tuned = fine_tune(classifier(), training, labels[~held_out], batch_size=16, learning_rate=1e-4)
    with tempfile.TemporaryDirectory() as folder:
        tuned.save(Path(folder, "tuned.onnx"))
        session = ort.InferenceSession(Path(folder, "tuned.onnx"))

    right = session.run(None, testing)[0].argmax(axis=1) == labels[held_out]
    print(f"{right.mean():.0%} of {len(right)} unseen descriptions are placed correctly")
    questions = sys.argv[1:] or QUESTIONS
    for question, scores in zip(questions, session.run(None, encode(questions))[0]):
        print(f"scipy.{PACKAGES[scores.argmax()]:9} {question}")
