"""The operators of classical pipelines. The main benchmark has trained trees."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import numpy_helper

from benchmarks.sweep.cases import Case, Sizes, below, floats

_FEATURES, _VECTORS, _TREES, _DEPTH = 32, 100, 50, 5


def _numbers(count: int) -> list[float]:
    return np.random.default_rng(count).normal(size=count).tolist()


def _case(name: str, *inputs: Any, **attributes: Any) -> Case:
    return Case(f"ai.onnx.ml.{name}", *inputs, **attributes)


def _forest(leaf: str) -> dict[str, list[Any]]:
    """Complete trees, with each node's children at twice its number plus one and two."""
    inner = 2**_DEPTH - 1
    trees, nodes = np.indices([_TREES, 2 * inner + 1]).reshape(2, -1)
    is_leaf = nodes >= inner
    lists = {
        "nodes_treeids": trees,
        "nodes_nodeids": nodes,
        "nodes_featureids": (trees + nodes) % _FEATURES,
        "nodes_values": _numbers(len(nodes)),
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_truenodeids": np.where(is_leaf, 0, 2 * nodes + 1),
        "nodes_falsenodeids": np.where(is_leaf, 0, 2 * nodes + 2),
        f"{leaf}_treeids": trees[is_leaf],
        f"{leaf}_nodeids": nodes[is_leaf],
        f"{leaf}_ids": trees[is_leaf] % 3,
        f"{leaf}_weights": _numbers(is_leaf.sum()),
    }
    return {name: np.asarray(values).tolist() for name, values in lists.items()}


def _forest_by_branches() -> dict[str, Any]:
    """The same trees as TreeEnsemble lists them, with branches and leaves numbered apart."""
    inner = 2**_DEPTH - 1
    trees, nodes = np.indices([_TREES, inner]).reshape(2, -1)
    lists = {
        "tree_roots": inner * np.arange(_TREES),
        "nodes_featureids": (trees + nodes) % _FEATURES,
    }
    for side, children in ("true", 2 * nodes + 1), ("false", 2 * nodes + 2):
        lists[f"nodes_{side}leafs"] = is_leaf = (children >= inner).astype(int)
        lists[f"nodes_{side}nodeids"] = trees * (inner + is_leaf) + children - inner * is_leaf
    lists["leaf_targetids"] = np.arange(_TREES).repeat(inner + 1) % 3
    tensors = {
        "nodes_modes": np.zeros(len(nodes), np.uint8),
        "nodes_splits": floats(*_numbers(len(nodes))),
        "leaf_weights": floats(*_numbers(_TREES * (inner + 1))),
    }
    listed = {name: values.tolist() for name, values in lists.items()}
    return listed | {name: numpy_helper.from_array(x) for name, x in tensors.items()}


def cases(sizes: Sizes) -> Iterator[Case]:
    rows = sizes.table[0]
    x, ids, each = (rows, _FEATURES), below(50, rows), _numbers(_FEATURES)
    yield _case("Scaler", x, offset=each, scale=each)
    yield _case("Binarizer", x)
    yield _case("Imputer", x, imputed_value_floats=each, replaced_value_float=np.nan)
    yield from (_case("Normalizer", x, norm=norm) for norm in ("L2", "MAX"))
    yield _case("ArrayFeatureExtractor", x, [3, 1, 20, 7])
    yield _case("FeatureVectorizer", x, (rows, 5), inputdimensions=[_FEATURES, 5])
    yield _case("OneHotEncoder", ids, cats_int64s=range(50))
    yield _case("LabelEncoder", ids, keys_int64s=range(50), values_floats=_numbers(50))
    yield _case("LinearRegressor", x, coefficients=each, intercepts=[1.0])
    linear = {"coefficients": _numbers(3 * _FEATURES), "intercepts": _numbers(3)}
    labels = {"outputs": 2, "classlabels_ints": [0, 1, 2]}
    yield _case("LinearClassifier", x, post_transform="SOFTMAX", **linear, **labels)
    kernel = {
        "kernel_type": "RBF",
        "kernel_params": [0.02, 0, 0],
        "support_vectors": _numbers(_VECTORS * _FEATURES),
    }
    yield _case(
        "SVMRegressor", x, coefficients=_numbers(_VECTORS), rho=[0.0], n_supports=_VECTORS, **kernel
    )
    votes = {"coefficients": _numbers(2 * _VECTORS), "rho": _numbers(3)}
    yield _case("SVMClassifier", x, vectors_per_class=[30, 30, 40], **votes, **kernel, **labels)
    yield _case("TreeEnsembleRegressor", x, n_targets=3, **_forest("target"))
    yield _case(
        "TreeEnsembleClassifier", x, outputs=2, classlabels_int64s=[0, 1, 2], **_forest("class")
    )
    yield _case("TreeEnsemble", x, opset=22, n_targets=3, **_forest_by_branches())
    yield Case("com.microsoft.MurmurHash3", below(1 << 30, *sizes.table, dtype="int32"))
