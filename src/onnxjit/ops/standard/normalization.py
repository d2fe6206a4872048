"""Normalisation layers."""

from __future__ import annotations

from collections.abc import Sequence

import onnxjit.graph as g
from onnxjit.core.dtypes import FLOAT64
from onnxjit.core.layout import Window
from onnxjit.graph import Tensor
from onnxjit.ops.registry import operator
from onnxjit.ops.tensors import element_type


def per_channel(vector: Tensor, x: Tensor) -> Tensor:
    return g.cast(g.reshape(vector, [x.shape[1], *[1] * (x.rank - 2)]), x.dtype.arithmetic)


def at_least(x: Tensor, precision: int | None) -> Tensor:
    """In ONNX's type of that number, if it is wider than the type that `x` is computed in."""
    return g.cast(x, FLOAT64) if precision and element_type(precision) is FLOAT64 else g.widen(x)


def _moments(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    mean = g.mean(x, axes)
    return mean, g.mean((x - mean) * (x - mean), axes)


@operator("BatchNormalization", since=14)
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float,
    momentum: float,
    training_mode: int,
) -> list[Tensor]:
    """Training also gives the running statistics, and then those of the batch."""
    wide = g.widen(x if x.rank > 1 else x[:, None])
    used, statistics = (per_channel(mean, wide), per_channel(variance, wide)), []
    if training_mode:
        running, used = used, _moments(wide, [0, *range(2, x.rank)])
        statistics = [old * momentum + new * (1 - momentum) for old, new in zip(running, used)]
        statistics = [g.cast(g.reshape(v, mean.shape), mean.dtype) for v in (*statistics, *used)]
    factor = per_channel(scale, wide) / g.sqrt(used[1] + epsilon)
    y = wide * factor + (per_channel(bias, wide) - used[0] * factor)
    return [g.narrow(g.reshape(y, x.shape), x.dtype), *statistics]


@operator("BatchNormalization")
def batch_normalization_by_outputs(
    x: Tensor,
    *parameters: Tensor,
    epsilon: float,
    momentum: float,
    outputs: int,
    spatial: int = 1,
    is_test: int = 0,
) -> list[Tensor]:
    """It trains if it is asked for statistics. Unless `spatial`, each pixel is a channel."""
    y, *statistics = batch_normalization(
        x if spatial else g.as_matrix(x, 1),
        *parameters,
        epsilon=epsilon,
        momentum=momentum,
        training_mode=outputs > 1 and not is_test,
    )
    return [g.reshape(y, x.shape), *statistics]


@operator("GroupNormalization", since=21)
def group_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    epsilon: float,
    num_groups: int,
    stash_type: int = 1,
) -> Tensor:
    wide = at_least(x, stash_type)

    def group_mean(terms: Tensor) -> Tensor:
        """Each channel's comes first, so that the image may have any layout."""
        means = g.mean(terms, range(2, x.rank))
        grouped = g.reshape(means, [x.shape[0], num_groups, x.shape[1] // num_groups])
        return g.reshape(g.broadcast_to(g.mean(grouped, [2]), grouped.shape), means.shape)

    centred = wide - group_mean(wide)
    factor = per_channel(scale, wide) / g.sqrt(group_mean(centred * centred) + epsilon)
    return g.narrow(centred * factor + per_channel(bias, wide), x.dtype)


@operator("GroupNormalization")
def group_normalization_with_shared_scales(
    x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float, num_groups: int
) -> Tensor:
    scale, bias = (g.repeat(v, x.shape[1] // num_groups, 0) for v in (scale, bias))
    return group_normalization(x, scale, bias, epsilon=epsilon, num_groups=num_groups)


@operator("InstanceNormalization")
def instance_normalization(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float) -> Tensor:
    mean, variance = _moments(wide := g.widen(x), range(2, x.rank))
    factor = per_channel(scale, x) / g.sqrt(variance + epsilon)
    return g.narrow((wide - mean) * factor + per_channel(bias, x), x.dtype)


def normalize_layer(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None,
    epsilon: float,
    *,
    centre: bool,
    axis: int = -1,
    stash_type: int = 1,
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, in the type of the scale, the mean and the inverse of the deviation."""
    wide, axes = at_least(x, stash_type), range(g.normal_axis(axis, x.rank), x.rank)
    y = g.reshape(g.normalize(g.merge_axes(wide, axes[0]), epsilon, centre=centre), x.shape)
    y = g.narrow(y, scale.dtype) * g.broadcast_to(scale, x.shape)
    mean, variance = _moments(wide, axes)
    if not centre:
        mean, variance = g.full(mean.shape, 0, mean.dtype), g.mean(wide * wide, axes)
    stash = element_type(stash_type)
    return (
        y if bias is None else y + g.broadcast_to(bias, x.shape),
        g.cast(mean, stash),
        g.cast(1 / g.sqrt(variance + epsilon), stash),
    )


@operator("LayerNormalization")
def layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Tensor, Tensor, Tensor]:
    return normalize_layer(x, scale, bias, epsilon, centre=True, axis=axis, stash_type=stash_type)


@operator("RMSNormalization", since=23)
@operator("SimplifiedLayerNormalization")
def rms_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> tuple[Tensor, Tensor]:
    """onnxruntime's older name for it has the second result."""
    results = normalize_layer(
        x, scale, None, epsilon, centre=False, axis=axis, stash_type=stash_type
    )
    return results[::2]


@operator("LpNormalization")
def lp_normalization(x: Tensor, *, axis: int, p: int) -> Tensor:
    if p not in (1, 2):
        raise ValueError(f"p must be 1 or 2, not {p}")
    norm = g.reduce(abs(x), "add", [axis]) if p == 1 else g.sqrt(g.reduce(x * x, "add", [axis]))
    return g.where(norm.equals(0), 0, x / norm)


@operator("MeanVarianceNormalization")
def mean_variance_normalization(x: Tensor, *, axes: Sequence[int], epsilon: float = 1e-9) -> Tensor:
    mean, variance = _moments(x, axes or range(x.rank))
    return (x - mean) / (g.sqrt(variance) + epsilon)


@operator("LRN")
def local_response_normalization(
    x: Tensor, *, alpha: float, beta: float, bias: float, size: int
) -> Tensor:
    across = Window(size, before=(size - 1) // 2, after=size // 2)
    squares = g.window_reduce(x * x, "add", [Window(), across, *[Window()] * (x.rank - 2)])
    base = bias + alpha / size * squares
    return x / (g.sqrt(base) * g.sqrt(g.sqrt(base)) if beta == 0.75 else base**beta)
