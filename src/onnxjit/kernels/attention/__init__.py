"""Attention without the matrix of scores: only a few of its rows exist at a time."""

from __future__ import annotations

from onnxjit import dsl
from onnxjit.core.sizes import ceil_divide, maximum, minimum, product
from onnxjit.kernels.access import Sink, Source
from onnxjit.kernels.attention.alone import attend_alone
from onnxjit.kernels.attention.head import Head, Scoring
from onnxjit.kernels.attention.tiled import GROUP, attend_in_tiles
from onnxjit.kernels.work import THREADS, Work

__all__ = ["MOST_FEATURES", "Scoring", "attend"]

MOST_FEATURES = 512
_FEW_QUERIES = 3
_BLOCK_QUERIES = 264


def attend(
    work: Work, sink: Sink, queries: Source, keys: Source, values: Source, scoring: Scoring
) -> None:
    """The numbers of features are static, and at most `MOST_FEATURES`."""
    *heads, count, depth = queries.shape
    length, features = values.shape[-2:]
    groups = ceil_divide(count, GROUP)
    for_threads = minimum(ceil_divide(3 * THREADS - 2, product(heads)), ceil_divide(groups, 2))
    block = ceil_divide(groups, maximum(ceil_divide(count, _BLOCK_QUERIES), for_threads)) * GROUP
    cycles = product(heads) * (count + 8) * length * (depth + features + 32) // 32
    for *index, part in work.grid([*heads, ceil_divide(count, block)], cycles):
        head = Head(tuple(index), sink, queries, keys, values, scoring)
        with dsl.when(count <= _FEW_QUERIES):
            for query in dsl.loop(count):
                attend_alone(work, head, query)
        with dsl.when(count > _FEW_QUERIES):
            first = dsl.let(part * block, count)
            attend_in_tiles(work, head, first, minimum(count - first, block))
