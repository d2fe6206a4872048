"""Where onnxruntime's answer binds nobody, and ONNX's reference is of no help.

Each entry has operators, and a test that gets the first input, `inputs`, `opset` and the attributes.
"""

import numpy as np
from onnx import helper


def _not_finite(x, **_):
    return not np.isfinite(x).all()


def _spans(x, kernel_shape, dilations=None, **_):
    return (np.array(kernel_shape) - 1) * (dilations or 1) + 1


def _window_is_too_large(x, pads=(0, 0), auto_pad=b"", **rest):
    padded = x.shape[2:] + np.reshape(pads, (2, -1)).sum(0)
    return b"SAME" not in auto_pad and (_spans(x, **rest) > padded).any()


def _stride_is_beyond_window(x, auto_pad=b"", strides=1, **rest):
    return b"SAME" in auto_pad and (_spans(x, **rest) < strides).any()


def _power_is_no_integer(x, inputs, **_):
    return x.dtype.kind in "iu" and not (abs(x.astype(float) ** inputs[1]) < 2**31).all()


def _large_integers(x, **_):
    return x.dtype.kind in "iu" and abs(x.astype(float)).sum() >= 2**15


def _maximum_may_be_minus_infinity(x, dilations=(1,), **_):
    steps_over_input = max(dilations) > min(x.shape[2:])
    return x.dtype.kind == "f" and (np.isneginf(x).any() or steps_over_input)


def _takes_softmax_of_what_is_not_finite(_, inputs, body, **__):
    spoilt = any(x is not None and _not_finite(x) for x in inputs)
    return spoilt and any("Softmax" in node.op_type for node in body.node)


def _nearest_to_symmetric_pixel(_, mode=b"nearest", coordinate_transformation_mode=b"", **__):
    return (mode, coordinate_transformation_mode) == (b"nearest", b"half_pixel_symmetric")


UNSPECIFIED = [
    # The specification gives NaN no code.
    ("QuantizeLinear", lambda x, **_: np.isnan(x).any()),
    ("DynamicQuantizeLinear", _not_finite),
    # Which results a NaN reaches depends on which products by zero the algorithm takes.
    ("DFT", _not_finite),
    ("Resize Upsample GridSample", lambda x, mode=b"", **_: mode != b"nearest" and _not_finite(x)),
    # In float32 the formula puts a whole coordinate now just above, now just below.
    ("Resize", _nearest_to_symmetric_pixel),
    ("MaxPool AveragePool LpPool", _window_is_too_large),
    # The formula for SAME gives negative padding.
    ("Conv MaxPool AveragePool LpPool ConvInteger QLinearConv", _stride_is_beyond_window),
    # The zero point may be taken from each weight or from the sum, which makes NaN of infinity.
    ("MatMulNBits", lambda x, **_: np.isinf(x).any()),
    ("DFT ArgMax ArgMin Hardmax RNN GRU LSTM", lambda x, **_: x.size == 0),
    ("Pad", lambda x, mode=b"constant", **_: x.size == 0 and mode != b"constant"),
    ("GroupNormalization", lambda x, inputs, **_: x.shape[1] != inputs[1].size),
    ("ReduceLogSum ReduceLogSumExp", lambda x, **_: x.dtype.kind in "iu"),
    ("Unique", lambda x, **_: np.isnan(x).any()),
    ("Pow", _power_is_no_integer),
    # In one order a part of the product overflows, and in another it meets a zero first.
    (
        "ReduceProd",
        lambda x, **_: (
            x.dtype.kind == "f" and np.log2(np.maximum(abs(x), 1.0), dtype=float).sum() > 127
        ),
    ),
]
"""Nodes that have no one right answer."""

FAULTS = [
    # The result has the input's length times the stride. onnxruntime's is shorter.
    ("ConvTranspose", _stride_is_beyond_window),
    # Before opset 11 a negative index is out of range.
    ("OneHot", lambda x, opset, **_: opset < 11 and (x < 0).any()),
    # It takes integers through floats, and saturates.
    ("ReduceMean ReduceL1 ReduceL2 ReduceSumSquare Shrink", _large_integers),
    # It takes the exponent through float64, where every huge number is even.
    ("Pow", lambda _, inputs, **__: (abs(inputs[1].astype(float)) > 2**53).any()),
    # It takes the variance from the mean of squares, which a large mean swamps.
    ("GroupNormalization", lambda x, **_: abs(x.mean(dtype=float)) > 20 * x.std(dtype=float)),
    # It does not check the shape of an empty input, nor the axis.
    ("Concat Softmax LogSoftmax", lambda _, inputs, **__: any(x.size == 0 for x in inputs)),
    # Its activations lose NaN.
    ("RNN GRU LSTM", _not_finite),
    # It passes over NaN, which NumPy takes for the maximum.
    ("Hardmax MaxPool GlobalMaxPool", lambda x, **_: np.isnan(x).any()),
    # Its maximum starts from the lowest finite number, which -inf and padding alone never pass.
    ("MaxPool GlobalMaxPool", _maximum_may_be_minus_infinity),
    # By the operator's body, -inf is multiplied by zero.
    ("Mish", lambda x, **_: np.isneginf(x).any()),
    # By the operator's body, infinity less infinity makes the whole row NaN.
    ("Softmax LogSoftmax", _not_finite),
    ("Scan Loop", _takes_softmax_of_what_is_not_finite),
]
"""Nodes that onnxruntime may get wrong."""


def is_listed(table, node, inputs, opset):
    attributes = {x.name: helper.get_attribute_value(x) for x in node.attribute}
    return any(
        node.op_type in names.split() and test(inputs[0], inputs=inputs, opset=opset, **attributes)
        for names, test in table
    )
