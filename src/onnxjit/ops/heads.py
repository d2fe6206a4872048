"""What the attention operators of every domain share. Heads are [batch, head, length, feature]."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import onnxjit.graph as g
from onnxjit.core.sizes import Size, equal
from onnxjit.graph import Tensor


def split_heads(x: Tensor, count: Size | None) -> Tensor:
    """From [batch, length, head * feature]. A tensor that has its heads already is left alone."""
    if x.rank == 4:
        return x
    if x.rank != 3 or count is None:
        raise ValueError(f"it takes rank 4, or rank 3 and a number of heads, not {list(x.shape)}")
    g.require(count >= 1, "it needs at least one head")
    return g.move_axis(g.reshape(x, [*x.shape[:2], count, x.shape[2] // count]), 2, 1)


def merge_heads(x: Tensor) -> Tensor:
    return g.merge_axes(g.move_axis(x, 1, 2), 2)


def share_heads(x: Tensor, count: Size, axis: int = 1) -> Tensor:
    """Each head as many times over as makes `count` of them."""
    if x.shape[axis] == count:
        return x
    have, want = g.fix_all([x.shape[axis], count])
    if not have or want % have:
        raise ValueError(f"{want} heads cannot share {have} equally")
    return g.repeat(x, want // have, axis)


def appended(past: Tensor | None, new: Tensor) -> Tensor:
    return new if past is None else g.concat([past, new], 2)


def written(buffer: Tensor, new: Tensor, start: Tensor) -> Tensor:
    """The buffer with new rows from `start` on, which is a scalar or [batch, 1, 1, 1]."""
    for axis in 0, 1, 3:
        message = "the cache {} does not suit the new rows {}"
        g.require(equal(buffer.shape[axis], new.shape[axis]), message, buffer.shape, new.shape)
    return g.scatter(buffer, [0, 1, start + g.positions(new.shape, 2), 3], new)


def band(queries: Size, keys: Size, offset: g.Operand, before: int, after: int) -> list[Tensor]:
    """Masks for the keys near each query, the first of which stands at `offset`. -1 is no limit."""
    here, there = g.iota(queries)[:, None] + offset, g.iota(keys)
    return [there >= here - before] * (before >= 0) + [there <= here + after] * (after >= 0)


def rotate(
    x: Tensor, cosines: Tensor, sines: Tensor, interleaved: int, features: Size = 0
) -> Tensor:
    """Turn pairs of the first `features`, or of all, by the angles [batch, length, pair]."""
    x = g.move_axis(x, 1, 2)
    features = x.shape[3] if features == 0 else features
    turning, rest = g.split(x, [features, x.shape[3] - features], 3)
    half, axis = features // 2, 4 if interleaved else 3
    pairs = g.reshape(turning, [*x.shape[:3], *((half, 2) if interleaved else (2, half))])
    cosine, sine = (
        g.expand_dims(g.broadcast_to(table[..., :half], [*x.shape[:2], half]), 2, axis)
        for table in (cosines, sines)
    )
    signs = g.reshape(g.constant([-1, 1], x.dtype), [2] if interleaved else [2, 1])
    turned = pairs * cosine + g.slice_axis(pairs, axis, step=-1) * sine * signs
    return g.move_axis(g.concat([g.merge_axes(turned, 3), rest], 3), 2, 1)


def scaled_scores(queries: Tensor, keys: Tensor, scale: float | None) -> Tensor:
    """The scale is one over the root of the number of features, unless it is given."""
    message = "the queries {} do not suit the keys {}"
    g.require(queries.rank == keys.rank == 4, message, queries.shape, keys.shape)
    g.require(equal(queries.shape[0], keys.shape[0]), message, queries.shape, keys.shape)
    features = g.fix(queries.shape[3])  # the fused kernel needs to know it
    scores = queries @ g.swap_last(share_heads(keys, queries.shape[1]))
    return scores * (max(features, 1) ** -0.5 if scale is None else scale)


def mix(weights: Tensor, values: Tensor) -> Tensor:
    g.fix(values.shape[3])
    return weights @ share_heads(values, weights.shape[1])


class Attended(NamedTuple):
    """The result, and the scores at each stage. Those that nothing reads are never stored."""

    result: Tensor
    scaled: Tensor
    capped: Tensor
    masked: Tensor
    weights: Tensor


def attend(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    *,
    scale: float | None = None,
    softcap: float = 0.0,
    biases: Sequence[Tensor] = (),
    masks: Sequence[Tensor] = (),
    sinks: Tensor | None = None,
    may_see_nothing: bool = False,
) -> Attended:
    """Softmax attention, in the form that is raised to the fused kernel.

    Biases are added to the scores, and a key counts only where every mask is true. A head's sink
    is one more score, which has no value. With `may_see_nothing`, a query whose keys are all
    masked gives zeros rather than NaN.
    """
    dtype, length = queries.dtype, keys.shape[2]
    queries, keys, values = g.widen(queries), g.widen(keys), g.widen(values)
    keys, values = (g.cast(x, queries.dtype) for x in (keys, values))
    shape = (*queries.shape[:3], length)

    def with_sink(x: Tensor, axis: int) -> Tensor:
        return x if sinks is None else g.pad(x, [0] * 4, g.replaced([0] * 4, axis, 1))

    scaled = scaled_scores(queries, with_sink(keys, 2), scale)
    masked = capped = g.tanh(scaled * (1 / softcap)) * softcap if softcap > 0 else scaled
    for bias in biases:
        masked += with_sink(g.broadcast_to(g.cast(bias, scaled.dtype), shape), 3)
    if masks:
        visible = g.broadcast_to(reduce(Tensor.__and__, masks), shape)
        masked = g.where(with_sink(visible, 3), masked, scaled.dtype.lowest)
    if sinks is not None:
        logits = g.reshape(g.cast(sinks, scaled.dtype), [-1, 1, 1])
        masked = g.where(g.iota(length + 1) < length, masked, logits)
    weights = g.softmax(masked, -1)
    result = mix(weights, with_sink(values, 2))
    if may_see_nothing and (tests := [*masks, *(~b.equals(b.dtype.lowest) for b in biases)]):
        seeing = g.reduce(reduce(Tensor.__and__, tests), "maximum", [-1])
        result, weights = g.where(seeing, result, 0), g.where(seeing, weights, 0)
    stages = (g.window_of(x, [0] * 4, shape) for x in (scaled, capped, masked, weights))
    return Attended(*(g.narrow(x, dtype) for x in (result, *stages)))
