"""An ensemble of trees as ONNX means it, whichever attributes it came from, and checks on it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from onnxjit.core.dtypes import Array


class Mode(IntEnum):
    LEQ = 0
    LT = 1
    GTE = 2
    GT = 3
    EQ = 4
    NEQ = 5
    MEMBER = 6


@dataclass(frozen=True)
class Forest:
    """A link is the number of a branch, or `~leaf`. Links may share what they lead to."""

    roots: Array
    features: Array
    modes: Array
    splits: Array
    missing_is_true: Array
    links: Array
    """[branch, 2]: where to go if the test is false, and if it is true."""
    members: Array
    owners: Array
    """The branch whose set each member is in."""
    leaves: int
    voters: Array
    """The leaf that casts each vote."""
    targets: Array
    weights: Array

    def check(self, targets: int) -> None:
        links = np.append(self.links, self.roots)
        _check_range("link", links, -self.leaves, len(self.modes))
        _check_range("mode", self.modes, 0, len(Mode))
        _check_range("feature", self.features, 0, 2**31)
        _check_range("target", self.targets, 0, targets)
        if sum(map(len, self.levels)) < len(self.modes):
            raise ValueError("a tree has a cycle")

    @cached_property
    def levels(self) -> list[Array]:
        """The branches, each in a later level than all that link to it. No cycle is among them."""
        waiting = self._references()
        levels = [np.flatnonzero(waiting == 0)]
        while len(levels[-1]):
            children = self.links[levels[-1]].ravel()
            children, counts = np.unique(children[children >= 0], return_counts=True)
            waiting[children] -= counts
            levels.append(children[waiting[children] == 0])
        return levels[:-1]

    def _references(self) -> Array:
        return np.bincount(self.links[self.links >= 0], minlength=len(self.modes))

    def with_sets(self) -> Forest:
        """Every test of equality as one of membership, with a chain of them as one set.

        Chains are how converters write categories for opsets that have no sets.
        """
        unequal = self.modes == Mode.NEQ
        single = np.flatnonzero(unequal | (self.modes == Mode.EQ))
        if not len(single):
            return self
        modes = np.minimum(self.modes, Mode.EQ)
        links = np.where(unequal[:, None], self.links[:, ::-1], self.links)
        missing = self.missing_is_true & ~unequal  # NaN is unequal to anything
        shared = self._references() > 1
        shared[self.roots[self.roots >= 0]] = True
        before = np.flatnonzero((modes == Mode.EQ) & (links[:, 0] >= 0))
        after = links[before, 0]
        joins = (modes[after] == Mode.EQ) & ~shared[after] & (links[before, 1] == links[after, 1])
        joins &= self.features[before] == self.features[after]
        before, after = before[joins], after[joins]
        heads = np.arange(len(modes))
        heads[after] = before
        for _ in range(len(after).bit_length()):
            heads = heads[heads]
        lasts = np.setdiff1d(after, before)
        links[heads[lasts], 0] = links[lasts, 0]
        missing[heads[missing]] = True
        modes[modes == Mode.EQ] = Mode.MEMBER
        links[after] = -1  # nothing leads to these any more
        return replace(
            self,
            modes=modes,
            links=links,
            missing_is_true=missing & (heads == np.arange(len(modes))),
            members=np.append(self.members, self.splits[single]),
            owners=heads[np.append(self.owners, single)],
        )


def _check_range(name: str, values: Array, start: int, stop: int) -> None:
    if (wrong := (values < start) | (values >= stop)).any():
        raise ValueError(f"a tree has the {name} {values[wrong][0]}, which is out of range")
