"""Ensembles of decision trees."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

import onnxjit.graph as g
from onnxjit.core.dtypes import FLOAT32, Array
from onnxjit.graph import Tensor
from onnxjit.ops.ml import tables
from onnxjit.ops.ml.common import (
    TRANSFORMS,
    Integers,
    Strings,
    best_label,
    binary_label,
    both_classes,
    chosen,
    either,
    operator,
    rows_of,
    transformed,
    vector,
)
from onnxjit.ops.ml.forest import Forest, Mode

_COMBINERS = {"AVERAGE": "add", "SUM": "add", "MIN": "minimum", "MAX": "maximum"}
_LEAF = -1
_MODES = {"LEAF": _LEAF} | {f"BRANCH_{mode.name}": int(mode) for mode in Mode if mode <= Mode.NEQ}


@operator("TreeEnsemble", since=5)
def tree_ensemble(
    x: Tensor, *, n_targets: int, aggregate_function: int, post_transform: int, **lists: Any
) -> Tensor:
    aggregate = chosen(dict(enumerate(_COMBINERS)), "aggregate_function", aggregate_function)
    transform = chosen(dict(enumerate(TRANSFORMS)), "post_transform", post_transform)
    scores = _aggregated(x, _linked_by_position(lists), n_targets, aggregate)
    return g.narrow(transformed(scores, transform), x.dtype)


@operator("TreeEnsembleRegressor")
def tree_ensemble_regressor(
    x: Tensor, *, n_targets: int, aggregate_function: str, post_transform: str, **lists: Any
) -> Tensor:
    scores = _aggregated(x, _linked_by_id(lists, "target"), n_targets, aggregate_function)
    if len(base := _read(lists, "base_values", np.float64)):
        scores += vector("base_values", base, n_targets, 1, dtype=scores.dtype)
    return g.cast(transformed(scores, post_transform), FLOAT32)


@operator("TreeEnsembleClassifier")
def tree_ensemble_classifier(
    x: Tensor,
    *,
    post_transform: str,
    classlabels_int64s: Integers = (),
    classlabels_strings: Strings = (),
    **lists: Any,
) -> tuple[Tensor, Tensor]:
    """Converters write two classes as votes for the first alone, which mean the second."""
    labels, forest = either(classlabels_int64s, classlabels_strings), _linked_by_id(lists, "class")
    is_binary = len(labels) == 2 and len(np.unique(forest.targets)) == 1
    count = 1 if is_binary and forest.targets[0] == 0 else len(labels)
    scores = _aggregated(x, forest, count, "SUM")
    if len(base := _read(lists, "base_values", np.float64)):
        if len(base) > len(labels):
            raise ValueError(f"there are {len(base)} base_values for {len(labels)} classes")
        scores += g.constant(np.append(base, np.zeros(count))[:count], scores.dtype)
    if not is_binary:
        return best_label(labels, scores), g.cast(transformed(scores, post_transform), FLOAT32)
    is_probability = bool((forest.weights >= 0).all()) and post_transform != "LOGISTIC"
    label = binary_label(labels, scores[:, -1:] > (0.5 if is_probability else 0))
    if count == 2:
        return label, g.cast(transformed(scores, post_transform), FLOAT32)
    pair = both_classes(scores, post_transform, is_probability=is_probability)
    return label, g.cast(pair, FLOAT32)


def _aggregated(x: Tensor, forest: Forest, targets: int, aggregate: str) -> Tensor:
    combiner = chosen(_COMBINERS, "aggregate_function", aggregate)
    scores = tables.score(rows_of(x), forest, targets, combiner)
    return scores / max(len(forest.roots), 1) if aggregate == "AVERAGE" else scores


def _read(
    lists: Mapping[str, Any], name: str, dtype: Any = np.int64, length: int | None = None
) -> Array:
    """An attribute that is a list or a tensor."""
    given = lists.get(f"{name}_as_tensor", lists.get(name, ()))
    if isinstance(given, Tensor):
        values = g.constant_value(given).astype(dtype).ravel()
    else:
        values = np.fromiter(given, dtype, len(given))
    if length not in (None, len(values)):
        raise ValueError(f"{name} has {len(values)} values, and needs {length}")
    return values


def _missing_is_true(lists: Mapping[str, Any], count: int) -> Array:
    name = "nodes_missing_value_tracks_true"
    return _read(lists, name, length=count) != 0 if lists.get(name) else np.zeros(count, bool)


def _linked_by_position(lists: Mapping[str, Any]) -> Forest:
    modes, weights = _read(lists, "nodes_modes"), _read(lists, "leaf_weights", np.float64)
    count, links = len(modes), []
    for side in "false", "true":
        positions = _read(lists, f"nodes_{side}nodeids", length=count)
        is_leaf = _read(lists, f"nodes_{side}leafs", length=count) != 0
        links.append(np.where(is_leaf, ~positions, positions))
        if (positions < 0).any():
            raise ValueError(f"nodes_{side}nodeids has a negative position")
    if ((roots := _read(lists, "tree_roots")) < 0).any():
        raise ValueError("tree_roots has a negative position")
    members, sets = (
        _read(lists, "membership_values", np.float64),
        np.flatnonzero(modes == Mode.MEMBER),
    )
    ends = np.isnan(members)
    if (given := ends.sum() + (~ends[-1:]).sum()) != len(sets):
        raise ValueError(f"membership_values has {given} sets, and needs {len(sets)}")
    return Forest(
        roots=roots,
        features=_read(lists, "nodes_featureids", length=count),
        modes=modes,
        splits=_read(lists, "nodes_splits", np.float64, count),
        missing_is_true=_missing_is_true(lists, count),
        links=np.column_stack(links),
        members=members[~ends],
        owners=sets[np.cumsum(ends)[~ends]],
        leaves=len(weights),
        voters=np.arange(len(weights)),
        targets=_read(lists, "leaf_targetids", length=len(weights)),
        weights=weights,
    )


class _Ids:
    """Finds nodes by the ids of their tree and of themselves."""

    def __init__(self, trees: Array, nodes: Array) -> None:
        keys = self._keys(trees, nodes)
        self._order = np.argsort(keys, kind="stable")
        self._sorted = np.append(keys[self._order], np.iinfo(np.int64).max)
        if (repeated := self._order[np.diff(self._sorted) == 0]).size:
            raise ValueError(f"tree {trees[repeated[0]]} has two nodes {nodes[repeated[0]]}")

    @staticmethod
    def _keys(trees: Array, nodes: Array) -> Array:
        if (wrong := (trees | nodes) >> 31 != 0).any():
            raise ValueError(f"tree {trees[wrong][0]} cannot have a node {nodes[wrong][0]}")
        return np.asarray(trees << 32 | nodes)

    def find(self, trees: Array, nodes: Array) -> Array:
        keys = self._keys(trees, nodes)
        places = np.searchsorted(self._sorted, keys)
        if (absent := self._sorted[places] != keys).any():
            raise ValueError(f"tree {trees[absent][0]} has no node {nodes[absent][0]}")
        return np.asarray(self._order[places])


def _linked_by_id(lists: Mapping[str, Any], prefix: str) -> Forest:
    """A tree's root is its first node. Votes of nodes that are not leaves count for nothing."""
    names = lists.get("nodes_modes", ())
    for name in set(names):
        chosen(_MODES, "mode", name)
    modes = np.fromiter(map(_MODES.get, names), np.int64, len(names))
    trees, nodes, features, *children = (
        _read(lists, f"nodes_{name}ids", length=len(modes))
        for name in ("tree", "node", "feature", "falsenode", "truenode")
    )
    ids, is_branch = _Ids(trees, nodes), modes != _LEAF
    link_to = np.where(is_branch, np.cumsum(is_branch) - 1, -np.cumsum(~is_branch))
    links = [link_to[ids.find(trees[is_branch], side[is_branch])] for side in children]
    weights = _read(lists, f"{prefix}_weights", np.float64)
    voting_trees, voting_nodes, targets = (
        _read(lists, f"{prefix}_{name}ids", length=len(weights)) for name in ("tree", "node", "")
    )
    voters = link_to[ids.find(voting_trees, voting_nodes)]
    counted = voters < 0
    return Forest(
        roots=link_to[np.sort(np.unique(trees, return_index=True)[1])],
        features=features[is_branch],
        modes=modes[is_branch],
        splits=_read(lists, "nodes_values", np.float64, len(modes))[is_branch],
        missing_is_true=_missing_is_true(lists, len(modes))[is_branch],
        links=np.column_stack(links),
        members=np.zeros(0),
        owners=np.zeros(0, np.int64),
        leaves=int((~is_branch).sum()),
        voters=~voters[counted],
        targets=targets[counted],
        weights=weights[counted],
    )
