"""One node each, at sizes that real models have. An input is a shape, a constant or `Fed`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

rng = np.random.default_rng(0)
MAP, TOKENS, LOGITS, TABLE = (1, 64, 112, 112), (8, 128, 768), (8, 50000), (4096, 256)


@dataclass(frozen=True)
class Fed:
    array: np.ndarray


class Case:
    def __init__(self, operator: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> None:
        names = ["" if x is None else f"x{n}" for n, x in enumerate(inputs)]
        given = {
            name: Fed(normal(*x)) if isinstance(x, tuple) else x
            for name, x in zip(names, inputs)
            if name
        }
        self.feeds = {name: x.array for name, x in given.items() if isinstance(x, Fed)}
        self._constants = {
            name: np.asarray(x) for name, x in given.items() if name not in self.feeds
        }
        self._node = helper.make_node(
            operator, names, [f"y{n}" for n in range(outputs)], **attributes
        )

    def model(self) -> onnx.ModelProto:
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feeds.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in self._node.output]
        constants = [numpy_helper.from_array(x, name) for name, x in self._constants.items()]
        graph = helper.make_graph([self._node], "case", inputs, outputs, constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def normal(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def uniform(*shape: int) -> Fed:
    return Fed(rng.uniform(0.05, 0.95, shape).astype(np.float32))


def below(limit: int, *shape: int, dtype: str = "int64") -> Fed:
    return Fed(rng.integers(limit, size=shape).astype(dtype))


def floats(*values: float) -> np.ndarray:
    return np.array(values, np.float32)


def boxes(count: int) -> np.ndarray:
    corners = 80 * uniform(count, 2).array
    return np.concatenate([corners, corners + 30 * uniform(count, 2).array], 1)


_UNARY = "Relu Sigmoid Tanh Erf Gelu Exp Log Sqrt Sin Tan Atan Asin Acos Sinh Atanh Softplus Mish Elu HardSwish Round"
_FOLDS = "ReduceSum ReduceMax ReduceL2 ReduceLogSumExp"

CASES = {name: Case(name, uniform(*MAP)) for name in _UNARY.split()}
CASES |= {
    f"{name} axes {axes}": Case(name, MAP, axes)
    for name in _FOLDS.split()
    for axes in ([1], [3], [2, 3], [0, 1, 2, 3])
}
CASES |= {
    f"{name} {shape} axis {axis}": Case(name, shape, axis=axis)
    for name in ("Softmax", "LogSoftmax", "ArgMax")
    for shape, axis in ((LOGITS, 1), (MAP, 1), (TOKENS, 2), ((100000, 3), 1))
}
CASES |= {
    f"Transpose {shape} {perm}": Case("Transpose", shape, perm=perm)
    for shape, perm in (
        (MAP, [0, 2, 3, 1]),
        ((1, 112, 112, 64), [0, 3, 1, 2]),
        ((1, 480, 640, 3), [0, 3, 1, 2]),
        ((1, 3, 480, 640), [0, 2, 3, 1]),
        ((8, 128, 12, 64), [0, 2, 1, 3]),
        (TABLE, [1, 0]),
    )
}
CASES |= {
    f"Resize {mode} {shape} by {scale}": Case(
        "Resize", shape, None, floats(1, 1, scale, scale), mode=mode
    )
    for mode in ("nearest", "linear", "cubic")
    for shape, scale in (((1, 64, 56, 56), 2), ((1, 3, 480, 640), 0.4))
}
CASES |= {
    f"TopK {k} of {shape}": Case("TopK", shape, [k], outputs=2)
    for shape, k in ((LOGITS, 1), (LOGITS, 50), ((1, 25000), 1000), (TABLE, 4))
}
CASES |= {f"CumSum axis {axis}": Case("CumSum", TABLE, axis) for axis in (0, 1)}
CASES |= {
    f"Pad {mode}": Case("Pad", MAP, [0, 0, 2, 2] * 2, mode=mode)
    for mode in ("constant", "reflect", "edge")
}
CASES |= {
    "Add by channel": Case("Add", MAP, (64, 1, 1)),
    "Add short rows": Case("Add", (100000, 3), (3,)),
    "Add int64": Case("Add", below(99, *TABLE), below(99, *TABLE)),
    "Div int32": Case("Div", below(9999, *TABLE, dtype="int32"), np.int32(7)),
    "Mod int64": Case("Mod", below(9999, *TABLE), 7),
    "Pow": Case("Pow", uniform(*MAP), MAP),
    "Where": Case("Where", below(2, *MAP, dtype="bool"), MAP, MAP),
    "Greater": Case("Greater", MAP, MAP),
    "Cast uint8": Case("Cast", below(256, *MAP, dtype="uint8"), to=1),
    "Cast to float16": Case("Cast", MAP, to=10),
    "Concat channels": Case("Concat", MAP, MAP, axis=1),
    "Concat short rows": Case("Concat", (100000, 2), (100000, 2), axis=1),
    "Split": Case("Split", TOKENS, outputs=3, axis=2, num_outputs=3),
    "Slice by 2": Case("Slice", MAP, [0, 0], [112, 112], [2, 3], [2, 2]),
    "Slice backwards": Case("Slice", MAP, [-1], [-999], [3], [-1]),
    "Tile": Case("Tile", (64, 100), [16, 8]),
    "Expand": Case("Expand", (8, 1, 768), list(TOKENS)),
    "Gather rows": Case("Gather", normal(8000, 768), below(8000, 8, 128)),
    "Gather columns": Case("Gather", TABLE, below(256, 100), axis=1),
    "GatherElements": Case("GatherElements", TABLE, below(256, *TABLE), axis=1),
    "GatherND": Case("GatherND", TOKENS, below(8, 1000, 2)),
    "ScatterElements": Case(
        "ScatterElements", TABLE, below(256, 4096, 64), (4096, 64), axis=1, reduction="add"
    ),
    "ScatterND": Case("ScatterND", TABLE, below(4096, 2000, 1), (2000, 256), reduction="add"),
    "OneHot": Case("OneHot", below(256, 4096), 256, floats(0, 1)),
    "NonZero": Case("NonZero", below(2, 512, 512, dtype="bool")),
    "Compress": Case("Compress", TABLE, below(2, 4096, dtype="bool"), axis=0),
    "Unique": Case("Unique", below(5000, 50000)),
    "Trilu": Case("Trilu", (12, 256, 256)),
    "DepthToSpace": Case("DepthToSpace", MAP, blocksize=2, mode="CRD"),
    "SpaceToDepth": Case("SpaceToDepth", MAP, blocksize=2),
    "MaxPool": Case("MaxPool", MAP, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
    "MaxPool wide": Case("MaxPool", (1, 256, 20, 20), kernel_shape=[13, 13], pads=[6] * 4),
    "AveragePool": Case("AveragePool", MAP, kernel_shape=[3, 3], pads=[1] * 4),
    "GlobalAveragePool": Case("GlobalAveragePool", (1, 2048, 7, 7)),
    "LRN": Case("LRN", (1, 96, 55, 55), size=5),
    "LayerNormalization": Case("LayerNormalization", TOKENS, normal(768), normal(768)),
    "InstanceNormalization": Case("InstanceNormalization", MAP, normal(64), normal(64)),
    "GroupNormalization": Case("GroupNormalization", MAP, normal(64), normal(64), num_groups=8),
    "MatMul": Case("MatMul", (512, 512), (512, 512)),
    "MatMul float64": Case("MatMul", *(Fed(normal(256, 256).astype(float)) for _ in "ab")),
    "MatMul many small": Case("MatMul", (10000, 4, 4), (10000, 4, 4)),
    "MatMul by a vector": Case("MatMul", TABLE, (256,)),
    "Gemm one row, transposed": Case("Gemm", (1, 256), TABLE, transB=1),
    "Einsum": Case("Einsum", (12, 128, 64), (12, 128, 64), equation="hid,hjd->hij"),
    "Conv 1-D": Case("Conv", (1, 64, 4000), normal(64, 64, 7), dilations=[3]),
    "Conv 3-D": Case("Conv", (1, 16, 16, 32, 32), normal(32, 16, 3, 3, 3)),
    "Conv to one channel": Case("Conv", MAP, normal(1, 64, 3, 3)),
    "Conv in groups": Case("Conv", MAP, normal(64, 4, 3, 3), group=16),
    "Conv depthwise": Case("Conv", MAP, normal(64, 1, 3, 3), group=64),
    "ConvTranspose": Case("ConvTranspose", (1, 64, 56, 56), normal(64, 32, 4, 4), strides=[2, 2]),
    "GridSample": Case("GridSample", MAP, uniform(1, 56, 56, 2)),
    "RoiAlign": Case(
        "RoiAlign",
        MAP,
        Fed(boxes(100)),
        below(1, 100),
        output_height=7,
        output_width=7,
        sampling_ratio=2,
    ),
    "NonMaxSuppression": Case(
        "NonMaxSuppression",
        Fed(boxes(3000)[None]),
        uniform(1, 10, 3000),
        [100],
        floats(0.5),
        floats(0.5),
    ),
    "DFT": Case("DFT", (100, 512, 1)),
    "STFT": Case("STFT", (1, 48000, 1), 160, normal(400)),
    "LSTM": Case(
        "LSTM", (100, 1, 128), normal(1, 512, 128) / 12, normal(1, 512, 128) / 12, hidden_size=128
    ),
    "QuantizeLinear": Case("QuantizeLinear", MAP, np.float32(0.03), np.uint8(128)),
    "DynamicQuantizeLinear": Case("DynamicQuantizeLinear", TOKENS, outputs=3),
}
