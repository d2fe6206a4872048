import numpy as np
import pytest

from tests.functions import noise
from tests.models import agree, compilations, one_node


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
