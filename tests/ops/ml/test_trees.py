import operator
from functools import partial

import numpy as np
import pytest
from onnx.numpy_helper import from_array
from scipy.special import expit, softmax

from onnxjit.core.errors import InvalidArgument, InvalidGraph
from tests import forests
from tests.functions import assert_close
from tests.models import agree, compilations, kernel_kinds, load, one_node

STUMP = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [0, 0, 0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_values": [0.5, 0, 0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
    "target_treeids": [0, 0],
    "target_nodeids": [1, 2],
    "target_ids": [0, 0],
    "target_weights": [1.0, 0.0],
    "n_targets": 1,
}


def ensemble(kind, x, **attributes):
    outputs, opset = 1 + (kind == "Classifier"), 3 if kind else 5
    return one_node(f"TreeEnsemble{kind}", [x], outputs, opset, "ai.onnx.ml", **attributes)


def agree_on_batches(kind, features, dtype, **attributes):
    batches = [{"x0": forests.rows(count, features, dtype)} for count in (150, 1, 7)]
    session = agree(ensemble(kind, batches[0]["x0"], **attributes)[0], *batches)
    assert compilations(session) == 1


@pytest.mark.parametrize(
    ("leaves", "features", "targets", "dtype", "aggregate", "transform"),
    [
        (20, 5, 1, np.float32, "SUM", "LOGISTIC"),
        (70, 900, 1, np.float64, "AVERAGE", "NONE"),
        (40, 5, 3, np.float32, "MIN", "SOFTMAX"),
        (8, 5, 21, np.float32, "MAX", "SOFTMAX_ZERO"),
    ],
)
def test_regressors(leaves, features, targets, dtype, aggregate, transform):
    trees = forests.grow(13, leaves, features, range(6))
    lists = forests.by_id(*trees, "target", range(targets // 2, targets))
    settings = {"aggregate_function": aggregate, "post_transform": transform}
    base = [0.25 * (target >= targets // 2) for target in range(targets)]
    agree_on_batches(
        "Regressor", features, dtype, n_targets=targets, base_values=base, **lists, **settings
    )


@pytest.mark.parametrize(
    ("leaves", "dtype", "aggregate"),
    [(16, np.float32, 0), (60, np.float64, 2), (60, np.float32, 3)],
)
def test_sets_and_leaves_that_vote_for_different_targets(leaves, dtype, aggregate):
    trees = forests.grow(7, leaves, 4, range(7))
    lists = forests.by_position(*trees, 6, dtype, per_tree=leaves <= 32)
    agree_on_batches("", 4, dtype, aggregate_function=aggregate, **lists)


@pytest.mark.parametrize(("transform", "formula"), [(1, partial(softmax, axis=1)), (2, expit)])
def test_transforms_have_the_numbers_of_the_specification(transform, formula):
    """onnxruntime 1.32 has these two the other way round."""
    lists = forests.by_position(*forests.grow(5, 9, 4), 3, np.float16)
    x = forests.rows(20, 4, np.float16)
    [scores], [result] = (
        load(ensemble("", x, post_transform=number, **lists)[0]).run(None, {"x0": x})
        for number in (0, transform)
    )
    assert_close(result, formula(np.float32(scores)).astype(np.float16), 2e-3)


@pytest.mark.parametrize(
    ("labels", "voted", "low", "base", "transform"),
    [
        ([5, 9], [0], 0, None, "NONE"),
        ([5, 9], [0], -1, [0.1], "SOFTMAX"),
        (["no", "yes"], [0], -1, [0.1], "LOGISTIC"),
        ([5, 9], [1], 0, None, "SOFTMAX"),
        (["a", "b", "c"], [0, 1, 2], 0.2, [0.1, 0.0, -0.1], "PROBIT"),
    ],
)
def test_classifiers(labels, voted, low, base, transform):
    lists = forests.by_id(*forests.grow(9, 12, 3), "class", voted, low)
    lists["classlabels_strings" if isinstance(labels[0], str) else "classlabels_int64s"] = labels
    x = forests.rows(80, 3)
    model, feeds = ensemble("Classifier", x, base_values=base, post_transform=transform, **lists)
    agree(model, feeds, tolerance=1e-3 if transform == "PROBIT" else 2e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_comparisons_are_exact_whatever_the_types(dtype):
    """Python compares its integers and floats exactly."""
    splits = [0.1, -0.1, 0.0, -3.0, 2.0**24 + 1, 2.0**53, -(2.0**31), -(2.0**63), 2.0**63, 1e300]
    splits += [np.inf, -np.inf, np.nan]
    tests = [operator.le, operator.lt, operator.ge, operator.gt, operator.eq, operator.ne]
    cases = [(mode, split) for mode in range(6) for split in splits]
    if np.dtype(dtype).kind == "f":
        with np.errstate(over="ignore"):
            near = np.array(splits[:-1]).astype(dtype)
            x = np.concatenate(
                [near, np.nextafter(near, dtype(np.inf)), np.nextafter(near, dtype(-np.inf))]
            )
    else:
        limits = np.iinfo(dtype)
        x = np.array(
            [
                min(max(int(s) + step, limits.min), limits.max)
                for s in splits[:-3]
                for step in (-1, 0, 1)
            ],
            dtype,
        )
    branches = [[0, mode, 0.0, 0, -1, -1] for mode, _ in cases]
    lists = forests.by_id(branches, range(len(cases)), "target", [0])
    lists["target_ids"], lists["target_weights"] = lists["target_treeids"], [1.0, 0.0] * len(cases)
    values = from_array(np.repeat([split for _, split in cases], 3))
    lists |= {"nodes_values": None, "nodes_values_as_tensor": values, "n_targets": len(cases)}
    model, feeds = ensemble("Regressor", x[:, None], **lists)
    expected = [[tests[mode](number, split) for mode, split in cases] for number in x.tolist()]
    np.testing.assert_array_equal(load(model).run(None, feeds)[0], expected)


def chain(length, mode):
    """Each branch leads to one shared leaf if its test holds, and otherwise to the next branch."""
    return STUMP | {
        "nodes_treeids": [0] * (length + 2),
        "nodes_nodeids": range(length + 2),
        "nodes_featureids": [0] * (length + 2),
        "nodes_modes": [mode] * length + ["LEAF"] * 2,
        "nodes_values": [2.0 * n for n in range(length + 2)],
        "nodes_truenodeids": [length + 1] * length + [0, 0],
        "nodes_falsenodeids": [*range(1, length + 1), 0, 0],
        "target_nodeids": [length + 1, length],
    }


@pytest.mark.parametrize(("mode", "kind"), [("EQ", "mask_trees"), ("LEQ", "walk_trees")])
def test_chains_deeper_than_the_stack(mode, kind):
    x = np.float32([[-1], [0], [1], [2222], [3998], [3999], [4000], [np.nan]])
    model, feeds = ensemble("Regressor", x, **chain(2000, f"BRANCH_{mode}"))
    session = load(model)
    expected = np.isin(x, range(0, 4000, 2)) if mode == "EQ" else x <= 3998
    np.testing.assert_array_equal(session.run(None, feeds)[0], expected)
    assert kind in kernel_kinds(session)


def test_a_tree_may_be_one_leaf():
    lists = forests.by_id([], [-1, -1], "target", [1])
    agree(*ensemble("Regressor", np.float32([[1, 2]]), n_targets=2, **lists))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [7, 0, 0]}, "tree 0 has no node 7"),
        ({"nodes_truenodeids": [-1, 0, 0]}, "cannot have a node -1"),
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_nodeids": [0, 1, 1]}, "two nodes 1"),
        ({"nodes_featureids": [-1, 0, 0]}, "feature -1"),
        ({"nodes_featureids": [0]}, "nodes_featureids has 1 values"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, "BRANCH"),
        ({"target_ids": [0, 1]}, "target 1"),
        ({"target_treeids": [0, 4]}, "tree 4 has no node 2"),
        ({"n_targets": 1 << 40}, "number of targets"),
        ({"base_values": [1.0, 2.0]}, "base_values"),
        ({"post_transform": "SQUARE"}, "SQUARE"),
    ],
)
def test_bad_tables_are_refused_on_loading(change, message):
    with pytest.raises(InvalidGraph, match=message):
        load(ensemble("Regressor", np.float32([[0]]), **STUMP | change)[0])


@pytest.mark.parametrize("name", ["tree_roots", "nodes_truenodeids", "nodes_falsenodeids"])
@pytest.mark.parametrize("link", [-1, 2])
def test_bad_positions_are_refused_on_loading(name, link):
    lists = forests.by_position(*forests.grow(1, 2, 1), 1) | {name: [link]}
    with pytest.raises(InvalidGraph, match=r"negative|out of range"):
        load(ensemble("", np.float32([[0]]), **lists)[0])


def test_rows_must_have_every_feature_that_is_tested():
    model, feeds = ensemble(
        "Regressor", np.float32([[0, 0]]), **STUMP | {"nodes_featureids": [2, 0, 0]}
    )
    with pytest.raises(InvalidArgument, match="test 3 features, but rows have 2"):
        load(model).run(None, feeds)
