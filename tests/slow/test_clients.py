"""Real libraries, unchanged, give the same answers on onnxjit as on onnxruntime."""

import json
import subprocess
import sys

import numpy as np
import pytest

pytestmark = pytest.mark.slow

# Each leaves `labels` and `numbers` for the report.
MAGIKA = """
import csv, json, magika
samples = [open(module.__file__, "rb").read() for module in (csv, json)]
samples += [b"#!/bin/sh\\nfor f in *.txt; do\\n  wc -l $f\\ndone\\n", b"a,b,c\\n" + b"1,2.5,x\\n" * 30]
results = list(map(magika.Magika().identify_bytes, samples))
labels, numbers = [str(x.output.label) for x in results], [x.score for x in results]
"""
FASTEMBED = """
import fastembed, huggingface_hub
folder = huggingface_hub.snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=["*.json", "onnx/model.onnx"])
pooling, source = fastembed.common.model_description.PoolingType, fastembed.common.model_description.ModelSource
fastembed.TextEmbedding.add_custom_model("mini", pooling.MEAN, True, source(hf=folder), 384)
model = fastembed.TextEmbedding("mini", cache_dir="cache", specific_model_path=folder, local_files_only=True)
texts = ["Knead the dough.", "Bake the loaf for an hour.", "The train to the coast leaves at six.", "Tickets"]
labels, numbers = [], [x.tolist() for x in model.embed(texts, batch_size=3)]
"""
REPORT = """
import json, onnxruntime
print(json.dumps([onnxruntime.InferenceSession.__module__.split(".")[0], labels, numbers]))
"""


@pytest.mark.parametrize("client", [MAGIKA, FASTEMBED], ids=["magika", "fastembed"])
def test_a_client_agrees_with_itself_on_onnxruntime(tmp_path, client):
    (tmp_path / "client.py").write_text(client + REPORT)
    ours, theirs = (
        json.loads(subprocess.check_output([sys.executable, *prefix, "client.py"], cwd=tmp_path))
        for prefix in (["-m", "onnxjit", "exec"], [])
    )
    assert (ours[0], theirs[0]) == ("onnxjit", "onnxruntime")
    assert ours[1] == theirs[1]
    np.testing.assert_allclose(ours[2], theirs[2], atol=1e-4)
