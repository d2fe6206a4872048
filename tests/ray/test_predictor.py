import datetime
import pickle
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest

from onnxjit.core.errors import InvalidArgument
from tests.models import load, parse

pytest.importorskip("ray")
import pyarrow as pa

from onnxjit.ray import PortableModel, Predictor

GRID = np.arange(12, dtype=np.float32).reshape(2, 2, 3)


@pytest.fixture
def predictor(tmp_path):
    def make(model, **options):
        onnx.save(parse(model) if isinstance(model, str) else model, tmp_path / "m.onnx")
        return Predictor(PortableModel(tmp_path / "m.onnx"), **options)

    return make


def identity(declared):
    return f"m ({declared} x) => ({declared} y) {{ y = Identity(x) }}"


@pytest.mark.parametrize(
    ("declared", "column", "expected"),
    [
        ("float[n]", [1.5, float("inf")], None),
        ("float[n, 1]", [1, 2], [[1], [2]]),
        ("float[n]", [[1.0], [2.0]], [1, 2]),
        ("int64[n, m]", [[2**62 + 1, 0], [-1, 3]], None),
        ("uint8[n]", [0, 255], None),
        ("bool[n]", [True, False], None),
        ("float16[n]", [1.5, 2], None),
        ("bfloat16[n]", [1.5, 2], None),
        ("float[n, m]", pa.array([[], []], pa.list_(pa.float32())), [[], []]),
        ("string[n, 1]", pa.array(["a", "é"]).dictionary_encode(), [["a"], ["é"]]),
        ("float[n, 2, 3]", GRID.tolist(), None),
        ("float[n, 2, 3]", GRID.reshape(2, 6).tolist(), GRID.tolist()),
        ("float[n, a, b]", pa.FixedShapeTensorArray.from_numpy_ndarray(GRID), GRID.tolist()),
        (
            "float[n, a, b]",
            pa.FixedShapeTensorArray.from_numpy_ndarray(GRID.transpose(0, 2, 1)),
            GRID.transpose(0, 2, 1).tolist(),
        ),
        ("float[n, 1]", pa.array([[0], [1], [2]], pa.list_(pa.int8(), 1))[1:], [[1], [2]]),
        ("int64[2]", [1, 2, 3, 4, 5], None),
    ],
)
def test_columns_become_tensors_and_back(predictor, declared, column, expected):
    result = predictor(identity(declared))(pa.table({"x": column}))
    assert result.column_names == ["x", "y"]
    assert result["y"].to_pylist() == (expected or column)


@pytest.mark.parametrize(
    ("declared", "column", "message"),
    [
        ("float[n]", [1.0, None], "holds nulls"),
        ("float[n, m]", [[1.0], None], "holds nulls"),
        ("float[n, m]", [[1.0], [None]], "holds nulls"),
        ("float[n, m]", [[1.0], [1.0, 2.0]], "lists of 1 and of 2"),
        ("float[n, 3]", [[1.0, 2.0]], r"has shape \[1, 2\]"),
        ("float[n]", ["1"], "holds text, but input 'x' is float32"),
        ("float[n]", [1e300], "holds 1e.300"),
        ("float[n]", [datetime.date(2020, 1, 1)], "holds datetime64"),
        ("string[n]", [{"a": "b"}], "which no model takes"),
        ("string[n]", [1], "holds int64"),
        ("int64[n]", [1.5], "holds float64"),
        ("uint8[n]", [256], "holds 256"),
        ("uint64[n]", [-1], "holds -1"),
        ("float", [1.0], "no axis of rows"),
    ],
)
def test_columns_that_do_not_suit_are_refused(predictor, declared, column, message):
    with pytest.raises((ValueError, InvalidArgument), match=message):
        predictor(identity(declared))(pa.table({"x": column}))


def test_numpy_batches(predictor):
    rows = np.empty(2, object)
    rows[:] = list(GRID)
    run = predictor(identity("float[n, 2, 3]"), columns={"x": "grid"}, keep=["id"])
    for column in (GRID, GRID.astype(np.float64), rows):
        result = run({"id": np.arange(2), "grid": column})
        assert list(result) == ["id", "y"]
        np.testing.assert_array_equal(result["y"], GRID, strict=True)
    with pytest.raises(ValueError, match="nulls"):
        predictor(identity("string[n]"))({"x": np.array(["a", None], object)})


def test_a_classifier_over_several_columns(predictor, rng):
    from skl2onnx import to_onnx
    from sklearn.linear_model import LogisticRegression

    x = rng.standard_normal((20, 3), np.float32)
    model = to_onnx(LogisticRegression().fit(x, np.where(x[:, 0] > 0, "yes", "no")), x)
    table = pa.table({"rest": x[:, 1:].tolist(), "first": x[:, 0]})
    result = predictor(model, columns={"X": ["first", "rest"]})(table)
    labels, chances = load(model, onnxruntime).run(None, {"X": x})
    assert result["output_label"].to_pylist() == list(labels)
    for got, want in zip(result["output_probability"].to_pylist(), chances, strict=True):
        assert dict(got) == pytest.approx(want, abs=1e-5)


def test_outputs_need_a_value_for_each_row(predictor):
    text = "m (float[n] x) => (float[n] y, float[1] sum) { y = Neg(x)  sum = ReduceSum(x) }"
    table = pa.table({"x": [1.0, 2.0]})
    with pytest.raises(ValueError, match="output 'sum' does not have a row for each"):
        predictor(text)(table)
    assert predictor(text, outputs=["y"])(table)["y"].to_pylist() == [-1, -2]


def test_a_model_travels_with_its_external_data(tmp_path, rng):
    weights = rng.standard_normal(500, np.float32)
    model = parse("m (float[n, 500] x) => (float[n, 500] y) { y = Add(x, w) }", w=weights)
    (folder := tmp_path / "model").mkdir()
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="weights")
    assert (folder / "weights").stat().st_size == weights.nbytes
    sent = pickle.dumps(PortableModel(folder / "m.onnx"))
    shutil.rmtree(folder)
    result = Predictor(pickle.loads(sent))({"x": np.zeros((1, 500))})
    np.testing.assert_array_equal(result["y"][0], weights)
