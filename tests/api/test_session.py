import numpy as np
import onnxruntime
import pytest

import onnxjit
from tests.functions import noise
from tests.models import agree, compilations, load, parse

TABLE = noise(10, 40)
LOOKUP = parse(
    """
    lookup (int64[batch, 2] ids, float[?] shift) => (float[batch, 2, 40] rows, int64[batch, 2] same) {
        [embed] found = Gather(table, ids)
        rows = Add(found, shift)
        same = Identity(ids)
    }
    """,
    table=TABLE,
)
FEEDS = {"ids": np.array([[1, -1]]), "shift": noise(40)}


@pytest.fixture(scope="module")
def session():
    return load(LOOKUP)


def test_inputs_and_outputs_are_described_as_onnxruntime_does(session):
    def described(session):
        return [(x.name, x.type, x.shape) for x in session.get_inputs() + session.get_outputs()]

    assert described(session) == described(load(LOOKUP, onnxruntime))


def test_outputs_by_name_are_fresh_writable_arrays(session):
    same, rows = session.run(["same", "rows"], FEEDS)
    np.testing.assert_array_equal(rows, TABLE[[[1, -1]]] + FEEDS["shift"])
    assert same.flags.writeable and not np.shares_memory(same, FEEDS["ids"])
    assert not np.shares_memory(rows, session.run([], FEEDS)[0])


@pytest.mark.parametrize(
    "ids",
    [
        [[1, 2], [3, 4]],
        np.array([[1, 3], [2, 4]]).T,
        np.array([[1, 2], [3, 4]], ">i8"),
        np.array([[1, 2], [3, 4]], np.longlong),
    ],
)
def test_feeds_are_read_by_value(session, ids):
    assert session.run(["same"], FEEDS | {"ids": ids})[0].tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"ids": np.zeros((1, 2))}, onnxjit.InvalidArgument, "input 'ids' has type float64"),
        (
            {"ids": np.int64([1, 2])},
            onnxjit.InvalidArgument,
            r"'ids' has shape \[2\], but the model expects \[batch, 2\]",
        ),
        ({"ids": np.int64([[1, 2, 3]])}, onnxjit.InvalidArgument, r"'ids' has shape \[1, 3\]"),
        ({"ids": [[1, 2], [3]]}, onnxjit.InvalidArgument, "input 'ids'"),
        ({"ids": (1, 2)}, RuntimeError, "input 'ids'"),
        (
            {"ids": np.int64([[0, 10]])},
            onnxjit.InvalidArgument,
            "Gather node 'embed': index 10 is out of range",
        ),
        ({"ids": np.int64([[-(2**40), 0]])}, onnxjit.InvalidArgument, f"index {-(2**40)} "),
        ({"shift": noise(7)}, onnxjit.InvalidArgument, "Add node .* do not broadcast"),
        ({"extra": noise(1)}, onnxjit.InvalidArgument, "extra"),
    ],
)
def test_a_wrong_feed_is_named_and_the_session_lives_on(session, change, kind, message):
    with pytest.raises(kind, match=message):
        session.run(None, FEEDS | change)
    assert session.run(None, FEEDS)[0].shape == (1, 2, 40)


def test_missing_inputs_and_unknown_outputs(session):
    with pytest.raises(ValueError, match="shift"):
        session.run(None, {"ids": FEEDS["ids"]})
    with pytest.raises(
        onnxjit.InvalidArgument, match=r"\[ONNXRuntimeError\] : 2 : INVALID_ARGUMENT : .*nothing"
    ):
        session.run(["nothing"], FEEDS)


def test_a_wrong_guess_costs_one_more_variant():
    model = parse("g (float[n, n] a, float[m] b) => (float[n, n] y) { y = Add(a, b) }")
    shapes = [
        ((3, 3), (3,)),
        ((2, 5), (5,)),
        ((4, 6), (6,)),
        ((7, 7), (7,)),
        ((2, 3), (1,)),
        ((5, 4), (1,)),
    ]
    assert compilations(agree(model, *({"a": noise(*a), "b": noise(*b)} for a, b in shapes))) == 3


def test_axes_may_be_computed_from_data():
    model = parse(
        """
        g (float[a, b] x, float[n] votes) => (float[?] y) {
            total = ReduceSum(votes)
            axes = Cast<to = 7>(total)
            y = ReduceSum<keepdims = 0>(x, axes)
        }
        """
    )
    feeds = [
        {"x": noise(3, 5), "votes": np.full(2000, vote, np.float32)} for vote in (0, 0.0006, 0)
    ]
    agree(model, *feeds)


def test_an_initializer_that_is_an_input_may_be_fed():
    model = parse("g (float[2] x, float[2] w) => (float[2] y) { y = Add(x, w) }", w=noise(2))
    session = agree(model, {"x": noise(2)}, {"x": noise(2), "w": noise(2, seed=1)}, {"x": noise(2)})
    assert [x.name for x in session.get_inputs()] == ["x"]


def test_an_absurd_allocation_raises():
    session = load(parse("g (int64[2] shape) => (float[?, ?] y) { y = ConstantOfShape(shape) }"))
    for length in 2**24, 2**40:
        with pytest.raises(onnxjit.RuntimeException, match="ConstantOfShape"):
            session.run(None, {"shape": np.int64([length, length])})
    assert session.run(None, {"shape": np.int64([2, 3])})[0].shape == (2, 3)


def test_an_unknown_provider_warns():
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = onnxjit.InferenceSession(
            LOOKUP.SerializeToString(), providers=["CUDAExecutionProvider"]
        )
    assert session.get_providers() == ["CPUExecutionProvider"]
