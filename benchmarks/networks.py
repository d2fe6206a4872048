"""Well-known architectures with random weights, written straight to ONNX."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class Net:
    """`net.Conv(x, w, pads=...)` adds a node. Arrays and numbers among the inputs become weights."""

    def __init__(self, opset: int = 20) -> None:
        self.graph, self.opset = onnx.GraphProto(name="benchmark"), opset
        self.rng = np.random.default_rng(0)

    def __getattr__(self, op_type: str) -> Any:
        def add(*inputs: Any, **attributes: Any) -> str:
            name = f"{op_type}{len(self.graph.node)}"
            self.graph.node.append(
                helper.make_node(op_type, map(self._name, inputs), [name], **attributes)
            )
            return name

        return add

    def input(self, name: str, shape: Sequence[int | str], kind: int = TensorProto.FLOAT) -> str:
        self.graph.input.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def random(self, *shape: int, inputs: int = 100) -> np.ndarray:
        return self.rng.standard_normal(shape, np.float32) / np.float32(math.sqrt(inputs))

    def finish(self, *outputs: str) -> onnx.ModelProto:
        self.graph.output.extend(
            helper.make_tensor_value_info(x, TensorProto.FLOAT, None) for x in outputs
        )
        return helper.make_model(
            self.graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10
        )

    def convolution(
        self, x: str, inputs: int, outputs: int, size: int = 1, stride: int = 1, groups: int = 1
    ) -> str:
        depth = inputs // groups
        filters = self.random(outputs, depth, size, size, inputs=depth * size * size)
        return self.Conv(
            x,
            filters,
            self.random(outputs),
            strides=[stride] * 2,
            pads=[size // 2] * 4,
            group=groups,
        )

    def dense(self, x: str, inputs: int, outputs: int, *, bias: bool = True) -> str:
        y = self.MatMul(x, self.random(inputs, outputs, inputs=inputs))
        return self.Add(y, self.random(outputs)) if bias else y

    def heads(self, x: str, count: int) -> str:
        return self.Transpose(self.Reshape(x, [0, 0, count, 64]), perm=[0, 2, 1, 3])

    def attention(self, queries: str, keys: str, values: str, mask: str) -> str:
        scores = self.Mul(self.MatMul(queries, self.Transpose(keys, perm=[0, 1, 3, 2])), 0.125)
        mixed = self.MatMul(self.Softmax(self.Add(scores, mask)), values)
        return self.Reshape(self.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, -1])

    def _name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self.graph.initializer.append(
            numpy_helper.from_array(array, f"w{len(self.graph.initializer)}")
        )
        return self.graph.initializer[-1].name


def resnet(depths: Sequence[int], *, bottleneck: bool) -> onnx.ModelProto:
    net = Net()
    x = net.Relu(net.convolution(net.input("image", ["n", 3, "h", "w"]), 3, 64, 7, 2))
    x, channels = net.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 64
    for stage, depth in enumerate(depths):
        for block in range(depth):
            width, stride = 64 << stage, 2 if stage and not block else 1
            outputs = 4 * width if bottleneck else width
            if bottleneck:
                y = net.Relu(net.convolution(x, channels, width))
                y = net.convolution(
                    net.Relu(net.convolution(y, width, width, 3, stride)), width, outputs
                )
            else:
                y = net.convolution(
                    net.Relu(net.convolution(x, channels, width, 3, stride)), width, width, 3
                )
            skip = x if channels == outputs else net.convolution(x, channels, outputs, 1, stride)
            x, channels = net.Relu(net.Add(y, skip)), outputs
    return net.finish(net.dense(net.Flatten(net.GlobalAveragePool(x)), channels, 1000))


def mobilenet_v2() -> onnx.ModelProto:
    net = Net()

    def activated(*layer: Any, **settings: int) -> str:
        return net.Clip(net.convolution(*layer, **settings), 0.0, 6.0)

    x, channels = activated(net.input("image", ["n", 3, "h", "w"]), 3, 32, 3, 2), 32
    stages = (16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    for outputs, repeats, stride in stages:
        for block in range(repeats):
            wide = channels if outputs == 16 else 6 * channels
            y = x if wide == channels else activated(x, channels, wide)
            y = net.convolution(
                activated(y, wide, wide, 3, 1 if block else stride, groups=wide), wide, outputs
            )
            x, channels = net.Add(x, y) if block else y, outputs
    return net.finish(
        net.dense(net.Flatten(net.GlobalAveragePool(activated(x, 320, 1280))), 1280, 1000)
    )


def bert(layers: int, width: int) -> onnx.ModelProto:
    net, heads = Net(), width // 64

    def normalized(x: str, y: str) -> str:
        return net.LayerNormalization(net.Add(x, y), 1 + net.random(width), net.random(width))

    x = net.Gather(
        net.random(8000, width, inputs=1), net.input("input_ids", ["n", "t"], TensorProto.INT64)
    )
    seen = net.Cast(net.input("attention_mask", ["n", "t"], TensorProto.INT64), to=TensorProto.BOOL)
    mask = net.Where(net.Unsqueeze(seen, [1, 2]), 0.0, -1e30)
    for _ in range(layers):
        mixed = net.attention(
            *(net.heads(net.dense(x, width, width), heads) for _ in range(3)), mask
        )
        x = normalized(x, net.dense(mixed, width, width))
        x = normalized(x, net.dense(net.Gelu(net.dense(x, width, 4 * width)), 4 * width, width))
    return net.finish(x)


def decoder(layers: int, width: int) -> onnx.ModelProto:
    """One step of a language model with gated layers, whose cache goes in and out as tensors."""
    net, heads, caches = Net(), width // 64, []

    def normalized(x: str) -> str:
        root = net.Sqrt(net.Add(net.ReduceMean(net.Pow(x, 2.0), [-1]), 1e-6))
        return net.Mul(net.Div(x, root), 1 + net.random(width))

    def dense(x: str, inputs: int = width, outputs: int = width) -> str:
        return net.dense(x, inputs, outputs, bias=False)

    x = net.Gather(
        net.random(32000, width, inputs=1), net.input("input_ids", ["n", "t"], TensorProto.INT64)
    )
    mask = net.input("mask", ["n", 1, "t", "total"])
    for layer in range(layers):
        y = normalized(x)
        for part in "key", "value":
            past = net.input(f"{part}{layer}", ["n", heads, "past", 64])
            caches.append(net.Concat(past, net.heads(dense(y), heads), axis=2))
        x = net.Add(x, dense(net.attention(net.heads(dense(y), heads), *caches[-2:], mask)))
        y = normalized(x)
        gate, up = (dense(y, width, 3 * width) for _ in range(2))
        x = net.Add(x, dense(net.Mul(net.Mul(gate, net.Sigmoid(gate)), up), 3 * width))
    return net.finish(dense(normalized(x), width, 32000), *caches)
