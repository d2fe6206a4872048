"""onnxruntime's multi-head attention, with and without its projection, and rotary embeddings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import onnxjit.graph as g
from onnxjit.core.dtypes import INT64
from onnxjit.core.sizes import Size, equal
from onnxjit.graph import Tensor
from onnxjit.ops import heads
from onnxjit.ops.contrib.quantized import contrib
from onnxjit.ops.standard.attention import rotary_embedding as standard_rotary_embedding
from onnxjit.ops.standard.quantization import real_matmul

_MASKED = -10000.0


def _unpadded(mask: Tensor, batch: Size, queries: Size, keys: Size) -> Tensor:
    """Which keys count, from ones and zeros, or from where each row ends and perhaps starts."""
    mask = g.cast(mask, INT64)
    if mask.rank == 4:  # made for the longest sequence, and the queries are its last rows so far
        return mask[:, :, keys - queries : keys, :keys] > 0
    if mask.rank > 1:
        return g.expand_dims(mask, *range(1, 5 - mask.rank)) > 0
    bounds, positions = g.expand_dims(mask, 1, 2, 3), g.iota(keys)
    if g.assume(equal(mask.size, batch)):
        return positions < bounds
    if g.assume(equal(mask.size, 2 * batch)):
        return (positions < bounds[:batch]) & (positions >= bounds[batch:])
    message = "a mask of {} entries does not suit a batch of {}"
    g.require(equal(mask.size, 3 * batch + 2), message, mask.size, batch)
    return positions < bounds[:batch]


def _attend(
    projections: Sequence[Tensor],
    pasts: Sequence[Tensor | None],
    filled: Tensor | None,
    mask: Tensor | None,
    bias: Tensor | None,
    *,
    mask_filter_value: float = _MASKED,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> tuple[Tensor, ...]:
    """The result, the two caches and the scores. The pasts are buffers if `filled` is given."""
    queries, *new = projections
    presents, seen = [], []
    for past, rows in zip(pasts, new):
        if past is None or filled is None:
            presents.append(heads.appended(past, rows))
            seen.append(presents[-1])
        else:
            start = g.length_of(filled)
            presents.append(heads.written(past, rows, g.sizes(start)))
            seen.append(presents[-1][:, :, : start + rows.shape[2]])
    (batch, _, count, _), total = queries.shape, seen[0].shape[2]
    biases = [] if bias is None else [bias]
    if mask is not None:
        zero = g.constant(0, queries.dtype.arithmetic)
        biases.append(g.where(_unpadded(mask, batch, count, total), zero, mask_filter_value))
    masks = heads.band(count, total, total - new[0].shape[2], -1, 0 if unidirectional else -1)
    y = heads.attend(queries, seen[0], seen[1], scale=scale or None, biases=biases, masks=masks)
    return heads.merge_heads(y.result), *presents, y.masked


@contrib("MultiHeadAttention")
def multi_head_attention(
    queries: Tensor,
    keys: Tensor | None = None,
    values: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_keys: Tensor | None = None,
    past_values: Tensor | None = None,
    filled: Tensor | None = None,
    beams: Tensor | None = None,
    *,
    num_heads: int,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    if beams is not None:
        raise NotImplementedError("cache_indirection is not supported")
    if keys is None:
        parts = [g.merge_axes(queries[:, :, :, n], 2) for n in range(3)]
    elif values is None:
        parts = [queries, *(g.merge_axes(keys[:, :, :, n], 2) for n in range(2))]
    else:
        parts = [queries, keys, values]
    if bias is not None:  # keys and values that have their heads come from a cache, and have theirs
        width = parts[0].shape[2]
        shifts = g.split(bias, [width, width, bias.size - 2 * width], 0)
        parts = [x if x.rank == 4 else x + shift for x, shift in zip(parts, shifts)]
    projections = [heads.split_heads(x, num_heads) for x in parts]
    return _attend(
        projections, [past_keys, past_values], filled, mask, attention_bias, **attributes
    )


def _attend_to_projection(
    projected: Tensor,
    mask: Tensor | None,
    past: Tensor | None,
    attention_bias: Tensor | None = None,
    filled: Tensor | None = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
    qkv_hidden_sizes: Sequence[int] = (),
    rotary_embedding_dim: int = 0,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    if do_rotary:
        raise NotImplementedError("do_rotary is not supported")
    parts = g.split(projected, qkv_hidden_sizes or [projected.shape[-1] // 3] * 3, 2)
    y, keys, values, _ = _attend(
        [heads.split_heads(x, num_heads) for x in parts],
        [None, None] if past is None else [past[0], past[1]],
        filled if past_present_share_buffer else None,
        mask,
        attention_bias,
        **attributes,
    )
    return (y, g.stack([keys, values], 0)) if keys.shape == values.shape else (y,)


@contrib("Attention")
def attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    filled: Tensor | None = None,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    projected = x @ weights if bias is None else x @ weights + bias
    return _attend_to_projection(projected, mask, past, attention_bias, filled, **attributes)


@contrib("QAttention")
def quantized_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    past: Tensor | None = None,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    projected = g.narrow(
        real_matmul(x, x_scale, x_zero, weights, weight_scale, weight_zero), bias.dtype
    )
    return _attend_to_projection(projected + bias, mask, past, **attributes)


@contrib("RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    positions: Tensor,
    cosines: Tensor,
    sines: Tensor,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Tensor:
    """A lone position is that of the first token. onnxruntime too makes no use of `scale`."""
    if positions.rank < 2:
        positions = g.reshape(positions, []) + g.iota(x.shape[-2])
    return standard_rotary_embedding(
        x,
        cosines,
        sines,
        positions,
        interleaved=interleaved,
        rotary_embedding_dim=rotary_embedding_dim,
        num_heads=num_heads or g.fix(x.shape[-1] // (2 * cosines.shape[-1])),
    )
