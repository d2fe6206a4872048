import numpy as np
import onnx
import onnxruntime
import pytest
from sklearn.datasets import load_diabetes, load_digits

import onnxjit
from onnxjit.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from onnxjit.training import api, artifacts, fine_tune, onnxblock
from tests.functions import assert_close, noise
from tests.training.conftest import snapshot, start
from tests.training.networks import batch, build, convolutional


def perceptron(inputs=5, outputs=3, opset=17, dtype=np.float32):
    kind = {np.float32: "float", np.float16: "float16"}[dtype]
    text = f"""net ({kind}[n, {inputs}] x) => ({kind}[n, {outputs}] y) {{
        a = Gemm(x, w, b) hidden = Relu(a) y = Gemm(hidden, v, c) }}"""
    return build(text, dtype, opset, w=(inputs, 64), b=64, v=(64, outputs), c=outputs)


def kinds(module):
    [variant] = module._passes[True]._engine.programs
    return [site.kind for site in variant.image.launches.values()]


def test_the_export_is_what_evaluation_runs(generate):
    folder = generate(additional_output_names=["scores", "d"])
    state, module, optimizer = start(folder)
    assert (module.input_names(), module.output_names()[1:]) == (
        ["image", "labels"],
        ["scores", "d"],
    )
    mean, variance = (state.parameters[name].data for name in ("mean", "variance"))
    images, labels = batch(0)
    *_, features = module(images, labels)
    optimizer.step()
    assert_close(state.parameters["mean"].data, 0.9 * mean + 0.1 * features.mean((0, 2, 3)))
    assert_close(state.parameters["variance"].data, 0.9 * variance + 0.1 * features.var((0, 2, 3)))
    before = snapshot(state)
    _, scores, _ = module.eval()(*map(onnxjit.OrtValue.ortvalue_from_numpy, (images, labels)))
    assert snapshot(state) == before
    module.export_model_for_inferencing(folder / "out.onnx", ["scores"])
    onnx.checker.check_model(folder / "out.onnx", full_check=True)
    [wanted] = onnxruntime.InferenceSession(folder / "out.onnx").run(None, {"image": images})
    assert_close(scores.numpy(), wanted)


def test_a_frozen_layer_is_a_constant_with_no_gradient(generate):
    state, module, optimizer = start(generate(perceptron(), ["v", "c"], ["w", "b"]))
    x, labels, frozen = noise(9, 5), np.arange(9) % 3, state.parameters["w"].data
    for size in 9, 1, 4:
        module(x[:size], labels[:size])
        optimizer.step()
    products = [kind for kind in kinds(module) if kind.startswith(("multiply", "correlate"))]
    assert products == ["multiply", "multiply_unpacked", "correlate"]
    assert state.parameters["w"].grad is None
    np.testing.assert_array_equal(state.parameters["w"].data, frozen)
    state.parameters["w"] = 0 * frozen
    assert module(x, labels) == module(-x, labels)


def test_a_loss_of_the_users(generate):
    class Mixed(onnxblock.Block):
        def build(self, y):
            squares = onnxblock.loss.MSELoss("sum")(y, "wanted")
            classes = onnxblock.loss.CrossEntropyLoss(np.array([1, 2, 3]), "sum", ignore_index=0)(y)
            return onnxblock.blocks.Add()(
                squares, onnxblock.blocks.Mul()(classes, onnxblock.blocks.Constant(2)())
            )

    state, module, _ = start(
        generate(perceptron(opset=11), ["c"], loss=Mixed(), additional_output_names=["y"])
    )
    wanted, labels = noise(6, 3), np.arange(6) % 3
    _, y = module(noise(6, 5), wanted, labels)
    errors = np.exp(y) / np.exp(y).sum(1, keepdims=True) - np.eye(3)[labels]
    gradient = 2 * (y - wanted) + 2 * errors * np.array([0, 2, 3])[labels, None]
    assert_close(state.parameters["c"].grad, np.float32(gradient.sum(0)))


