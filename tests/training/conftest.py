import pytest

from onnxjit.training import api, artifacts
from onnxjit.training.artifacts import LossType, OptimType
from tests.training.networks import convolutional


@pytest.fixture
def generate(tmp_path):
    """Writes artifacts, by default of the convolutional network, and returns their folder."""

    def write(*network, loss=LossType.CrossEntropyLoss, optimizer=OptimType.AdamW, **options):
        artifacts.generate_artifacts(
            *(network or convolutional(dropout=True)), loss=loss, optimizer=optimizer,
            artifact_directory=tmp_path, **options,
        )  # fmt: skip
        return tmp_path

    return write


def start(folder, checkpoint="checkpoint", options=None):
    state = api.CheckpointState.load_checkpoint(folder / checkpoint)
    module = api.Module(
        folder / "training_model.onnx", state, folder / "eval_model.onnx", "cpu", options
    )
    return state, module, api.Optimizer(folder / "optimizer_model.onnx", module)


def snapshot(state):
    return {
        name: (x.data.tobytes(), x.requires_grad and x.grad.tobytes())
        for name, x in state.parameters
    }
