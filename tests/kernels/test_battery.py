"""Every kernel against the NumPy rule or the composite's body, at 4, 8 and 16 lanes."""

import numpy as np
import pytest

import onnxjit.graph as g
from onnxjit.core.layout import Window
from tests.functions import check, every_width, noise

pytestmark = every_width


@pytest.mark.parametrize("columns", [1, 2, 3, 15, 17, 48, 130])
def test_product_with_weights_for_any_number_of_rows(target, columns):
    weights, bias = noise(37, columns), noise(columns)
    compiled = check(
        lambda x: g.maximum(x @ g.constant(weights) + g.constant(bias), 0),
        noise(5, 37),
        free=[(0, 0)],
        target=target,
    )
    assert compiled.kinds == ["multiply" if columns > 2 else "reduce"]
    for rows in [*range(17), 100, 300, 600]:
        compiled.check(noise(rows, 37))


def test_product_deeper_than_one_slab(target):
    weights = noise(4099, 70)
    check(lambda x: x @ g.constant(weights), noise(19, 4099), free=[(0, 0)], target=target)


@pytest.mark.parametrize("stored", ["float16", "bfloat16"])
def test_weights_that_fit_16_bits_are_kept_so(target, stored):
    weights = noise(300, 128).astype(stored).astype(np.float32)
    compiled = check(lambda x: x @ g.constant(weights), noise(7, 300), free=[(0, 0)], target=target)
    compiled.check(noise(1, 300))
    saving = 2 if stored == "bfloat16" or target.converts_float16 else 1
    assert sum(x.nbytes for x in compiled.image.constants.values()) == weights.nbytes // saving


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_batched_product_with_every_size_unknown(target, dtype):
    def operands(batch, rows, depth, columns):
        return (4 * noise(batch, rows, depth)).astype(dtype), (
            4 * noise(batch, columns, depth, seed=1)
        ).astype(dtype)

    def products(a, b):
        return [a @ g.swap_last(b), a @ g.copy(g.swap_last(b))]

    compiled = check(products, *operands(2, 3, 4, 5), free="all", target=target)
    for sizes in (
        (1, 1, 1, 1),
        (2, 1, 2100, 70),
        (1, 2, 19, 128),
        (3, 7, 0, 9),
        (2, 13, 17, 65),
        (1, 20, 2100, 3),
        (0, 2, 2, 2),
    ):
        compiled.check(*operands(*sizes))


