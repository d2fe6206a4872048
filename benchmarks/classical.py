"""Trees and small models, trained by scikit-learn and LightGBM on synthetic tables."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx

FEATURES = 32


def table(rows: int) -> dict[str, np.ndarray]:
    return {"X": np.random.default_rng(rows).standard_normal((rows, FEATURES), np.float32)}


def _trained(estimator: Any, classes: int = 0) -> Any:
    """On a noisy function of the features, cut into classes of equal size if there are any."""
    x, rng = table(4000)["X"], np.random.default_rng(0)
    y = np.sin(2 * x[:, 0]) + x @ rng.standard_normal(FEATURES) / 6 + rng.normal(0, 0.3, len(x))
    return estimator.fit(x, y.argsort().argsort() * classes // len(y) if classes else y)


def _converted(estimator: Any, classes: int = 0) -> onnx.ModelProto:
    from skl2onnx import to_onnx

    options = {"zipmap": False} if classes else None
    return to_onnx(_trained(estimator, classes), table(1)["X"], options=options)


def boosted() -> onnx.ModelProto:
    from lightgbm import LGBMRegressor
    from onnxmltools import convert_lightgbm
    from onnxmltools.convert.common.data_types import FloatTensorType

    inputs = [("X", FloatTensorType([None, FEATURES]))]
    return convert_lightgbm(
        _trained(LGBMRegressor(n_estimators=400, verbose=-1)), "boosted", inputs
    )


def forest(classes: int) -> onnx.ModelProto:
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    kind = RandomForestClassifier if classes else RandomForestRegressor
    return _converted(kind(60, max_features="sqrt", random_state=0), classes)


def perceptron() -> onnx.ModelProto:
    from sklearn.neural_network import MLPClassifier

    return _converted(MLPClassifier((64, 32), early_stopping=True, random_state=0), 8)


def support_vectors() -> onnx.ModelProto:
    from sklearn.svm import SVC

    return _converted(SVC(), 2)


MODELS: dict[str, tuple[Callable[[], onnx.ModelProto], list[int]]] = {
    "trees.boosted": (boosted, [1, 10, 1000]),
    "trees.forest_classifier": (partial(forest, 8), [1, 1000]),
    "trees.forest_regressor": (partial(forest, 0), [100]),
    "small.perceptron": (perceptron, [1]),
    "small.support_vectors": (support_vectors, [1]),
}
"""With the numbers of rows that each is timed on."""
