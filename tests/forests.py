"""Random ensembles of trees, in the attributes of both generations of ONNX's operators."""

import numpy as np
from onnx.numpy_helper import from_array

MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER"]
LEVELS = np.arange(-6, 7) / 2
"""Thresholds and features are drawn from the same few values, so that they often meet."""


def grow(trees, leaves, features, modes=(0,), seed=0):
    """Branches as [feature, mode, split, missing, false, true], and roots. A link is `~leaf`."""
    rng, branches, count = np.random.default_rng(seed), [], 0

    def subtree(size):
        nonlocal count
        if size == 1:
            count += 1
            return -count
        number, left = len(branches), int(rng.integers(1, size))
        test = rng.integers(features), rng.choice(modes), rng.choice(LEVELS), rng.integers(2)
        branches.append([x.item() for x in test])
        branches[number] += [subtree(left), subtree(size - left)]
        return number

    roots = [subtree(int(rng.integers(2, leaves + 1)) if n else leaves) for n in range(trees)]
    return branches, roots


def by_position(branches, roots, targets, dtype=np.float32, per_tree=False):
    """For TreeEnsemble. Each leaf votes for one target: with `per_tree`, its tree's."""
    rng = np.random.default_rng(1)
    features, modes, splits, missing, *links = zip(*branches)
    owner = np.searchsorted(roots, range(len(branches)), "right") - 1
    target_of = rng.integers(targets, size=len(branches) + len(roots))
    if per_tree:
        for side in np.array(links):
            target_of[~side[side < 0]] = owner[side < 0] % targets
    sets = [[*rng.integers(1, 9, rng.integers(1, 11)), np.nan] for _ in range(modes.count(6))]
    attributes = {
        "n_targets": targets,
        "tree_roots": roots,
        "nodes_featureids": features,
        "nodes_modes": from_array(np.uint8(modes)),
        "nodes_splits": from_array(np.array(splits, dtype)),
        "nodes_missing_value_tracks_true": missing,
        "leaf_targetids": target_of.tolist(),
        "leaf_weights": from_array(rng.uniform(-1, 1, len(target_of)).astype(dtype)),
        "membership_values": from_array(np.concatenate(sets).astype(dtype)) if sets else None,
    }
    for name, side in zip(("false", "true"), links):
        attributes[f"nodes_{name}nodeids"] = [max(link, ~link) for link in side]
        attributes[f"nodes_{name}leafs"] = [int(link < 0) for link in side]
    return attributes


def by_id(branches, roots, prefix, targets, low=-1.0):
    """For the older operators. Each leaf votes for every one of `targets`."""
    nodes, votes = [], []

    def visit(tree, first, link):
        row = [tree, len(nodes) - first, 0, "LEAF", 0.0, 0, 0, 0]
        nodes.append(row)
        if link < 0:
            votes.extend((tree, row[1], target) for target in targets)
        else:
            feature, mode, split, missing, false, true = branches[link]
            true, false = (visit(tree, first, side) for side in (true, false))
            row[2:] = feature, f"BRANCH_{MODES[mode]}", split, missing, false, true
        return row[1]

    for tree, root in enumerate(roots):
        visit(tree, len(nodes), root)
    names = (
        "treeids nodeids featureids modes values missing_value_tracks_true falsenodeids truenodeids"
    )
    weights = np.random.default_rng(2).uniform(low, 1, len(votes)) / len(roots)
    return (
        {f"nodes_{name}": column for name, column in zip(names.split(), zip(*nodes))}
        | {f"{prefix}_{name}ids": ids for name, ids in zip(("tree", "node", ""), zip(*votes))}
        | {f"{prefix}_weights": weights.tolist()}
    )


def rows(count, features, dtype=np.float32):
    rng = np.random.default_rng(count)
    odd = [np.nan, np.nan, np.inf, -np.inf, -0.0] if np.dtype(dtype).kind == "f" else []
    return rng.choice([*LEVELS, *odd], (count, features)).astype(dtype)
