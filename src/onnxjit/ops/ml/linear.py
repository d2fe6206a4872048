"""Linear models and support vector machines."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

import onnxjit.graph as g
from onnxjit.core.dtypes import FLOAT32, FLOAT64, Array
from onnxjit.graph import Tensor
from onnxjit.ops.contrib.distances import squared_distances
from onnxjit.ops.ml.common import (
    Floats,
    Integers,
    Strings,
    best_label,
    binary_label,
    both_classes,
    chosen,
    either,
    matrix,
    operator,
    rows_of,
    transformed,
    vector,
)

_MOST_SWEEPS = 100


def _features(x: Tensor) -> Tensor:
    return g.cast(rows_of(x), FLOAT32)


def _affine(x: Tensor, coefficients: Floats, intercepts: Floats, count: int) -> Tensor:
    scores = _features(x) @ g.constant(matrix("coefficients", coefficients, count).T)
    return scores + vector("intercepts", intercepts, count, 1) if intercepts else scores


@operator("LinearRegressor")
def linear_regressor(
    x: Tensor, *, coefficients: Floats, intercepts: Floats = (), targets: int, post_transform: str
) -> Tensor:
    return transformed(_affine(x, coefficients, intercepts, targets), post_transform)


@operator("LinearClassifier")
def linear_classifier(
    x: Tensor,
    *,
    coefficients: Floats,
    intercepts: Floats = (),
    classlabels_ints: Integers = (),
    classlabels_strings: Strings = (),
    multi_class: int,
    post_transform: str,
) -> tuple[Tensor, Tensor]:
    """`multi_class` says how the model was trained, and changes nothing."""
    labels = either(classlabels_ints, classlabels_strings)
    if len(labels) == 2 and len(intercepts) == 1:
        score = _affine(x, coefficients, intercepts, 1)
        pair = both_classes(score, post_transform, is_probability=True)
        return binary_label(labels, score > 0), pair
    scores = _affine(x, coefficients, intercepts, len(labels))
    return best_label(labels, scores), transformed(scores, post_transform)


def _similarities(x: Tensor, supports: Array, kernel: str, parameters: Floats) -> Tensor:
    """[row, support vector], in float64 because their weighted sums mostly cancel."""
    gamma, offset, degree = g.constant_value(
        vector("kernel_params", parameters or [0] * 3, 3)
    ).tolist()
    x, columns = _features(x), g.constant(supports.T)
    kernels: dict[str, Callable[[], Tensor]] = {
        "LINEAR": lambda: x @ columns,
        "POLY": lambda: (gamma * (x @ columns) + offset) ** degree,
        "RBF": lambda: g.exp(-gamma * squared_distances(x, columns)),
        "SIGMOID": lambda: g.tanh(gamma * (x @ columns) + offset),
    }
    return g.cast(chosen(kernels, "kernel_type", kernel)(), FLOAT64)


@operator("SVMRegressor")
def svm_regressor(
    x: Tensor,
    *,
    coefficients: Floats,
    rho: Floats,
    support_vectors: Floats = (),
    n_supports: int,
    kernel_type: str,
    kernel_params: Floats = (),
    one_class: int,
    post_transform: str,
) -> Tensor:
    if n_supports:
        supports = matrix("support_vectors", support_vectors, n_supports)
        similarities = _similarities(x, supports, kernel_type, kernel_params)
        weights = vector("coefficients", coefficients, n_supports, dtype=FLOAT64)
        sums = g.reduce(similarities * weights, "add", [1])
        score = g.cast(sums + vector("rho", rho, 1, dtype=FLOAT64), FLOAT32)
    else:
        score = _affine(x, coefficients, rho[:1], 1)
    return 2 * g.cast(score > 0, FLOAT32) - 1 if one_class else transformed(score, post_transform)


@operator("SVMClassifier")
def svm_classifier(
    x: Tensor,
    *,
    coefficients: Floats,
    rho: Floats,
    support_vectors: Floats = (),
    vectors_per_class: Integers = (),
    kernel_type: str,
    kernel_params: Floats = (),
    prob_a: Floats = (),
    prob_b: Floats = (),
    classlabels_ints: Integers = (),
    classlabels_strings: Strings = (),
    post_transform: str,
) -> tuple[Tensor, Tensor]:
    """With support vectors, each pair of classes has a score, and the class with most wins is best."""
    labels = either(classlabels_ints, classlabels_strings)
    if not any(vectors_per_class):
        scores = _affine(x, coefficients, rho[:1], len(labels))
        return best_label(labels, scores), transformed(scores, post_transform)
    classes, total = len(labels), sum(vectors_per_class)
    if len(vectors_per_class) != classes or min(vectors_per_class) < 0:
        raise ValueError(f"vectors_per_class does not suit {classes} classes")
    pairs = classes * (classes - 1) // 2
    intercepts, weights = (
        vector("rho", rho, pairs, dtype=FLOAT64),
        matrix("coefficients", coefficients, classes - 1),
    )
    if weights.shape[1] != total:
        raise ValueError(f"the coefficients do not suit {total} support vectors")
    supports = matrix("support_vectors", support_vectors, total)
    similarities = _similarities(x, supports, kernel_type, kernel_params)
    sums = _pair_scores(similarities, weights.astype(np.float64), np.array(vectors_per_class))
    scores = g.cast(sums + intercepts, FLOAT32)
    wins = _against_each_other(g.cast(scores > 0, FLOAT32), classes)
    label = best_label(labels, g.transpose(g.reduce(wins, "add", [1], keep=False), [1, 0]))
    if prob_a or prob_b:
        odds = scores * vector("prob_a", prob_a, pairs) + vector("prob_b", prob_b, pairs)
        chances = _against_each_other(g.clip(g.sigmoid(-odds), 1e-7, 1 - 1e-7), classes)
        return label, transformed(g.transpose(_coupled(chances), [1, 0]), post_transform)
    if classes == 2:
        return label, both_classes(scores, post_transform, is_probability=post_transform != "NONE")
    return label, transformed(scores, post_transform)


def _pair_scores(similarities: Tensor, weights: Array, counts: Array) -> Tensor:
    """A support vector has one weight against each other class. A pair adds up both its classes'."""
    classes = len(counts)
    if classes == 2:
        return g.reduce(similarities * g.constant(weights), "add", [1])
    places = np.arange(counts.max())
    present = places < counts[:, None]
    members = np.where(present, (np.cumsum(counts) - counts)[:, None] + places, 0)
    by_class = g.transpose(g.take(similarities, g.constant(members), 1), [1, 0, 2])
    parts = by_class @ g.constant(np.where(present[..., None], weights.T[members], 0))
    first, second = np.triu_indices(classes, 1)
    shape = similarities.shape[0], len(first)
    forwards = g.gather(parts, [g.constant(first), 0, g.constant(second - 1)], shape)
    return forwards + g.gather(parts, [g.constant(second), 0, g.constant(first)], shape)


