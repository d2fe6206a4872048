import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import onnxjit
from onnxjit.capi.onnxruntime_pybind11_state import InvalidArgument, NoSuchFile
from onnxjit.training import api
from tests.training.conftest import snapshot, start
from tests.training.networks import batch

VERSION_1 = Path(__file__).with_name("version_1.safetensors")
save, load = api.CheckpointState.save_checkpoint, api.CheckpointState.load_checkpoint


def train(folder, checkpoint, threads, pause=None):
    """Twelve batches, three to a step. At the pause it saves, and soon waits to be killed."""
    options = onnxjit.SessionOptions()
    options.intra_op_num_threads = threads
    state, module, optimizer = start(Path(folder), checkpoint, options)
    schedule = api.LinearLRScheduler(optimizer, 1, 5, 0.01)
    for number in range(state.properties["done"] if len(state.properties) else 0, 12):
        module(*batch(number, 200 + number))
        if number % 3 == 2:
            optimizer.step()
            schedule.step()
            module.lazy_reset_grad()
        state.properties["done"] = number + 1
        if number == pause:
            save(state, Path(folder, "paused"), include_optimizer_state=True)
        elif number - 2 == pause:
            input("waiting\n")
    return state


def test_a_killed_run_resumes_bit_for_bit(generate):
    folder = generate()
    code = f"from tests.training.test_checkpoints import train; train({str(folder)!r}, 'checkpoint', 1, 7)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", code], cwd=Path(__file__).parents[2], **pipes
    ) as child:
        alone = train(folder, "checkpoint", 2)
        assert child.stdout.readline().strip() == b"waiting"
        child.kill()
    assert snapshot(train(folder, "paused", 3)) == snapshot(alone)


def test_version_1_is_read():
    state = load(VERSION_1)
    assert dict(state.properties) == {"epoch": 2, "score": 0.5, "note": "naïve"}
    assert [(name, x.requires_grad) for name, x in state.parameters] == [("w", True), ("b", False)]
    assert state.parameters["w"].data.tolist() == [[0, 1, 2], [3, 4, 5]]
    assert state.parameters["w"].grad.tolist() == [[-1] * 3] * 2
    assert state.contents.tensors["second_moment"]["w"].tolist() == [[0.25] * 3] * 2
    contents = state.contents
    assert (contents.steps, contents.learning_rate, contents.batches, contents.seed) == (
        7,
        0.125,
        15,
        42,
    )


def test_damage_is_found(tmp_path):
    whole, path = VERSION_1.read_bytes(), tmp_path / "checkpoint"
    for data, message in [
        (b"", "damaged"),
        (whole[:-1], "damaged"),
        (whole[:-1] + bytes([whole[-1] ^ 1]), "do not match its digest"),
        (whole.replace(b"0.125", b"0.126"), "do not match its digest"),
        (whole.replace(b"[2,3]", b"[3,2]"), "do not match its digest"),
        (whole.replace(b'"version":"1"', b'"version":"2"'), "has version 2"),
        (b"\x14\0\0\0ODTC" + bytes(32), "onnxruntime's"),
        (safetensors.numpy.save({"w": np.zeros(1)}), "not a checkpoint"),
    ]:
        path.write_bytes(data)
        with pytest.raises(InvalidArgument, match=message):
            load(path)
    with pytest.raises(NoSuchFile):
        load(tmp_path / "absent")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("no space left")

    state, path = load(VERSION_1), tmp_path / "checkpoint"
    save(state, path)
    assert sorted(safetensors.numpy.load_file(path)) == ["parameter/b", "parameter/w"]
    state.properties["epoch"] = 3
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        save(state, path)
    assert (load(path).properties["epoch"], list(tmp_path.iterdir())) == (2, [path])