@pytest.mark.parametrize(
    ("windows", "channels", "outputs", "groups"),
    [
        ([Window(3, 1, 1, 1, 1)] * 2, 5, 20, 1),
        ([Window(3, 1, 1, 1, 1)] * 2, 40, 35, 1),
        ([Window(7, 2, 1, 3, 3)] * 2, 3, 16, 1),
        ([Window(1, 2)] * 2, 9, 33, 1),
        ([Window(3, 1, 2, 2, 0), Window(2, 3, 1, 0, 1)], 6, 9, 3),
        ([Window(3, 1, 1, 1, 1)] * 2, 19, 19, 19),
        ([Window(5, 2, 1, 2, 2)] * 2, 32, 32, 32),
        ([Window(4, 1, 3, 9, 0)], 7, 7, 7),
        ([Window(5, 1, 1, 2, 2)], 8, 4, 1),
        ([Window(2, 1, 1, 0, 1)] * 3, 4, 6, 2),
    ],
)
def test_convolution_on_any_image_size(target, windows, channels, outputs, groups):
    filters = noise(*(w.size for w in windows), channels // groups, outputs)

    def layer(x):
        y = g.convolve(g.move_axis(x, 1, -1), g.constant(filters), windows, groups)
        return g.move_axis(g.maximum(y + g.constant(noise(outputs)), -1), -1, 1)

    free = [(0, 0), *((0, axis + 2) for axis in range(len(windows)))]
    compiled = check(layer, noise(1, channels, *[9] * len(windows)), free=free, target=target)
    for batch, space in (2, (4, 3, 5)), (1, (13, 18, 3)), (0, (6, 6, 6)):
        compiled.check(noise(batch, channels, *space[: len(windows)]))


@pytest.mark.parametrize(
    ("channels", "outputs", "stored"), [(64, 48, "float32"), (75, 41, "bfloat16")]
)
def test_winograd_convolution(target, channels, outputs, stored):
    filters = noise(3, 3, channels, outputs).astype(stored).astype(np.float32)

    def layer(x):
        return (
            g.convolve(x, g.constant(filters), [Window(3, 1, 1, 1, 1), Window(3, 1, 1, 0, 2)]) + 1
        )

    compiled = check(layer, noise(1, 4, 4, channels), free=[(0, 0), (0, 1), (0, 2)], target=target)
    assert compiled.kinds == ["convolve_winograd"]
    for shape in (1, 1, 1), (1, 7, 7), (2, 5, 6), (3, 9, 14), (1, 45, 37):
        compiled.check(noise(*shape, channels))
    spoilt = noise(1, 13, 13, channels)
    spoilt[0, 2, 3, 5], spoilt[0, 11, 7, -1] = np.inf, np.nan
    compiled.check(spoilt)


@pytest.mark.parametrize(
    ("channels", "windows"),
    [
        (96, [Window(3, 1, 1, 1, 1)] * 2),
        (75, [Window(5, 2, 1, 1, 2), Window(3, 2, 2, 3, 0)]),
        (70, [Window(2, 3)] * 2),
    ],
)
def test_expansion_fused_with_a_depthwise_layer(target, channels, windows):
    def block(x):
        wide = g.convolve(x, g.constant(noise(1, 1, 9, channels)), [Window()] * 2) + g.constant(
            noise(channels)
        )
        filters = g.constant(noise(*(w.size for w in windows), 1, channels))
        return g.maximum(g.convolve(wide * g.sigmoid(wide), filters, windows, channels), -1)

    compiled = check(block, noise(1, 8, 8, 9), free=[(0, 0), (0, 1), (0, 2)], target=target)
    assert compiled.kinds == ["expand_and_convolve"]
    for shape in (2, 3, 2), (1, 70, 19), (3, 9, 26):
        compiled.check(noise(*shape, 9))


@pytest.mark.parametrize("combiner", ["add", "multiply", "minimum", "maximum"])
@pytest.mark.parametrize("axes", [[0], [2], [0, 2], [0, 1, 2]])
def test_reductions(target, combiner, axes):
    compiled = check(
        lambda x: g.reduce(x, combiner, axes), noise(2, 3, 4), free="all", target=target
    )
    for shape in (1, 1, 1), (3, 2, 17), (2, 0, 5), (0, 3, 0), (3, 5, 70):
        compiled.check(1 + noise(*shape) / 8, tolerance=1e-4)
    spoilt = noise(3, 4, 19)
    spoilt[1, 2, 18] = np.nan
    compiled.check(spoilt)


@pytest.mark.parametrize("combiner", ["add", "maximum"])
def test_pooling(target, combiner):
    windows = [Window(), Window(3, 2, 1, 1, 1), Window(2, 1, 2, 0, 1), Window(2, 2)]
    compiled = check(
        lambda x: g.window_reduce(x, combiner, windows),
        noise(2, 5, 6, 7),
        free="all",
        target=target,
    )
    compiled.check(noise(1, 2, 3, 37))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_row_kernels(target, dtype):
    def rows(x):
        return [
            g.softmax(x * 9, -1),
            g.normalize(x + 100, 1e-5),
            g.normalize(x, 1e-5, centre=False),
        ]

    compiled = check(rows, noise(2, 40, dtype=dtype), free="all", target=target, tolerance=1e-4)
    assert compiled.kinds == ["softmax", "normalize", "normalize"]
    for length in 0, 1, 15, 16, 17, 33, 500:
        compiled.check(noise(3, length, dtype=dtype), tolerance=1e-4)
    compiled.check(
        np.array([[0, -np.inf, 1], [-np.inf] * 3, [np.nan, 0, 0], [np.inf, 0, 0]], dtype)
    )


@pytest.mark.parametrize(("depth", "features"), [(64, 64), (20, 7), (3, 80)])
@pytest.mark.parametrize("zero_masked", [False, True])
def test_attention(target, depth, features, zero_masked):
    def attention(queries, keys, values, mask):
        scores = g.where(mask, queries @ g.swap_last(g.repeat(keys, 2, 1)) / 4, -np.inf)
        weights = g.softmax(scores, -1)
        return (g.where(g.is_nan(weights), 0, weights) if zero_masked else weights) @ g.repeat(
            values, 2, 1
        )

    def operands(queries, keys):
        causal = np.tri(queries, keys, keys - queries, bool)
        return (
            noise(2, 4, queries, depth),
            noise(2, 2, keys, depth),
            noise(2, 2, keys, features, seed=1),
            causal,
        )

    free = [(0, 2), (1, 2), (2, 2), (3, 0), (3, 1)]
    compiled = check(attention, *operands(5, 9), free=free, target=target)
    assert compiled.kinds == ["attend"]
    for lengths in (1, 1), (1, 70), (3, 17), (4, 4), (9, 5), (2, 0), (7, 0), (67, 130), (300, 300):
        compiled.check(*operands(*lengths))


@pytest.mark.parametrize("masked", [np.finfo(np.float32).min, -10000, -np.inf, -5])
def test_skipping_masked_keys_changes_nothing(target, masked):
    def attention(queries, keys, values, mask):
        return g.softmax(queries @ g.swap_last(keys) / 4 + mask, -1) @ values

    queries, keys, values = (noise(1, 100, 16, seed=seed) for seed in range(3))
    mask = np.triu(np.full((100, 100), masked, np.float32), 1)
    compiled = check(
        attention,
        queries,
        keys,
        values,
        mask,
        free=[(0, 1), (1, 1), (2, 1), (3, 0), (3, 1)],
        target=target,
    )
    hidden = mask.copy()
    hidden[20] = masked
    compiled.check(queries, keys, values, hidden, tolerance=1e-3)  # -10000 leaves a score few bits
    for operand, spoiler in (keys, 1e5), (keys, np.nan), (values, np.inf):
        kept, operand[0, -1, 3] = operand[0, -1, 3], spoiler
        compiled.check(queries, keys, values, mask, tolerance=1e-3)
        operand[0, -1, 3] = kept


@pytest.mark.parametrize(
    "dtype", [np.float32, np.float64, np.uint8, np.uint32, np.int64, np.uint64]
)
@pytest.mark.parametrize("descending", [False, True])
def test_sorting_is_stable(target, dtype, descending):
    def rows(length):
        x = np.random.default_rng(length).integers(-20, 20, (3, length)).astype(dtype)
        return np.where(x == 7, dtype(np.nan), x) if x.dtype.kind == "f" else x

    def orders(x):
        forms = (x, -1, None), (x, -1, 3), (x, -1, x.shape[1] // 11), (g.swap_last(x), 0, 3)
        return [g.sort_order(y, a, descending=descending, count=count) for y, a, count in forms]

    compiled = check(orders, rows(5), free="all", target=target)
    for length in 3, 8, 9, 24, 33, 64, 129, 700, 5000:
        compiled.check(rows(length))


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.float16, np.float32, np.int64])
def test_transposition(target, dtype):
    compiled = check(
        lambda x: g.transpose(x, [0, 2, 1]), noise(2, 3, 4, dtype=dtype), free="all", target=target
    )
    for shape in (1, 1, 1), (2, 17, 15), (1, 32, 48):
        compiled.check(noise(*shape).round().astype(dtype))


@pytest.mark.parametrize("shape", [(300_001,), (2, 270_000), (5, 90, 700), (400, 3, 300)])
@pytest.mark.parametrize("combiner", ["add", "maximum"])
def test_a_reduction_to_few_results_is_shared(target, shape, combiner):
    axes = [1] if len(shape) == 2 else None
    function = lambda x: g.reduce(abs(x), combiner, axes)  # noqa: E731
    assert check(function, noise(*shape), target=target).kinds.count("reduce") == 2


@pytest.mark.parametrize("free", [(), [(0, 0)]])
def test_long_runs_are_copied_whole(target, free):
    def moved(x):
        return [g.concat([x, x[:, :1]], 1), x[:, 1:, 3:], g.transpose(x, [1, 0, 2])]

    check(moved, noise(3, 20, 1100), free=free, target=target)
