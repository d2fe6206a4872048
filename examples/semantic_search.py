"""Rank sentences by how close they are in meaning to a question, with all-MiniLM-L6-v2.

    python examples/semantic_search.py "QUESTION" [SENTENCE ...]

The first run downloads the model (90 MB) from huggingface.co.
"""

import os
import sys

import numpy as np

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import onnxjit as ort

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "Let the dough rise overnight, then put it in a very hot oven.",
    "The night train to Vienna leaves from platform four.",
    "A compiler turns source text into machine code.",
    "Water the tomatoes early, before the sun is high.",
    "Interest on the loan is due at the end of each month.",
]


def embed(texts: list[str]) -> np.ndarray:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    encodings = tokenizer.encode_batch(texts)
    ids = np.array([encoding.ids for encoding in encodings])
    mask = np.array([encoding.attention_mask for encoding in encodings])

    session = ort.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    [tokens] = session.run(None, feeds)

    sums = (tokens * mask[..., None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


if __name__ == "__main__":
    question, *given = sys.argv[1:] or ["How do I bake bread?"]
    sentences = given or SENTENCES
    query, *vectors = embed([question, *sentences])
    for score, sentence in sorted(zip(vectors @ query, sentences), reverse=True):
        print(f"{score:5.2f}  {sentence}")
