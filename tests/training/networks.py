"""Small models to train. It imports nothing of onnxjit, so that `record.py` can use it too."""

import numpy as np
import onnx


def build(text, dtype=np.float32, opset=17, **shapes):
    """Each keyword makes a random initializer of that shape."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> {text}')
    random = np.random.RandomState(0)
    for name, shape in shapes.items():
        array = random.uniform(
            *((0.5, 1.5) if name in ("scale", "variance") else (-0.4, 0.4)), shape
        )
        model.graph.initializer.append(onnx.numpy_helper.from_array(array.astype(dtype), name))
    return model


def convolutional(dropout=False):
    model = build(
        f"""net (float[n, 1, 12, 12] image) => (float[n, 4] scores) {{
            a = Conv <pads = [1, 1, 1, 1]> (image, w1, b1)
            b = Relu(a)
            c = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (b)
            d = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (c, w2)
            e, next_mean, next_variance = BatchNormalization <training_mode = 1> (d, scale, shift, mean, variance)
            f = Relu(e)
            g = Flatten(f)
            ratio = Constant <value = float {{0.25}}> ()
            training = Constant <value = bool {{1}}> ()
            h = {"Dropout(g, ratio, training)" if dropout else "Identity(g)"}
            scores = Gemm <transB = 1> (h, w3, b3)
        }}""",
        w1=(8, 1, 3, 3), b1=8, w2=(6, 8, 3, 3), scale=6, shift=6, mean=6, variance=6, w3=(4, 54), b3=4,
    )  # fmt: skip
    return model, ["w1", "b1", "w2", "scale", "shift", "w3", "b3"], ["mean", "variance"]


def batch(number, size=16):
    random = np.random.RandomState(number)
    labels = random.randint(0, 4, size).astype(np.int64)
    images = random.normal(size=(size, 1, 12, 12))
    images[np.arange(size), 0, 3 * labels] += 2
    return images.astype(np.float32), labels
