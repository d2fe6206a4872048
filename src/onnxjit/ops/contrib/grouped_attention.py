"""onnxruntime's attention for language models, which keeps the cache of keys and values itself."""

from __future__ import annotations

import onnxjit.graph as g
from onnxjit.core.dtypes import INT64
from onnxjit.core.sizes import Size, equal
from onnxjit.graph import Tensor
from onnxjit.ops import heads
from onnxjit.ops.contrib.quantized import contrib
from onnxjit.ops.standard.normalization import rms_normalization


def _updated(past: Tensor | None, new: Tensor, starts: Tensor, total: Size) -> Tensor:
    """A cache that is long enough is a buffer, and keeps its length. Any other grows to `total`."""
    if past is None:
        past = new[:, :, :0]
    length = past.shape[2]
    all_at_the_end = g.reduce(starts, "minimum") >= length
    if g.assume(equal(total, length + new.shape[2])) and g.assume(g.size_of(all_at_the_end) >= 1):
        return heads.appended(past, new)
    if not g.assume(total <= length):
        past = g.pad(past, [0] * 4, [0, 0, total - length, 0])
    return heads.written(past, new, starts)


def _evicted(count: Tensor, capacity: Size, window: int) -> Tensor:
    """How many of the first `count` tokens have left a cache that holds little more than a window."""
    step = capacity - window + 1
    return (g.maximum(count - capacity, 0) + (step - 1)) // step * step


def _shifted(x: Tensor, axis: int, starts: Tensor, length: Size) -> Tensor:
    """`length` entries of an axis, from each sequence's start on. The last stands for any beyond."""
    shape = g.replaced([starts.shape[0], *x.shape[1:]], axis, length)
    key: list[Tensor | int] = [0, 1, 2, 3]
    key[axis] = g.minimum(starts + g.positions(shape, axis), x.shape[axis] - 1)
    return g.gather(g.broadcast_to(x, g.replaced(x.shape, 0, shape[0])), key, shape)


@contrib("GroupQueryAttention")
def group_query_attention(
    queries: Tensor,
    keys: Tensor | None,
    values: Tensor | None,
    past_keys: Tensor | None,
    past_values: Tensor | None,
    last_positions: Tensor,
    total_length: Tensor,
    cosines: Tensor | None = None,
    sines: Tensor | None = None,
    positions: Tensor | None = None,
    bias: Tensor | None = None,
    sinks: Tensor | None = None,
    key_scale: Tensor | None = None,
    value_scale: Tensor | None = None,
    query_gain: Tensor | None = None,
    key_gain: Tensor | None = None,
    query_counts: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: int = 1,
    do_rotary: int = 0,
    k_norm_epsilon: float = 0.0,
    k_quant_type: str = "NONE",
    kv_cache_bit_width: int = 0,
    local_window_size: int = -1,
    q_norm_epsilon: float = 0.0,
    qk_norm_epsilon: float = 1e-6,
    qk_output: int = 0,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    sliding_window_cache: int = 0,
    smooth_softmax: int = -1,
    softcap: float = 0.0,
    v_quant_type: str = "NONE",
) -> tuple[Tensor, ...]:
    if (k_quant_type, v_quant_type) != ("NONE", "NONE"):
        raise NotImplementedError("a quantised cache is not supported")
    counts = num_heads, kv_num_heads, kv_num_heads
    if keys is None or values is None:
        q, k, v = g.split(heads.split_heads(queries, sum(counts)), counts, 1)
    else:
        q, k, v = map(heads.split_heads, (queries, keys, values), counts)
    if query_gain is not None and key_gain is not None:
        q = rms_normalization(q, query_gain, epsilon=q_norm_epsilon or qk_norm_epsilon)[0]
        k = rms_normalization(k, key_gain, epsilon=k_norm_epsilon or qk_norm_epsilon)[0]

    def by_sequence(x: Tensor) -> Tensor:
        return g.reshape(g.cast(x, INT64), [q.shape[0], 1, 1, 1])

    total, ends = g.length_of(total_length), by_sequence(last_positions) + 1
    fits = g.reduce((ends >= 1) & (ends <= total), "minimum")
    g.check(fits, "each of seqlens_k must be at least 0 and less than the total length, {}", total)
    query_start, key_start = (
        g.maximum(ends - (x.shape[2] if query_counts is None else by_sequence(query_counts)), 0)
        for x in (q, k)
    )
    if do_rotary:
        if cosines is None or sines is None:
            raise ValueError("do_rotary needs the tables of cosines and sines")
        if (
            positions is not None and query_counts is None
        ):  # a first prompt counts on from its first
            given, steps = positions[:, : q.shape[2]], g.iota(q.shape[2])
            positions = g.where(g.sizes(total) > q.shape[2], given, positions[:1, :1] + steps)
        q, k = (
            _rotated(x, cosines, sines, start, positions, rotary_interleaved)
            for x, start in ((q, query_start), (k, key_start))
        )

    if sliding_window_cache:
        if past_keys is None or past_values is None or local_window_size < 1:
            raise ValueError("a sliding cache needs a past and a window")
        capacity = past_keys.shape[2]
        g.require(capacity >= local_window_size, "the cache is shorter than the window")
        gone, going = (_evicted(n, capacity, local_window_size) for n in (key_start, ends))
        total, query_start = capacity + k.shape[2], query_start - gone
        k, v = (
            heads.written(g.pad(past, [0] * 4, [0, 0, new.shape[2], 0]), new, key_start - gone)
            for past, new in ((past_keys, k), (past_values, v))
        )
        presents = [_shifted(x, 2, going - gone, capacity) for x in (k, v)]
        bias = None if bias is None else _shifted(bias, 3, gone, total)
    else:
        presents = [
            _updated(*pair, key_start, total) for pair in ((past_keys, k), (past_values, v))
        ]
        k, v = (x[:, :, :total] for x in presents)
    before = local_window_size - 1 if local_window_size > 0 else -1
    masks = (
        heads.band(q.shape[2], total, query_start, before, 0) if causal else [g.iota(total) < ends]
    )
    if sinks is None and smooth_softmax == 1:
        sinks = g.constant(0, q.dtype)
    biases = [] if bias is None else [bias[..., :total]]
    y = heads.attend(
        q, k, v, scale=scale or None, softcap=softcap, biases=biases, masks=masks, sinks=sinks
    )
    scores = g.where(masks[0] & masks[-1], y.masked, 0)
    return heads.merge_heads(y.result), *presents, y.weights if qk_output == 2 else scores


def _rotated(
    x: Tensor,
    cosines: Tensor,
    sines: Tensor,
    starts: Tensor,
    positions: Tensor | None,
    interleaved: int,
) -> Tensor:
    if positions is None:
        positions = g.reshape(starts, [x.shape[0], 1]) + g.iota(x.shape[2])
    cosines, sines = (g.take(table, positions[:, : x.shape[2]], 0) for table in (cosines, sines))
    return heads.rotate(x, cosines, sines, interleaved, 2 * cosines.shape[-1])