def _against_each_other(shares: Tensor, classes: int) -> Tensor:
    """[class, opponent, row], from the share of the first class in each pair."""
    pairs, upper = np.zeros((classes, classes), np.int64), np.triu_indices(classes, 1)
    pairs[upper] = np.arange(len(upper[0]))
    share = g.take(g.transpose(shares, [1, 0]), g.constant(pairs + pairs.T), 0)
    mine, theirs = (g.positions(share.shape, axis) for axis in (0, 1))
    return g.where(mine < theirs, share, g.where(mine > theirs, 1 - share, 0))


def _coupled(chances: Tensor) -> Tensor:
    """Probabilities as [class, row] from pairwise ones, by Wu, Lin and Weng's second method.

    Each row stops at libsvm's tolerance, which is loose enough to show in the result.
    """
    classes, _, rows = chances.shape
    losses, own = g.transpose(chances, [1, 0, 2]), g.positions([classes, 1], 0)
    diagonal = g.reduce(losses * losses, "add", [1])
    system = g.where(g.expand_dims(own, 1).equals(own), diagonal, -(losses * chances))
    count, go = g.constant(classes), g.constant(True)

    def sweep(_: Tensor, estimate: Tensor) -> list[Tensor]:
        image = g.reduce(system * estimate, "add", [1], keep=False)
        error = abs(image - g.reduce(estimate * image, "add", [0]))
        unsettled = g.reduce(error, "maximum", [0]) >= 0.005 / g.fix(classes)

        def update(i: Tensor, estimate: Tensor, image: Tensor) -> list[Tensor]:
            gap = g.reduce(estimate * image, "add", [0]) - g.take(image, i, 0)
            step = g.where(unsettled, gap / g.take(diagonal, i, 0), 0)
            moved = estimate + g.where(own.equals(i), step, 0), image + step * g.take(system, i, 0)
            return [go, *(x / (1 + step) for x in moved)]

        estimate, _ = g.loop(
            count, any_left := g.reduce(unsettled, "maximum"), [estimate, image], update
        )
        return [any_left, estimate]

    uniform = g.full([classes, rows], 1 / g.fix(classes), FLOAT32)
    return g.loop(g.constant(_MOST_SWEEPS), go, [uniform], sweep)[0]
