"""Pooling, resampling, regions and normalisation, against onnxruntime."""

import numpy as np
import pytest

import onnxjit.graph as g
from onnxjit.graph.suppression import Suppress
from onnxjit.ops import trace_model
from onnxjit.rewrite import optimize
from tests.functions import assert_close, check, every_width, noise
from tests.models import agree, compilations, kernel_kinds, load, one_node, parse

IMAGE, OTHER = noise(2, 4, 9, 10), noise(1, 4, 13, 7)
WINDOW = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 1, 1], "ceil_mode": 1}
VECTORS = [noise(4, seed=n) for n in range(3)] + [1 + noise(4) ** 2]


def floats(*numbers):
    return np.array(numbers, np.float32)


@pytest.mark.parametrize(
    ("name", "opset", "weights", "outputs", "attributes"),
    [
        ("MaxPool", 21, [], 2, WINDOW | {"dilations": [2, 1]}),
        ("MaxPool", 21, [], 2, WINDOW | {"storage_order": 1}),
        ("AveragePool", 21, [], 1, WINDOW | {"count_include_pad": 1}),
        ("LpPool", 21, [], 1, WINDOW | {"p": 3}),
        ("GlobalLpPool", 21, [], 1, {}),
        ("LRN", 13, [], 1, {"size": 3, "alpha": 0.5, "beta": 0.6}),
        ("BatchNormalization", 7, VECTORS, 1, {}),
        ("BatchNormalization", 15, VECTORS, 3, {"training_mode": 1}),
        ("InstanceNormalization", 21, VECTORS[:2], 1, {}),
        ("GroupNormalization", 21, VECTORS[:2], 1, {"num_groups": 2}),
        ("LpNormalization", 21, [], 1, {"axis": 1, "p": 1}),
        ("MeanVarianceNormalization", 13, [], 1, {}),
        ("Upsample", 7, [], 1, {"scales": [1.0, 1.0, 2.0, 1.5], "mode": "linear"}),
        ("Upsample", 9, [floats(1, 1, 3, 1.7)], 1, {}),
        ("Resize", 10, [floats(1, 1, 0.6, 2.5)], 1, {}),
        ("Resize", 10, [floats(1, 1, 0.7, 0.4)], 1, {"mode": "linear"}),
    ],
)
def test_other_sizes_compile_nothing(name, opset, weights, outputs, attributes):
    constant = range(1, len(weights) + 1)
    model, feeds = one_node(name, [IMAGE, *weights], outputs, opset, "", constant, **attributes)
    assert compilations(agree(model, feeds, {"x0": OTHER})) == 1


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float64])
def test_max_pool_names_the_first_of_equal_maxima(dtype):
    agree(*one_node("MaxPool", [abs(IMAGE).round().astype(dtype)], 2, **WINDOW))


@pytest.mark.parametrize(
    ("transformation", "attributes"),
    [
        ("half_pixel", {"nearest_mode": "round_prefer_ceil"}),
        ("asymmetric", {"nearest_mode": "floor"}),
        ("align_corners", {}),
        ("pytorch_half_pixel", {"mode": "linear"}),
        ("half_pixel_symmetric", {"mode": "cubic", "exclude_outside": 1}),
        ("half_pixel", {"mode": "linear", "antialias": 1, "exclude_outside": 1}),
        ("half_pixel", {"mode": "cubic", "antialias": 1}),
        ("tf_crop_and_resize", {"mode": "linear", "extrapolation_value": 7.0}),
    ],
)
@pytest.mark.parametrize("by_sizes", [False, True])
def test_resize_to_what_is_fed(transformation, attributes, by_sizes):
    def feeds(x, height, width):
        if by_sizes:
            return [x, None, None, np.array([*x.shape[:2], height, width])]
        return [x, None, floats(1, 1, height / 9.5, width / 9.5)]

    first, second = feeds(IMAGE, 4, 23), feeds(OTHER, 20, 3)
    first[1] = floats(0, 0, 0.11, -0.23, 1, 1, 0.87, 0.93)
    attributes = attributes | {"coordinate_transformation_mode": transformation}
    model, fed = one_node("Resize", first, constant=[1], **attributes)
    model.graph.input[1].type.tensor_type.shape.dim[0].dim_value = 4
    again = {f"x{n}": x for n, x in enumerate(second) if x is not None}
    assert compilations(agree(model, fed, again)) == 1


@pytest.mark.parametrize(("mode", "want"), [("round_prefer_ceil", 4), ("round_prefer_floor", 3)])
def test_resize_sees_a_tie_that_rounding_blurs(mode, want):
    attributes = {"nearest_mode": mode, "coordinate_transformation_mode": "asymmetric"}
    model, feeds = one_node("Resize", [np.arange(7), None, None, np.array([2])], **attributes)
    assert load(model).run(None, feeds)[0].tolist() == [0, want]


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resizing_between_convolutions_turns_nothing_round(mode):
    model = parse(
        f"""g (float[n, 16, h, w] x) => (float[] y) {{
            a = Conv(x, filters)
            b = Resize<mode = "{mode}">(a, , scales)
            y = Conv(b, filters)
        }}""",
        filters=noise(16, 16, 1, 1),
        scales=floats(1, 1, 2, 2),
    )
    session = agree(model, {"x": noise(1, 16, 5, 6)})
    loaded = session._engine.builder.model
    function = optimize(trace_model(loaded, loaded.body.inputs, ["y"], g.Facts()))
    turned = [t for t in function.tensors if isinstance(t.op, g.Transpose) and 16 in t.shape]
    assert sum(not t.is_constant for t in turned) == 2


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    ("padding", "corners"), [("zeros", 0), ("border", 1), ("reflection", 0), ("reflection", 1)]
)
def test_grid_sample(mode, padding, corners):
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": corners}
    inputs, constant = [IMAGE, 2 * noise(2, 5, 6, 2)], [0] * corners  # few channels, or any number
    agree(*one_node("GridSample", inputs, constant=constant, **attributes), tolerance=1e-4)


