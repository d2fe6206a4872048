import numpy as np
import pytest

from tests.functions import noise
from tests.models import agree, compilations, load, one_node, parse


@pytest.mark.parametrize(
    ("space", "kernel", "attributes"),
    [
        ([9], [16], {"strides": [8], "pads": [4, 4]}),
        ([7], [3], {"dilations": [3], "pads": [7, 1], "group": 2}),
        ([5, 6], [2, 2], {"strides": [2, 2]}),
        ([5, 6], [3, 3], {"strides": [2, 2], "pads": [1, 1, 1, 1], "output_padding": [1, 1]}),
        ([5, 4], [3, 1], {"strides": [2, 3], "dilations": [2, 1], "group": 4}),
        ([5, 4], [3, 4], {"strides": [2, 3], "auto_pad": "SAME_UPPER"}),
        ([5, 4], [3, 4], {"strides": [2, 3], "auto_pad": "SAME_LOWER"}),
        ([3, 2, 3], [2, 3, 2], {"strides": [1, 2, 2], "auto_pad": "VALID"}),
    ],
)
def test_conv_transpose(space, kernel, attributes):
    inputs = noise(2, 4, *space), noise(4, 3, *kernel), noise(3 * attributes.get("group", 1))
    model, feeds = one_node("ConvTranspose", inputs, constant=[1, 2], **attributes)
    assert compilations(agree(model, feeds, {"x0": noise(1, 4, *np.add(space, 3))})) == 1


@pytest.mark.parametrize("shape", [[8, 9], [10, 8]])
def test_conv_transpose_to_a_given_shape_with_fed_filters(shape):
    inputs = noise(1, 2, 4, 4), noise(2, 3, 3, 3)
    agree(*one_node("ConvTranspose", inputs, strides=[2, 2], output_shape=shape))


def test_deform_conv_in_groups_with_a_mask():
    offsets, mask = 2 * noise(2, 24, 4, 3), noise(2, 12, 4, 3)
    inputs = noise(2, 4, 6, 7), noise(6, 2, 3, 2), offsets, noise(6), mask
    attributes = {"pads": [0, 1, 0, 0], "strides": [1, 2], "dilations": [1, 2]}
    agree(*one_node("DeformConv", inputs, group=2, offset_group=2, **attributes))


def test_col2im_adds_blocks_that_overlap():
    inputs = noise(2, 18, 12), np.array([7, 5]), np.array([3, 2])
    attributes = {"pads": [1, 0, 1, 0], "strides": [2, 1], "dilations": [1, 2]}
    agree(*one_node("Col2Im", inputs, constant=[2], **attributes))


@pytest.mark.parametrize(
    ("kernel", "strides", "dilations"),
    [([3, 3], [2, 2], [1, 1]), ([2, 5], [3, 3], [1, 2]), ([4, 3], [4, 2], [6, 4])],
)
def test_conv_transpose_spreads_a_nan_only_as_far_as_its_taps(kernel, strides, dilations):
    x, filters = noise(1, 2, 6, 7), noise(2, 3, *kernel)
    x[0, 0, 1, 1], x[0, 1, 4, 5] = np.nan, np.inf
    attributes = {"strides": strides, "dilations": dilations, "pads": [3, 1, 0, 4]}
    agree(*one_node("ConvTranspose", [x, filters], constant=[1], **attributes))


@pytest.mark.parametrize("constant", [[], [1]])
@pytest.mark.parametrize("size", [1, 3])
def test_conv_over_no_channels_gives_the_bias(constant, size):
    inputs = noise(2, 0, 5, 5), noise(3, 0, size, size), noise(3)
    model, feeds = one_node("Conv", inputs, constant=constant)
    [y] = load(model).run(None, feeds)
    np.testing.assert_array_equal(
        y, np.broadcast_to(inputs[2][:, None, None], (2, 3, 6 - size, 6 - size))
    )


def test_max_pool_finds_its_maxima_in_float16_that_was_computed_wider():
    text = """g (float16[1, 1, 8] x) => (places) {
        t = Exp(x)  y, places = MaxPool<kernel_shape = [2], strides = [2]>(t)
    }"""
    x = np.float16([[[0.3, 0.1, 0.2, 0.7, 0.9, 0.4, 0.6, 0.5]]])
    assert load(parse(text)).run(None, {"x": x})[0].tolist() == [[[0, 3, 4, 6]]]
