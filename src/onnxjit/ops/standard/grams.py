"""Counting n-grams. Each is found by walking a tree of the pool, one level for each token."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import onnxjit.graph as g
from onnxjit.core.dtypes import FLOAT32, INT64, STRING
from onnxjit.graph import Tensor
from onnxjit.ops.attributes import choice
from onnxjit.ops.ml.encoders import position_among
from onnxjit.ops.registry import operator


def _grams(pool: Sequence[Any], starts: Sequence[int]) -> Iterator[tuple[Any, ...]]:
    for length, (start, stop) in enumerate(zip(starts, [*starts[1:], len(pool)]), 1):
        if not 0 <= start <= stop <= len(pool) or (stop - start) % length:
            raise ValueError(f"ngram_counts does not divide the pool into whole {length}-grams")
        yield from (tuple(pool[n : n + length]) for n in range(start, stop, length))


def _matches(
    tokens: Tensor, columns: dict[tuple[int, ...], int], lengths: range, skips: int, words: int
) -> Iterator[Tensor]:
    """The column, or -1, of the n-grams of each length. Tokens are below `words`, or are -1."""
    rows, count = tokens.shape
    nodes = tokens[:, None, :]
    numbers: dict[tuple[int, ...], int] = {(word,): word for word in range(words)}
    steps = (g.iota(skips + 1) + 1)[:, None]
    padded = g.pad(tokens, [0, 0], [0, 1], -1)
    for length in range(1, lengths.stop):
        if length > 1:
            prefixes = list(dict.fromkeys(gram[:length] for gram in columns if len(gram) >= length))
            if not prefixes:
                return
            edges = np.array(
                [numbers[p[:-1]] * (words + 1) + p[-1] + 1 for p in prefixes], np.int64
            )
            places = g.minimum(g.iota(count) + steps * (length - 1), g.sizes(count))
            nodes = position_among(nodes * (words + 1) + g.take(padded, places, 1) + 1, edges)
            numbers = {prefix: number for number, prefix in enumerate(prefixes)}
        if length in lengths:
            table = np.array([*(columns.get(prefix, -1) for prefix in numbers), -1], np.int64)
            yield g.reshape(g.take(g.constant(table), nodes, 0), [rows, nodes.shape[1] * count])


@operator("TfIdfVectorizer")
def tf_idf_vectorizer(
    x: Tensor,
    *,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int] = (),
    pool_strings: Sequence[str] = (),
    weights: Sequence[float] = (),
) -> Tensor:
    choice("mode", mode, "TF", "IDF", "TFIDF")
    g.require(x.rank <= 2, "the input must be [C] or [N, C], not {}", x.shape)
    if not 1 <= min_gram_length <= max_gram_length or max_skip_count < 0:
        raise ValueError("its lengths of n-grams and skips are out of order")
    pool: Sequence[Any] = pool_strings if x.dtype is STRING else pool_int64s
    words = {word: number for number, word in enumerate(dict.fromkeys(pool))}
    grams = list(_grams([words[word] for word in pool], ngram_counts))
    if not grams or len(grams) > len(ngram_indexes) or min(ngram_indexes) < 0:
        raise ValueError(f"ngram_indexes does not suit {len(grams)} n-grams of {x.dtype}")
    table = g.as_matrix(x if x.dtype is STRING else g.cast(x, INT64), max(x.rank - 1, 0))
    tokens = position_among(table, np.array(list(words), table.dtype.numpy))
    lengths, width = range(min_gram_length, max_gram_length + 1), max(ngram_indexes) + 1
    counts = g.full([table.shape[0], width], 0, FLOAT32)
    for found in _matches(
        tokens, dict(zip(grams, ngram_indexes)), lengths, max_skip_count, len(words)
    ):
        counts = g.scatter(counts, [0, g.maximum(found, 0)], g.cast(found >= 0, FLOAT32), "add")
    if mode == "IDF":
        counts = g.minimum(counts, 1)
    if mode != "TF" and weights:
        if len(weights) != len(ngram_indexes):
            raise ValueError(f"it has {len(weights)} weights for {len(ngram_indexes)} n-grams")
        scales = np.ones(width, np.float32)
        scales[list(ngram_indexes)] = weights
        counts *= g.constant(scales)
    return g.reshape(counts, [*x.shape[:-1], width])
