import numpy as np
import onnx.reference
import pytest

import onnxjit
import onnxjit.graph as g
from onnxjit.graph.recurrence import GatedCell, MemoryCell, Pass
from tests.functions import assert_close, check, every_width, noise
from tests.models import agree, compilations, kernel_kinds, load, one_node

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
BOTH = {"direction": "bidirectional"}


def operands(kind, hidden, sides, time=5, batch=3):
    """X, W, R, B, sequence_lens, the first state and the peepholes."""
    width, lengths = (
        GATES[kind] * hidden,
        np.int32([time, 0, *range(1, batch)][:batch]) % (time + 1),
    )
    state = [noise(sides, batch, hidden, seed=n) for n in range(1 + (kind == "LSTM"))]
    weights = noise(sides, width, 7) / 3, noise(sides, width, hidden) / hidden
    peepholes = [noise(sides, 3 * hidden) / 2] * (kind == "LSTM")
    return [noise(time, batch, 7), *weights, noise(sides, 2 * width), lengths, *state, *peepholes]


@pytest.mark.parametrize(
    ("kind", "hidden", "given", "attributes"),
    [
        ("RNN", 20, 6, BOTH),
        ("RNN", 5, 4, {"activations": ["LeakyRelu"], "activation_alpha": [0.3], "clip": 0.7}),
        ("GRU", 19, 6, BOTH),
        ("GRU", 19, 6, {"linear_before_reset": 1, "direction": "reverse"}),
        ("GRU", 4, 3, {"linear_before_reset": 1, "activations": ["Softsign", "Relu"]}),
        ("LSTM", 21, 8, BOTH),
        ("LSTM", 16, 3, {"input_forget": 1}),
        ("LSTM", 6, 8, {"clip": 0.4, "direction": "reverse"}),
        ("LSTM", 200, 7, BOTH),
    ],
)
def test_layers_agree_with_onnxruntime(kind, hidden, given, attributes):
    sides, outputs = 1 + (attributes is BOTH), 2 + (kind == "LSTM")
    constant = [n for n in (1, 2, 3, 7) if n < given]
    (model, first), *others = (
        one_node(kind, operands(kind, hidden, sides, *size)[:given], outputs, constant=constant,
                 hidden_size=hidden, **attributes)
        for size in [(5, 3), (1, 1), (4, 15)]
    )  # fmt: skip
    session = agree(model, first, *(feeds for _, feeds in others))
    assert compilations(session) == 1


def test_the_batch_may_come_first_and_be_in_double():
    x, w, r, b, _, h, c, _ = (a.astype(np.float64) for a in operands("LSTM", 9, 1))
    inputs = [x.swapaxes(0, 1), w, r, b, None, h.swapaxes(0, 1), c.swapaxes(0, 1)]
    model, feeds = one_node("LSTM", inputs, 3, hidden_size=9, layout=1)
    plain, same = one_node("LSTM", [x, w, r, b, None, h, c], 2, hidden_size=9)
    y, last = onnx.reference.ReferenceEvaluator(plain).run(None, same)
    session = load(model)
    got = session.run(None, feeds)
    assert_close(got[0], np.moveaxis(y, 2, 0), 1e-12)
    assert_close(got[1], last.swapaxes(0, 1), 1e-12)
    assert "recur" in kernel_kinds(session)


def test_no_steps_leave_the_state_and_bad_lengths_are_refused():
    inputs = operands("GRU", 4, 1, time=0)
    model, feeds = one_node("GRU", [*inputs[:4], None, inputs[5]], 2, linear_before_reset=1)
    y, last = load(model).run(None, feeds)
    assert y.shape == (0, 1, 3, 4)
    assert_close(last, inputs[5], 0)
    model, feeds = one_node("RNN", [*operands("RNN", 4, 1)[:4], np.int32([1, 6, 2])], hidden_size=4)
    with pytest.raises(onnxjit.InvalidArgument, match="between 0 and 5"):
        load(model).run(None, feeds)


@pytest.mark.parametrize("scales", [(2,), (2, 64)])
def test_quantized_lstm(scales):
    x, w, r, b, _, h, c, _ = operands("LSTM", 16, 2, batch=1)
    w, r = (np.int8(m.swapaxes(1, 2) / abs(m).max() * 60) for m in (w, r))
    scale, zero = abs(noise(*scales)) / 200, np.zeros(scales, np.int8)
    inputs = [x, w, r, b, None, h, c, None, scale, zero, scale, zero]
    constant = [1, 2, 3, 8, 9, 10, 11]
    model, feeds = one_node(
        "DynamicQuantizeLSTM", inputs, 3, 1, "com.microsoft", constant, hidden_size=16, **BOTH
    )
    agree(model, feeds, tolerance=1e-3)


@every_width
@pytest.mark.parametrize(
    "cell",
    [GatedCell(None, (g.sigmoid, g.tanh)), MemoryCell(None, (g.sigmoid, g.tanh, g.tanh), False)],
)
def test_the_kernel_follows_the_body(target, cell):
    def function(x, h, lengths):
        weights, extra = g.constant(noise(21, 21 * cell.gates) / 9), g.constant(noise(21))
        parts = cell.gates - 2
        return Pass(x, [h] * parts, lengths, True).run_cell(
            cell, weights, [extra] * (2 * parts - 1)
        )

    arrays = noise(4, 7, 21 * cell.gates), noise(7, 21), np.int64([4, 0, 1, 2, 3, 4, 4])
    assert "recur" in check(function, *arrays, free=[(0, 0)], target=target).kinds
