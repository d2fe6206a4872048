"""Attention, and rotary embeddings."""

from __future__ import annotations

import onnxjit.graph as g
from onnxjit.core.dtypes import BOOL, INT64
from onnxjit.core.sizes import equal
from onnxjit.graph import Tensor
from onnxjit.ops import heads
from onnxjit.ops.registry import operator
from onnxjit.ops.standard.normalization import at_least
from onnxjit.ops.tensors import element_type
from onnxjit.ops.tracing import Subgraph


@operator("Attention", since=23)
def attention(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None = None,
    past_keys: Tensor | None = None,
    past_values: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    is_causal: int,
    qk_matmul_output_mode: int,
    softcap: float,
    kv_num_heads: int | None = None,
    q_num_heads: int | None = None,
    left_window_size: int = -1,
    right_window_size: int = -1,
    scale: float | None = None,
    softmax_precision: int | None = None,
) -> tuple[Tensor, ...]:
    if (past_keys is None) != (past_values is None):
        raise ValueError("past keys and past values go together")
    if min(left_window_size, right_window_size) < -1 or qk_matmul_output_mode not in range(4):
        raise ValueError("a window's size must be at least -1, and the output mode from 0 to 3")
    split = heads.split_heads(at_least(queries, softmax_precision), q_num_heads)
    keys = heads.appended(past_keys, heads.split_heads(keys, kv_num_heads))
    values = heads.appended(past_values, heads.split_heads(values, kv_num_heads))
    count, total = split.shape[2], keys.shape[2]
    offset: g.Operand = 0 if past_keys is None else past_keys.shape[2]
    masks: list[Tensor] = []
    biases: list[Tensor] = []
    if lengths is not None:
        ends = g.reshape(g.cast(lengths, INT64), [split.shape[0], 1, 1, 1])
        masks.append(g.iota(total) < ends)
        offset = ends - count if past_keys is None else offset
    masks += heads.band(
        count, total, offset, left_window_size, 0 if is_causal else right_window_size
    )
    if mask is not None:
        mask = mask if mask.dtype is BOOL or mask.dtype.is_float else g.cast(mask, split.dtype)
        mask = mask if mask.rank else g.broadcast_to(mask, [total])
        if not g.assume(equal(mask.shape[-1], total)):
            g.require(mask.shape[-1] < total, "the mask {} is longer than the keys", mask.shape)
            missing = g.replaced([0] * mask.rank, mask.rank - 1, total - mask.shape[-1])
            mask = g.pad(mask, [0] * mask.rank, missing, mask.dtype.lowest)
        (masks if mask.dtype is BOOL else biases).append(mask)
    y, *stages = heads.attend(
        split,
        keys,
        values,
        scale=scale,
        softcap=softcap,
        biases=biases,
        masks=masks,
        may_see_nothing=mask is not None or lengths is not None or left_window_size >= 0,
    )
    y = heads.merge_heads(y) if queries.rank == 3 else y
    scores = stages[qk_matmul_output_mode]
    return g.narrow(y, queries.dtype), keys, values, g.narrow(scores, queries.dtype)


@operator("FlexAttention", domain="ai.onnx.preview")
def flex_attention(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    *,
    prob_mod: Subgraph | None = None,
    scale: float | None = None,
    score_mod: Subgraph | None = None,
    softmax_precision: int | None = None,
) -> Tensor:
    precision = element_type(softmax_precision) if softmax_precision else queries.dtype.arithmetic

    def modified(x: Tensor, modifier: Subgraph | None) -> Tensor:
        if modifier is None:
            return x
        [y] = modifier(g.narrow(x, precision))
        return g.narrow(g.widen(g.broadcast_to(y, x.shape)), x.dtype)

    wide = [at_least(x, softmax_precision) for x in (queries, keys, values)]
    scores = modified(heads.scaled_scores(wide[0], wide[1], scale), score_mod)
    return g.narrow(heads.mix(modified(g.softmax(scores, -1), prob_mod), wide[2]), values.dtype)


@operator("RotaryEmbedding", since=23)
def rotary_embedding(
    x: Tensor,
    cosines: Tensor,
    sines: Tensor,
    positions: Tensor | None = None,
    *,
    interleaved: int,
    rotary_embedding_dim: int,
    num_heads: int | None = None,
) -> Tensor:
    if positions is not None:
        cosines, sines = g.take(cosines, positions, 0), g.take(sines, positions, 0)
    split = heads.split_heads(x, num_heads)
    y = heads.rotate(split, cosines, sines, interleaved, rotary_embedding_dim)
    return heads.merge_heads(y) if x.rank == 3 else y


@operator("LinearAttention")
def linear_attention(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    past: Tensor | None = None,
    decays: Tensor | None = None,
    rates: Tensor | None = None,
    *,
    chunk_size: int,
    kv_num_heads: int,
    q_num_heads: int,
    scale: float,
    update_rule: str,
    outputs: int,
    v_num_heads: int = 0,
) -> list[Tensor]:
    rules = [["linear", "delta"], ["gated", "gated_delta"]]
    if update_rule != rules[decays is not None][rates is not None]:
        raise ValueError(f"its decay and beta inputs do not suit the rule {update_rule!r}")
    count = v_num_heads or kv_num_heads
    q = heads.share_heads(
        heads.split_heads(g.widen(queries), q_num_heads), v_num_heads or q_num_heads
    )
    k = heads.share_heads(heads.split_heads(g.widen(keys), kv_num_heads), count)
    v = heads.split_heads(g.widen(values), count)
    batch, readers, length, depth = q.shape
    shape, dtype = (batch, count, depth, v.shape[3]), (queries if past is None else past).dtype
    k, v = (g.reshape(x, [batch, count, length, n]) for x, n in zip((k, v), shape[2:]))
    gates = None if decays is None else g.exp(heads.split_heads(g.widen(decays), count))
    steps = None if rates is None else g.swap_last(g.widen(rates))[..., None]
    going = g.constant(True)

    def body(step: Tensor, state: Tensor) -> list[Tensor]:
        def column(x: Tensor) -> Tensor:
            return g.take(x, step, 2)[..., None]

        key, update = column(k), g.swap_last(column(v))
        if gates is not None:
            state *= column(gates)
        if steps is not None:
            update = column(steps) * (update - g.reduce(state * key, "add", [2]))
        state += key * update
        read = g.reduce(heads.share_heads(state, readers) * column(q), "add", [2], keep=False)
        return [going, state, read, *[g.narrow(state, dtype)] * (outputs > 2)]

    first = g.full(shape, 0, q.dtype) if past is None else g.reshape(g.widen(past), shape)
    last, reads, *states = g.loop(g.sizes(length), going, [first], body, steps=length)
    y = g.merge_axes(g.move_axis(reads, 0, 1), 2) * (scale or g.fix(depth) ** -0.5)
    return [
        g.narrow(y, queries.dtype),
        g.narrow(last, dtype),
        *(g.move_axis(s, 0, 1) for s in states),
    ]
