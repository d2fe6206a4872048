import numpy as np
import pytest
from onnx.numpy_helper import from_array

from onnxjit.core.errors import ERRORS
from tests.functions import noise
from tests.models import agree, load, one_node

X = noise(5, 3)
WHOLE = np.int64([[1, -2, 0], [7, 1, 2**40]])
WORDS = np.array([["a", "w7"], ["", "w299"]], object)
MANY = [f"w{n}" for n in range(300)]
TEXT = {"classlabels_strings": ["no", "yes"]}
SIX = noise(6).tolist()
SUPPORTS = {"support_vectors": SIX, "kernel_params": [0.5, 0.25, 3.0], "rho": [0.1]}
PAIR = SUPPORTS | TEXT | {"vectors_per_class": [1, 1], "coefficients": [1.0, -0.5]}
CATEGORIES = {"cats_int64s": [7, 1], "cats_strings": ["a", "w7"]}

CASES = [
    ("Scaler", [WHOLE], {"offset": [1.0], "scale": [0.5]}),
    ("Scaler", [np.float64(X)], {"offset": SIX[:3], "scale": SIX[3:]}),
    ("Imputer", [WHOLE], {"imputed_value_int64s": [4, 5, 6], "replaced_value_int64": 1}),
    ("Imputer", [np.float32([[np.nan, 0]])], {"imputed_value_floats": [4.0], "replaced_value_float": np.nan}),
    ("Binarizer", [X], {"threshold": 0.25}),
    *(("Normalizer", [np.float64([[-1, -3], [0, 0], [1, -4]])], {"norm": n}) for n in ("MAX", "L1", "L2")),
    ("ArrayFeatureExtractor", [WORDS[0], np.int64([[1], [0], [1]])], {}),
    ("ArrayFeatureExtractor", [noise(2, 2, 3), np.int64([2, 0])], {}),
    ("FeatureVectorizer", [WHOLE, WHOLE], {"inputdimensions": [2, 4]}),
    ("CategoryMapper", [WHOLE], CATEGORIES),
    ("CategoryMapper", [WORDS], CATEGORIES),
    ("OneHotEncoder", [np.float32([[1.5, 7], [3, 1]])], {"cats_int64s": [7, 1]}),
    ("OneHotEncoder", [WORDS], {"cats_strings": MANY}),
    ("LabelEncoder", [WORDS], {"opset": 1, "classes_strings": ["w7", "a"]}),
    ("LabelEncoder", [WHOLE], {"opset": 2, "keys_int64s": [1, 7, 1], "values_floats": SIX[:3]}),
    ("LabelEncoder", [np.arange(-3, 910)], {"opset": 2, "keys_int64s": range(900, 0, -3), "values_strings": MANY}),
    (
        "LabelEncoder",
        [np.float64([np.nan, -0.0, 2, 3])],
        {
            "opset": 4,
            "keys_tensor": from_array(np.float64([2, np.nan, 0])),
            "values_tensor": from_array(np.int64([2**62 + 1, 5, 6])),
            "default_tensor": from_array(np.int64([9])),
        },
    ),
    ("LinearRegressor", [X], {"coefficients": SIX, "targets": 2, "post_transform": "LOGISTIC"}),
    ("LinearClassifier", [X], TEXT | {"coefficients": SIX[:3], "intercepts": [0.5]}),
    ("LinearClassifier", [WHOLE], TEXT | {"coefficients": SIX, "intercepts": [0.5, 1.0], "post_transform": "SOFTMAX"}),
    ("SVMRegressor", [X], SUPPORTS | {"coefficients": [1.0, -2.0], "n_supports": 2, "kernel_type": "POLY"}),
    ("SVMRegressor", [X], SUPPORTS | {"coefficients": SIX[:3], "one_class": 1}),
    ("SVMClassifier", [X], PAIR | {"kernel_type": "SIGMOID"}),
    ("SVMClassifier", [X], PAIR | {"post_transform": "LOGISTIC"}),
    ("CDist", [np.float64(X), np.float64(noise(20, 3))], {"domain": "com.microsoft", "metric": "euclidean"}),
]  # fmt: skip


def node(name, inputs, attributes):
    settings = {"opset": 1, "domain": "ai.onnx.ml"} | attributes
    return one_node(name, inputs, 1 + name.endswith("Classifier"), **settings)


@pytest.mark.parametrize("case", CASES, ids=[name for name, *_ in CASES])
def test_agrees_with_onnxruntime(case):
    agree(*node(*case))


@pytest.mark.parametrize(
    ("name", "x", "attributes", "expected"),
    [
        ("Binarizer", np.int64([2**60, 2**60 + 1]), {"threshold": 2.0**60}, [0, 1]),
        ("Binarizer", np.int32([-1, 0]), {"threshold": -0.5}, [0, 1]),
        ("Binarizer", np.int32([-(2**31)]), {"threshold": -1e20}, [1]),
        (
            "LabelEncoder",
            np.int64([1]),
            {"opset": 4, "keys_int64s": [1, 1], "values_int64s": [2, 3]},
            [3],
        ),
    ],
)
def test_follows_the_specification_where_onnxruntime_does_not(name, x, attributes, expected):
    model, feeds = node(name, [x], attributes)
    np.testing.assert_array_equal(load(model).run(None, feeds)[0], expected)


@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "message"),
    [
        ("Scaler", [X], {"offset": [1.0, 2.0]}, "offset has 2 values"),
        ("OneHotEncoder", [WHOLE], {"cats_int64s": [1], "zeros": 0}, "unknown category"),
        ("ArrayFeatureExtractor", [X, np.int64([3])], {}, "out of range"),
        (
            "LabelEncoder",
            [X],
            {"opset": 2, "keys_int64s": [1], "values_int64s": [1]},
            "the keys are int64",
        ),
        ("LinearRegressor", [X], {"coefficients": SIX}, "cannot multiply"),
        ("SVMClassifier", [X], PAIR | {"vectors_per_class": [1, 2]}, "support vectors"),
    ],
)
def test_mistakes_are_named(name, inputs, attributes, message):
    model, feeds = node(name, inputs, attributes)
    with pytest.raises(ERRORS, match=message):
        load(model).run(None, feeds)
