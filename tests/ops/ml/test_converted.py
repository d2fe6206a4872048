"""Models as skl2onnx writes them."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from sklearn import datasets, ensemble, impute, linear_model, neighbors, preprocessing, svm
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline

from tests.models import agree, compilations

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

ESTIMATORS = {
    "logistic": make_pipeline(
        impute.SimpleImputer(), preprocessing.StandardScaler(), linear_model.LogisticRegression()
    ),
    "forest": ensemble.RandomForestClassifier(7, min_samples_leaf=2, random_state=0),
    "boosting": ensemble.GradientBoostingClassifier(n_estimators=6, random_state=0),
    "svc": svm.SVC(probability=True, random_state=0),
    "svr": svm.SVR(),
    "neighbours": neighbors.KNeighborsRegressor(3),
}


@pytest.mark.parametrize(
    ("name", "classes"),
    [*((name, 4) for name in ESTIMATORS), ("forest", 2), ("boosting", 2), ("svc", 2)],
)
def test_agrees_with_onnxruntime(name, classes):
    x, y = datasets.make_classification(300, 8, n_informative=5, n_classes=classes, random_state=0)
    x, estimator = x.astype(np.float32), ESTIMATORS[name]
    estimator.fit(x[:200], y[:200])
    options = {"zipmap": False} if is_classifier(estimator) else None
    model = to_onnx(
        estimator, x[:1], options={"optim": "cdist"} if name == "neighbours" else options
    )
    assert compilations(agree(model, {"X": x[200:]}, {"X": x[:1]})) == 1
