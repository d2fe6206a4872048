"""Non-maximum suppression. Each candidate is tested against the chosen boxes a vector at a time."""

from __future__ import annotations

from onnxjit import dsl
from onnxjit.core.dtypes import BOOL, INT64
from onnxjit.core.sizes import Index, Size, round_up
from onnxjit.dsl import Pointer, Value
from onnxjit.kernels.access import Sink, Source, vectors
from onnxjit.kernels.sort import ordering_key, smallest_first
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
    keys, boxes, chosen = (work.scratch(INT64, room) for _ in range(3))
    space, edges = work.scratch(INT64, 3 * room), [work.scratch(lows.dtype, room) for _ in range(4)]
    for index in work.grid([batch, classes], batch * classes * length * 8):
        count = _candidates(scores, threshold, index, keys, boxes)
        order = Pointer.at(smallest_first(keys, count, count, space), INT64)
        kept = dsl.Variable(dsl.constant(0, INT64))
        for rank in dsl.loop(count):
            with dsl.when(kept.value < dsl.value_of(limit)):
                box = dsl.as_size(boxes[order[rank]], length)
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
        for place, lanes in vectors(limit, dsl.target().lanes(INT64)):
            filled = lanes.value_of(place) < kept.value
            sink.store((*index, place), dsl.select(filled, lanes.load(chosen, place), -1), lanes)


def _candidates(
    scores: Source, threshold: Source | None, index: Index, keys: Pointer, boxes: Pointer
) -> Size:
    """List the boxes that pass the threshold with their sorting keys, and say how many there are."""
    count = dsl.Variable(dsl.constant(0, INT64))
    for box in dsl.loop(scores.shape[2]):
        score = scores.load((*index, box))
        with dsl.when(True if threshold is None else score > threshold.load(())):
            keys[count.value], boxes[count.value] = ordering_key(-score), dsl.value_of(box)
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