def test_a_nominal_checkpoint_takes_its_values_from_a_buffer(generate):
    folder = generate(perceptron(), ["v", "c"], ["w", "b"], nominal_checkpoint=True)
    full, nominal = (start(folder, name)[1] for name in ("checkpoint", "nominal_checkpoint"))
    given = noise(4, 5), np.arange(4) % 3
    with pytest.raises(Fail, match="nominal"):
        nominal(*given)
    assert (full.get_parameters_size(), full.get_parameters_size(False)) == (195, 579)
    nominal.copy_buffer_to_parameters(full.get_contiguous_parameters(), trainable_only=False)
    assert nominal(*given) == full(*given)


def test_a_bad_batch_changes_nothing(generate):
    state, module, _ = start(generate())
    images, labels = batch(0)
    module(images, labels)
    before = snapshot(state)
    for given, message in [
        ((images,), r"takes \['image', 'labels'\]"),
        ((images[..., 1:], labels), r"'image' has shape \[16, 1, 12, 11\]"),
        ((np.float64(images), labels), "'image' has type float64"),
        ((images, labels[1:]), r"labels are \[15\]"),
        ((images, labels + 4), "out of range"),
    ]:
        with pytest.raises(InvalidArgument, match=message):
            module(*given)
    with pytest.raises(InvalidArgument, match=r"'b1' is float32\[8\]"):
        state.parameters["b1"] = noise(7)
    assert (snapshot(state), state.contents.batches) == (before, 1)


@pytest.mark.parametrize(
    ("trainable", "frozen", "message"),
    [
        (["w"], ["w"], "both"),
        (["nothing"], [], "no initializer named"),
        ([], [], "nothing to train"),
    ],
)
def test_bad_names(generate, trainable, frozen, message):
    with pytest.raises(RuntimeError, match=message):
        generate(perceptron(), trainable, frozen)


def test_foreign_artifacts(generate):
    folder = generate()
    state = api.CheckpointState.load_checkpoint(folder / "checkpoint")
    onnx.save(convolutional()[0], folder / "plain.onnx")
    for name, message in ("plain", "generate them again"), ("eval_model", "is the eval model"):
        with pytest.raises(InvalidArgument, match=message):
            api.Module(folder / f"{name}.onnx", state)
    artifacts.generate_artifacts(perceptron(), ["w"], artifact_directory=folder, prefix="other_")
    with pytest.raises(InvalidArgument, match="belongs to another model"):
        api.Module(folder / "other_training_model.onnx", state)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_fine_tune_classifies(dtype, tmp_path, capsys):
    x, labels = load_digits(return_X_y=True)
    tuned = fine_tune(
        perceptron(64, 10, dtype=dtype), x[300:] / 16, labels[300:], learning_rate=0.02
    )
    assert "epoch 3/3" in capsys.readouterr().err
    tuned.save(tmp_path / "tuned.onnx")
    [scores] = onnxjit.InferenceSession(tmp_path / "tuned.onnx").run(
        None, {"x": dtype(x[:300] / 16)}
    )
    assert (scores.argmax(1) == labels[:300]).mean() > 0.88


def test_fine_tune_fits_and_resumes(tmp_path, monkeypatch):
    x, y = load_diabetes(return_X_y=True)
    given = perceptron(10, 1), {"x": 20 * x}, (y - y.mean()) / y.std()
    whole = fine_tune(*given, learning_rate=0.01, progress=False)
    assert whole.losses[-1] < 0.55
    save, options = (
        api.CheckpointState.save_checkpoint,
        {"learning_rate": 0.01, "checkpoint": tmp_path / "run"},
    )
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            api.CheckpointState, "save_checkpoint", lambda *a, **k: (save(*a, **k), 1 / 0)
        )
        fine_tune(*given, **options)
    assert fine_tune(*given, **options) == whole
    with pytest.raises(ValueError, match="a row for each example"):
        fine_tune(given[0], x[1:], y)


def test_a_missing_derivative_names_its_node(generate):
    text = """net (float[n, 3] x, int64 trips) => (float loss) {
        a = Mul(x, w)
        grown = Loop <body = step (int64 i, bool go, float[m, 3] h) => (more, next) {
            more = Identity(go) next = Concat <axis = 0> (h, a) }> (trips, , a)
        loss = ReduceSum <keepdims = 0> (grown) }"""
    _, module, _ = start(generate(build(text, w=3), ["w"], loss=None))
    with pytest.raises(
        onnxjit.capi._pybind_state.NotImplemented, match=r"Loop node.*shapes change"
    ):
        module(noise(2, 3), np.array(2))
