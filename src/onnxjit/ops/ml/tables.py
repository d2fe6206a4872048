"""Lays a forest out as the tables of `g.Trees`, in whole-array steps: a forest may be millions of nodes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

import onnxjit.graph as g
from onnxjit.core import dtypes
from onnxjit.core.dtypes import FLOAT32, FLOAT64, Array, DType
from onnxjit.graph import Tensor
from onnxjit.graph.scalars import SCALARS
from onnxjit.ops.ml.forest import Forest, Mode
from onnxjit.ops.ml.keys import constant_keys, keys_of, nearest_keys

_MOST_WORDS = 1 << 29
_MOST_TARGETS = 1 << 24
_MASK_BITS = 32
_BUNDLE = 16
_WORTH_GATHERING = 8
"""Features are picked out of a row if fewer than one in this many are tested."""


def score(x: Tensor, forest: Forest, targets: int, combiner: str) -> Tensor:
    """[row, target], in floats as wide as the input. A target that gets no vote scores zero."""
    if not 1 <= targets <= _MOST_TARGETS:
        raise ValueError(f"the number of targets is {targets}, and must be 1 to {_MOST_TARGETS}")
    forest.check(targets)
    needed = int(forest.features.max(initial=0)) + 1
    g.require(
        x.shape[1] >= needed, "the trees test {} features, but rows have {}", needed, x.shape[1]
    )
    x, forest = g.widen(x), forest.with_sets()
    dtype = FLOAT64 if x.dtype.bits == 64 else FLOAT32
    tests, leaves = _Tests(x, forest), _Leaves.of(forest, dtype, targets, combiner)
    masks = _masks(forest, tests, leaves, targets)
    kind = g.SmallTrees if masks else g.Trees
    tables = map(g.constant, [*_linked(forest, tests, leaves), *masks])
    scores = g.apply(kind(dtype, targets, leaves.width, combiner), *tables, *tests.keys)
    nothing = dtype.identity(combiner)
    if combiner == "add" or (forest.weights == nothing).any():
        return scores
    return g.where(scores.equals(nothing), 0, scores)


class _Tests:
    """Each branch as a threshold on a column of keys. A set has a column of its own, of 0 and 1."""

    def __init__(self, x: Tensor, forest: Forest) -> None:
        self.dtype = dtypes.integer(x.dtype.bits)
        self.keys: list[Tensor] = []
        self.columns = np.zeros(len(forest.modes), np.int64)
        self._x, self._forest = x, forest
        modes, is_set = forest.modes, forest.modes == Mode.MEMBER
        self.thresholds, error = nearest_keys(forest.splits, x.dtype)
        lower = (error > 0) | ((error == 0) & ((modes == Mode.LT) | (modes == Mode.GTE)))
        true_is_high = (modes == Mode.GTE) | (modes == Mode.GT)
        # A test that no number passes, or that all do, is one that no number's key is greater than.
        undefined = np.isnan(forest.splits)
        always_greater = ~undefined & lower & (self.thresholds == self.dtype.lowest)
        true_is_high = (true_is_high ^ always_greater) | undefined | is_set
        self.thresholds = self.thresholds - lower
        self.thresholds[undefined | always_greater] = self.dtype.highest - x.dtype.is_float
        self.thresholds[is_set] = self.dtype.highest  # which stays for a set that is empty
        self.links = np.where(true_is_high[:, None], forest.links, forest.links[:, ::-1])
        nan_is_high = (forest.missing_is_true == true_is_high) & x.dtype.is_float
        for high in False, True:
            self._add_features(np.flatnonzero(~is_set & (nan_is_high == high)), high)
        self._add_sets()
        self.keys = self.keys or [keys_of(x[:, :1])]  # leaves read the first column

    def _add(self, branches: Array, columns: Array, keys: Tensor) -> None:
        self.columns[branches] = columns + sum(piece.shape[1] for piece in self.keys)
        self.keys.append(keys)

    def _add_features(self, branches: Array, nan_is_high: bool) -> None:
        if not len(branches):
            return
        x, features = self._x, self._forest.features[branches]
        used, columns = np.unique(features, return_inverse=True)
        if len(used) * _WORTH_GATHERING < (count := int(used[-1]) + 1):
            values = g.take(x, g.constant(used), 1)
        else:
            values, columns = g.window_of(x, [0, 0], [x.shape[0], count]), features
        self._add(branches, columns, keys_of(values, nan_is_high=nan_is_high))

    def _add_sets(self) -> None:
        """Sets of about one size are padded to the same, by repeating a member."""
        x, forest = self._x, self._forest
        members, error = nearest_keys(forest.members, x.dtype)
        possible = (error == 0) & ~np.isnan(forest.members)
        members, owners = members[possible], forest.owners[possible]
        if x.dtype.is_float:
            missing = np.flatnonzero(forest.missing_is_true & (forest.modes == Mode.MEMBER))
            nans = constant_keys(np.full(len(missing), np.nan, x.dtype.numpy))
            members, owners = np.append(members, nans), np.append(owners, missing)
        order = np.lexsort((members, owners))
        branches, starts, sizes = np.unique(owners[order], return_index=True, return_counts=True)
        self.thresholds[branches] = 0
        classes = np.log2(sizes) // 3
        for group in (classes == size for size in np.unique(classes)):
            places = np.minimum(np.arange(sizes[group].max()), sizes[group, None] - 1)
            padded = members[order[starts[group, None] + places]]
            sets, columns = _distinct(np.column_stack([forest.features[branches[group]], padded]))
            keys = keys_of(g.take(x, g.constant(sets[:, 0]), 1))
            found = g.expand_dims(keys, 1).equals(g.constant(sets[:, 1:].T, self.dtype))
            inside = g.reduce(g.cast(found, self.dtype), "maximum", [1], keep=False)
            self._add(branches[group], columns, inside)


@dataclass(frozen=True)
class _Leaves:
    """Each leaf's votes for a run of targets. There is an extra leaf at the end, with none."""

    first_targets: Array
    votes: Array
    is_silent: Array

    @property
    def width(self) -> int:
        return int(self.votes.shape[1])

    @staticmethod
    def of(forest: Forest, dtype: DType, targets: int, combiner: str) -> _Leaves:
        counted = forest.weights != dtype.identity(combiner)
        voters, columns = forest.voters[counted], forest.targets[counted]
        first = np.full(forest.leaves + 1, targets)
        np.minimum.at(first, voters, columns)
        is_silent = first == targets
        first[is_silent] = 0
        width = int((columns - first[voters]).max(initial=0)) + 1
        if width > 1:
            width = _whole_vectors(width)
            if _whole_vectors(targets) <= 2 * width:
                first[:], width = 0, _whole_vectors(targets)
        if len(first) * (width + 5) + 4 * len(forest.modes) > _MOST_WORDS:
            raise ValueError(f"the trees need tables of over {_MOST_WORDS} numbers")
        votes = np.full(len(first) * width, dtype.identity(combiner), dtype.numpy)
        combine: Any = SCALARS[combiner].numpy
        with np.errstate(all="ignore"):
            weights = forest.weights[counted].astype(dtype.numpy)
            combine.at(votes, voters * width + columns - first[voters], weights)
        return _Leaves(first, votes.reshape(-1, width), is_silent)


