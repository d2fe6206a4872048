import gc

import numpy as np
import pytest

import onnxjit
from tests.functions import assert_close, noise
from tests.models import load, one_node, parse
from tests.processes import MEGABYTE, cap_memory, isolated, memory

W, X = noise(64, 64), noise(10_000, 64)
TEXT = """g (float[n, 64] x, int64[1] i) => (float[n, 64] y, float[1, 64] z) {
    t = MatMul(x, w)
    y = Softmax(t)
    z = Gather(t, i)
}"""
MODEL, FIRST = parse(TEXT, w=W), np.array([0])


def runs(count):
    session = load(MODEL, intra_op_num_threads=2)
    return lambda: [session.run(None, {"x": X[:8], "i": FIRST}).clear() for _ in range(count)]


def failed_runs(count):
    session = load(MODEL, intra_op_num_threads=2)

    def action():
        for _ in range(count):
            with pytest.raises(onnxjit.InvalidArgument):
                session.run(None, {"x": X[:100], "i": FIRST + 100})

    return action


def text_runs(count):
    model, _ = one_node("StringConcat", [np.array(["a"], object)] * 2)
    session, texts = load(model), (np.array([f"{n:999}"], object) for n in range(1 << 30))
    return lambda: [
        session.run(None, {"x0": next(texts), "x1": next(texts)}).clear() for _ in range(count)
    ]


def shapes(count):
    session, lengths = load(MODEL), iter(np.random.default_rng(0).permutation(5 * count) + 1)
    session.run(None, {"x": X[: 5 * count], "i": FIRST})
    return lambda: [
        session.run(None, {"x": X[: next(lengths)], "i": FIRST}).clear() for _ in range(count)
    ]


def sessions(count):
    return lambda: [load(MODEL).run(None, {"x": X[:99], "i": FIRST}).clear() for _ in range(count)]


@pytest.mark.parametrize(
    ("activity", "count", "megabytes"),
    [
        (runs, 100_000, 1),
        (failed_runs, 5000, 1),
        (text_runs, 5000, 1),
        (shapes, 1000, 16),  # the heap keeps a few spare blocks
        (sessions, 50, 2),
        pytest.param(shapes, 10_000, 16, marks=pytest.mark.slow),
        pytest.param(sessions, 1000, 4, marks=pytest.mark.slow),
    ],
)
@isolated
def test_memory_stays_flat(activity, count, megabytes):
    fifth, sizes = activity(count // 5), []
    for _ in range(5):
        fifth()
        gc.collect()
        sizes.append(memory()[1])
    assert sizes[-1] - sizes[0] < megabytes * MEGABYTE


@isolated
def test_a_session_outlives_a_run_that_lacks_memory():
    session = load(one_node("Expand", [X[0], [1, 1]])[0])
    session.run(None, {"x0": X[0], "x1": np.array([2, 64])})
    cap_memory(256 * MEGABYTE)
    for rows in 1 << 22, 1 << 40:
        with pytest.raises(onnxjit.RuntimeException, match=r"Expand .* not enough memory"):
            session.run(None, {"x0": X[0], "x1": np.array([rows, 64])})
    for rows in 640_000, 500_000:  # the second fits only once the first's spare block is freed
        assert_close(session.run(None, {"x0": X[0], "x1": np.array([rows, 64])})[0][-1], X[0])


@pytest.mark.parametrize("megabytes", [1, 12, 24, 40])
@isolated
def test_loading_without_enough_memory(megabytes):
    weights = np.ones((3001, 3001), np.float32) / 3
    data = one_node("MatMul", [weights[:1], weights], constant=[1])[0].SerializeToString()
    load(MODEL)
    cap_memory(megabytes * MEGABYTE)
    with pytest.raises(onnxjit.RuntimeException, match="not enough memory"):
        onnxjit.InferenceSession(data)
    cap_memory(None)
    assert_close(
        onnxjit.InferenceSession(data).run(None, {"x0": weights[0, None]})[0],
        np.full((1, 3001), 3001 / 9, np.float32),
        1e-4,
    )
