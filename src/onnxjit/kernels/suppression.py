"""Non-maximum suppression. Each candidate is tested against the chosen boxes a vector at a time."""

from __future__ import annotations

from onnxjit import dsl
from onnxjit.core.dtypes import BOOL, INT64
from onnxjit.core.sizes import Index, Size, round_up
from onnxjit.dsl import Value
from onnxjit.kernels import bitonic
from onnxjit.kernels.access import Sink, Source, vectors
from onnxjit.kernels.work import Work


def suppress(
    work: Work,
    sink: Sink,
    scores: Source,
    lows: Source,
    highs: Source,
    overlap: Source,
    threshold: Source | None = None,
) -> None:
    batch, classes, length = scores.shape
    limit, width, room = sink.shape[2], dsl.target().lanes(scores.dtype), round_up(length, 16)
    items = bitonic.Items.in_scratch(work, bitonic.key_type(scores.dtype), length)
    chosen, edges = work.scratch(INT64, room), [work.scratch(lows.dtype, room) for _ in range(4)]
    for index in work.grid([batch, classes], batch * classes * (length * 4 + 200)):
        count = _list_candidates(scores, threshold, index, items)
        items.sort(count)
        kept, rank = (dsl.Variable(dsl.constant(0, INT64)) for _ in range(2))
        with dsl.repeat() as candidates:
            candidates.leave_if(
                (rank.value >= dsl.value_of(count)) | (kept.value >= dsl.value_of(limit))
            )
            box = dsl.as_size(bitonic.position_in(items.load(rank.value)), length)
            mine = [x.load((index[0], box, axis)) for x in (lows, highs) for axis in (0, 1)]
            hidden = dsl.Variable(dsl.constant(False, BOOL))
            for other, lanes in vectors(dsl.as_size(kept.value), width):
                with dsl.when(~hidden.value):
                    theirs = [lanes.load(edge, other) for edge in edges]
                    clash = _overlaps(mine, theirs, overlap.load(()))
                    hidden.value = dsl.any_lane(lanes.only(clash, False))
            for edge, value in zip([*edges, chosen], [*mine, dsl.value_of(box)]):
                edge[kept.value] = value
            kept.value += dsl.cast(~hidden.value, INT64)
            rank.value += 1
        for place, lanes in vectors(limit, dsl.target().lanes(INT64)):
            filled = lanes.value_of(place) < kept.value
            sink.store((*index, place), dsl.select(filled, lanes.load(chosen, place), -1), lanes)


def _list_candidates(
    scores: Source, threshold: Source | None, index: Index, items: bitonic.Items
) -> Size:
    """List the boxes that pass the threshold, and say how many there are."""
    count, length = dsl.Variable(dsl.constant(0, INT64)), scores.shape[2]
    for first, lanes in vectors(length, dsl.target().lanes(scores.dtype)):
        passes = dsl.truth_of(True)
        if threshold is not None:
            passes = scores.load((*index, first), lanes) > threshold.load(())
        for lane in dsl.true_lanes(lanes.only(passes, False)):
            box = dsl.as_size(dsl.value_of(first) + lane, length)
            key = bitonic.key_of(-scores.load((*index, box)), descending=False)
            items.store(count.value, bitonic.item_of(key, dsl.value_of(box)))
            count.value += 1
    return dsl.as_size(count.value)


def _overlaps(first: list[Value], second: list[Value], most: Value) -> Value:
    """Each box is its two low edges and then its two high ones."""
    height, width = (
        dsl.minimum(first[axis + 2], second[axis + 2]) - dsl.maximum(first[axis], second[axis])
        for axis in (0, 1)
    )
    areas = [(box[2] - box[0]) * (box[3] - box[1]) for box in (first, second)]
    shared = height * width
    return (height > 0) & (width > 0) & (shared / (areas[0] + areas[1] - shared) > most)