def _whole_vectors(count: int) -> int:
    return 1 << (count - 1).bit_length() if count < 8 else -(-count // 8) * 8


def _distinct(rows: Array) -> tuple[Array, Array]:
    """The rows that differ, and which of them each row is."""
    rows = np.ascontiguousarray(rows)
    whole = rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    _, firsts, numbers = np.unique(whole, return_index=True, return_inverse=True)
    return rows[firsts], numbers


def _linked(forest: Forest, tests: _Tests, leaves: _Leaves) -> list[Array]:
    """The nodes and the roots. A classifier's leaves are mostly alike, and those are kept once."""
    word, count = tests.dtype.numpy, len(tests.columns)
    contents = np.column_stack([leaves.first_targets.astype(word), leaves.votes.view(word)])
    numbers = np.arange(len(contents))
    if leaves.width > 1 or leaves.first_targets.any():
        contents, numbers = _distinct(contents)
    records = np.zeros((len(contents), 4 + leaves.width + leaves.width % 2), word)
    places = 4 * count + 1 + records.shape[1] * np.arange(len(records))
    records[:, 1], records[:, 4 : 4 + leaves.width] = contents[:, 0], contents[:, 1:]
    records[:, 2:4] = places[:, None]
    positions = np.append(4 * np.arange(count), places[numbers][::-1]).astype(word)  # by link
    branches = [tests.columns.astype(word), tests.thresholds, positions[tests.links]]
    nodes = np.concatenate([np.column_stack(branches).ravel(), np.zeros(1, word), records.ravel()])
    return [nodes, positions[np.append(forest.roots, ~forest.leaves)]]


def _masks(forest: Forest, tests: _Tests, leaves: _Leaves, targets: int) -> list[Array]:
    """The further tables of `g.SmallTrees`, or none if the trees are not of that kind."""
    if leaves.width > 1 or not 0 < len(forest.levels) < _MASK_BITS:
        return []
    sizes = np.ones(len(tests.links) + forest.leaves, np.int64)  # by link: how many leaves
    for level in reversed(forest.levels):
        sizes[level] = sizes[tests.links[level]].sum(axis=1)
    if not 1 < (most := int(sizes[forest.roots].max(initial=0))) <= _MASK_BITS:
        return []
    # For each tree and place in it, the leaf there and the branch that parts it from the next.
    shape = len(forest.roots), max(1 << (most - 1).bit_length(), 16)
    reached, parting = np.full(shape, forest.leaves), np.full(shape, -1)
    links, trees, starts = forest.roots, np.arange(shape[0]), np.zeros(shape[0], np.int64)
    while len(links):
        ended = links < 0
        reached[trees[ended], starts[ended]] = ~links[ended]
        links, trees, starts = links[~ended], trees[~ended], starts[~ended]
        low, high = tests.links[links].T
        parting[trees, starts + sizes[low]] = links
        links, trees = np.append(low, high), np.tile(trees, 2)
        starts = np.append(starts, starts + sizes[low])
    votes_for, is_silent = leaves.first_targets[reached], leaves.is_silent[reached]
    tree_targets = votes_for.max(axis=1)
    if not (is_silent | (votes_for == tree_targets[:, None])).all():
        return []
    counts = np.bincount(tree_targets, minlength=targets)
    room = -(-counts // _BUNDLE) * _BUNDLE
    firsts = np.cumsum(room) - room
    slots = np.empty(shape[0], np.int64)
    slots[np.argsort(tree_targets, kind="stable")] = np.arange(shape[0])
    slots += (firsts - np.cumsum(counts) + counts)[tree_targets]
    trees, ends = np.nonzero(parting >= 0)
    branches = parting[trees, ends]

    def bundled(values: Array, dtype: Any) -> Array:
        table = np.zeros((room.sum() // _BUNDLE, most - 1, _BUNDLE), dtype)
        table[slots[trees] // _BUNDLE, ends - 1, slots[trees] % _BUNDLE] = values
        return table

    votes = np.full((room.sum(), shape[1]), leaves.votes[-1, 0])
    votes[slots] = leaves.votes[reached, 0]
    return [
        bundled(tests.columns[branches], np.min_scalar_type(tests.columns.max())),
        bundled(tests.thresholds[branches], tests.dtype.numpy),
        bundled((1 << ends) - (1 << ends - sizes[tests.links[branches, 0]]), np.int32),
        np.bincount(slots[trees], minlength=len(votes)).astype(np.int32),
        votes,
        np.column_stack([firsts, firsts + counts]),
    ]
