"""Work across the lanes of vectors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from onnxjit.core.dtypes import BOOL, INT64
from onnxjit.dsl.control import Variable, repeat, when
from onnxjit.dsl.values import Value, call_text, constant, effect, pure, shuffle


def part(value: Value, start: int, lanes: int) -> Value:
    return value if lanes == value.lanes else shuffle(value, None, range(start, start + lanes))


def fold_lanes(value: Value, combine: Callable[[Value, Value], Value], down_to: int = 1) -> Value:
    while value.lanes > down_to:
        half = value.lanes // 2
        value = combine(part(value, 0, half), part(value, half, half))
    return value


def any_lane(mask: Value) -> Value:
    if mask.lanes == 1:
        return mask
    return pure(call_text(f"llvm.vector.reduce.or.v{mask.lanes}i1", "i1", mask), BOOL, 1, mask)


def true_lanes(mask: Value) -> Iterator[Value]:
    """A loop over the numbers of the lanes that hold true, in order."""
    packed = pure(f"bitcast {mask} to i{mask.lanes}", INT64, 1, mask)
    bits = pure(f"zext i{mask.lanes} {packed.name} to i64", INT64, 1, mask)
    with when(bits.differs(0)):
        rest = Variable(bits)
        with repeat() as body:
            text = call_text("llvm.cttz.i64", "i64", rest.value, constant(True, BOOL))
            yield effect(text, INT64)
            rest.value &= rest.value - 1
            body.leave_if(rest.value.equals(0))


def transposed(rows: Sequence[Value]) -> list[Value]:
    """The columns of a square of vectors."""
    count = len(rows)
    half = count // 2
    zips = [[n for i in range(start, start + half) for n in (i, i + count)] for start in (0, half)]
    result = list(rows)
    for _ in range(count.bit_length() - 1):
        result = [
            shuffle(result[i], result[i + half], picks) for i in range(half) for picks in zips
        ]
    return result


def interleaved(rows: Sequence[Value]) -> list[Value]:
    """The first lane of each row, then the second of each and so on, in as many vectors."""
    count, width = len(rows), rows[0].lanes
    results = []
    for start in range(0, count * width, width):
        owners = [divmod(start + lane, count) for lane in range(width)]
        value = shuffle(rows[0], None, [place for place, _ in owners])
        for number, row in enumerate(rows[1:], 1):
            picks = [width + p if owner == number else n for n, (p, owner) in enumerate(owners)]
            value = shuffle(value, row, picks)
        results.append(value)
    return results


def lane_sums(rows: Sequence[Value]) -> Value:
    """A vector whose lane `i` is the sum of `rows[i]`. There are as many rows as lanes."""
    count = len(rows)
    evens, odds = range(0, 2 * count, 2), range(1, 2 * count, 2)
    while len(rows) > 1:
        rows = [shuffle(a, b, evens) + shuffle(a, b, odds) for a, b in zip(rows[::2], rows[1::2])]
    return rows[0]
