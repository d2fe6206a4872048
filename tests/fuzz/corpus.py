"""A pytest plug-in that keeps each small model that the tests run, with its feeds, for damaging.

FUZZ_CORPUS=folder pytest -p tests.fuzz.corpus tests/ops
"""

import hashlib
import os
import pickle
from pathlib import Path

import pytest

_MOST_BYTES = 1 << 18


@pytest.fixture(autouse=True)
def keep_models(monkeypatch):
    from onnxjit import InferenceSession

    folder, run = Path(os.environ["FUZZ_CORPUS"]), InferenceSession.run
    folder.mkdir(parents=True, exist_ok=True)

    def run_and_keep(session, names, feeds, *options):
        results, model = run(session, names, feeds, *options), session._model_bytes
        if model and len(case := pickle.dumps((model, feeds))) < _MOST_BYTES:
            (folder / hashlib.sha256(model).hexdigest()[:16]).write_bytes(case)
        return results

    monkeypatch.setattr(InferenceSession, "run", run_and_keep)
