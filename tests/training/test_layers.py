"""The gradients that a `Module` gives for whole operators, against central differences."""

# ruff: noqa: E501, C408

import numpy as np
import pytest

from onnxjit.training import api, artifacts
from tests.functions import noise
from tests.training.networks import build


def constants(**values):
    return "\n".join(f"{name} = Constant <value = {value}> ()" for name, value in values.items())


SCAN = """y, z = Scan <num_scan_inputs = 1, body = step (double[4, 4] h, double[4, 4] row) => (next, item) {
    mixed = MatMul(h, w) sum = Add(mixed, row) next = Tanh(sum) item = Mul(next, h) }> (first, rows)"""
LAYERS = {
    "Conv": ("y = Conv <group = 2, strides = [2, 1], dilations = [1, 2], pads = [1, 0, 2, 1]> (a, w, b)", (2, 4, 5, 6), dict(w=(6, 2, 3, 2), b=6)),
    "Conv 3D": ("y = Conv <strides = [2, 1, 3]> (a, w)", (1, 2, 5, 3, 7), dict(w=(3, 2, 2, 2, 2))),
    "ConvTranspose": ("y = ConvTranspose <strides = [2, 2], pads = [1, 0, 0, 1]> (a, w)", (2, 3, 3, 4), dict(w=(3, 2, 3, 3))),
    "MaxPool": ("y = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1> (a)", (2, 3, 6, 7), {}),
    "AveragePool": ("y = AveragePool <kernel_shape = [3, 2], strides = [1, 3], pads = [1, 1, 0, 0]> (a)", (2, 3, 6, 7), {}),
    "LRN": ("y = LRN <size = 3> (a)", (2, 5, 2, 2), {}),
    "BatchNormalization": ("y, m, v = BatchNormalization <training_mode = 1> (a, scale, b, mean, variance)", (3, 2, 4, 5), dict(scale=2, b=2, mean=2, variance=2)),
    "InstanceNormalization": ("y = InstanceNormalization(a, scale, b)", (2, 3, 5), dict(scale=3, b=3)),
    "GroupNormalization": ("y = GroupNormalization <num_groups = 2> (a, scale, b)", (2, 4, 5), dict(scale=4, b=4)),
    "LayerNormalization": ("y = LayerNormalization <axis = 1> (a, scale, b)", (2, 3, 5), dict(scale=(3, 5), b=5)),
    "Dropout": (constants(ratio="double {0.3}", on="bool {1}") + " y = Dropout(a, ratio, on)", (5, 9), {}),
    "Attention": ("y = Attention <is_causal = 1> (a, k, v)", (2, 4, 3, 8), dict(k=(2, 2, 3, 8), v=(2, 2, 3, 5))),
    "Gather": (constants(ids="int64[2, 2] {1, 3, 1, -1}") + " e = Gather(w, ids) y = Mul(e, a)", (2, 2, 6), dict(w=(4, 6))),
    "Gelu": ("g = Gelu(a) y = HardSwish(g)", (3, 7), {}),
    "TopK": (constants(k="int64[1] {2}") + " y, i = TopK(a, k)", (3, 7), {}),
    "Resize": (constants(s="float[4] {1, 1, 2, 1.5}") + ' y = Resize <mode = "linear"> (a, , s)', (1, 2, 3, 4), {}),
    "LSTM": ('y = LSTM <hidden_size = 3, direction = "bidirectional"> (a, w, r, b, , h, c, p)', (4, 2, 5), dict(w=(2, 12, 5), r=(2, 12, 3), b=(2, 24), h=(2, 2, 3), c=(2, 2, 3), p=(2, 9))),
    "GRU": (constants(lengths="int32[2] {4, 2}") + " y = GRU <hidden_size = 3> (a, w, r, b, lengths)", (4, 2, 5), dict(w=(1, 9, 5), r=(1, 9, 3), b=(1, 18))),
    "RNN": ("all, y = RNN <hidden_size = 3> (a, w, r)", (4, 2, 5), dict(w=(1, 3, 5), r=(1, 3, 3))),
    "Scan": ("rows = Identity(a) " + SCAN.replace("y, z", "z, y"), (3, 4, 4), dict(w=(4, 4), first=(4, 4))),
    "Loop": (
        constants(trips="int64 {3}", on="bool {1}") + """ last, y = Loop <body = step (int64 i, bool go, double[n, 4] h) => (more, next, item) {
        more = Identity(go) mixed = MatMul(h, w) next = Tanh(mixed) item = Mul(next, a) }> (trips, on, a)""",
        (3, 4), dict(w=(4, 4)),
    ),
    "DFT": ("y = DFT <onesided = 1> (a)", (2, 37, 1), {}),
    "If": (
        """total = ReduceSum <keepdims = 0> (a) zero = Sub(total, total) test = Less(total, zero)
        y = If <then_branch = one () => (r) { r = MatMul(a, w) }, else_branch = two () => (s) { t = MatMul(a, u) s = Tanh(t) }> (test)""",
        (3, 4), dict(w=(4, 2), u=(4, 5)),
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", LAYERS)
def test_against_differences(name, tmp_path):
    nodes, shape, weights = LAYERS[name]
    lengths = ", ".join(["n", *map(str, shape[1:])])
    text = f"""net (double[{lengths}] x) => (double loss) {{
        a = Add(x, offset) {nodes} wave = Sin(y) loss = ReduceSum <keepdims = 0> (wave) }}"""
    model = build(text, np.float64, 23, offset=shape[1:], **weights)
    artifacts.generate_artifacts(model, ["offset", *weights], artifact_directory=tmp_path)
    state = api.CheckpointState.load_checkpoint(tmp_path / "checkpoint")
    module, x = api.Module(tmp_path / "training_model.onnx", state), noise(*shape, dtype=np.float64)
    module(x)
    gradients = {key: p.grad for key, p in state.parameters if p.requires_grad}
    for key, gradient in gradients.items():
        value, direction, losses = (
            state.parameters[key].data,
            noise(*gradient.shape, seed=1, dtype=np.float64),
            [],
        )
        for step in 1e-6, -1e-6, 0:
            state.parameters[key], state.contents.batches = value + step * direction, 0
            losses.append(module(x))
        assert (gradient * direction).sum() == pytest.approx(
            (losses[0] - losses[1]) / 2e-6, rel=1e-6, abs=1e-8
        )
    assert gradients["offset"].any()