def test_grid_sample_stays_inside_for_wild_coordinates():
    grid = np.resize(floats(np.inf, 0, -1e30, 3e9, 0.5, -np.inf), (2, 3, 3, 2))
    model, feeds = one_node("GridSample", [IMAGE, grid])
    assert not load(model).run(None, feeds)[0].any()


REGIONS = floats([0, 0, 19, 17], [3.5, 2.2, 9, 4], [-6, -3, 30, 8], [5, 5, 5, 5])


@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("transformation", ["half_pixel", "output_half_pixel"])
def test_roi_align(ratio, transformation):
    model, feeds = one_node(
        "RoiAlign",
        [IMAGE, REGIONS, np.array([1, 0, 1, 1])],
        output_height=3,
        output_width=2,
        sampling_ratio=ratio,
        spatial_scale=0.5,
        coordinate_transformation_mode=transformation,
    )
    session = agree(model, feeds, feeds | {"x1": REGIONS[:0], "x2": feeds["x2"][:0]})
    with pytest.raises(Exception, match="out of range"):
        session.run(None, feeds | {"x2": np.array([0, 0, 2, 0])})


def test_roi_align_takes_the_maximum_of_interpolated_samples():
    ramp = np.arange(8, dtype=np.float32) * np.ones((1, 1, 8, 1), np.float32)
    inputs = ramp, floats([1, 1, 6, 6]), np.array([0])
    model, feeds = one_node("RoiAlign", inputs, mode="max", sampling_ratio=2)
    assert_close(load(model).run(None, feeds)[0].ravel(), floats(0.5 + 0.75 * 5))


def test_max_roi_pool():
    regions = np.hstack([floats([1], [0], [1], [0]), REGIONS])
    agree(*one_node("MaxRoiPool", [IMAGE, regions], pooled_shape=[3, 4], spatial_scale=0.5))


@pytest.mark.parametrize("centred", [0, 1])
def test_non_max_suppression(centred):
    boxes, scores = abs(noise(2, 300, 4)), noise(2, 3, 300).round(1)
    inputs = boxes, scores, np.array([2**63 - 1]), floats(0.3), floats(-0.5)
    model, feeds = one_node("NonMaxSuppression", inputs, center_point_box=centred)
    changes = {"x2": np.array([3])}, {"x4": floats(9)}, {"x0": boxes[:, :0], "x1": scores[..., :0]}
    assert compilations(agree(model, feeds, *(feeds | change for change in changes))) == 1


@every_width
def test_suppression_kernel(target):
    lows = noise(1, 70, 2)
    arrays = noise(1, 2, 70), lows, lows + abs(noise(1, 70, 2, seed=1)), np.array(0.1, np.float32)
    check(lambda *inputs: g.apply(Suppress(60), *inputs), *arrays, target=target)


@pytest.mark.parametrize(
    ("name", "opset", "outputs"),
    [
        ("LayerNormalization", 11, 3),
        ("SimplifiedLayerNormalization", 11, 2),
        ("RMSNormalization", 23, 1),
    ],
)
def test_layer_normalizations(name, opset, outputs):
    session = agree(*one_node(name, [IMAGE, noise(9, 10)], outputs, opset, axis=2))
    assert "normalize" in kernel_kinds(session)


@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "message"),
    [
        ("Resize", [IMAGE, None, floats(1, 1, -2, 1)], {}, "must be positive"),
        ("Resize", [IMAGE, None, floats(1, 1, 2, 2)], {"mode": "lanczos"}, "lanczos"),
        ("GridSample", [IMAGE, noise(2, 3, 3, 3)], {}, "does not suit"),
        ("MaxUnpool", [IMAGE, np.full(IMAGE.shape, 10**6)], {"kernel_shape": [2, 2]}, "range"),
        ("RoiAlign", [IMAGE, floats([0, 0, 1e9, 1e9]), np.array([0])], {}, "far larger"),
        ("Col2Im", [noise(1, 4, 5), np.array([3, 3]), np.array([2, 2])], {}, "5 blocks"),
    ],
)
def test_bad_input_is_named(name, inputs, attributes, message):
    model, feeds = one_node(name, inputs, **attributes)
    with pytest.raises(Exception, match=message):
        load(model).run(None, feeds)


def test_symmetric_coordinates_that_are_whole_are_not_rounded_up():
    settings = 'coordinate_transformation_mode = "half_pixel_symmetric", nearest_mode = "ceil"'
    model = parse(
        f'g (float[45] x) => (y) {{ y = Resize<{settings}>(x, "", s) }}', s=np.float32([1.5])
    )
    [y] = load(model).run(None, {"x": np.arange(45, dtype=np.float32)})
    np.testing.assert_array_equal(y, np.ceil(2 * np.arange(67) / 3))
