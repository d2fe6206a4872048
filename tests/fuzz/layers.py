"""More steps: the layers of networks, on floats."""

import numpy as np

from tests.fuzz.steps import Steps, need


class Layers(Steps):
    def filters(self, shape, x, depth):
        need(np.prod(shape) < 1 << 19)
        return self.array(shape, x.dtype, max(depth, 1) ** -0.5)

    def width(self):
        return self.pick([*self.lengths, 24, 48, 64, 65, 100])

    def windows(self, x):
        need(3 <= x.ndim <= 5)
        count = x.ndim - 2
        if self.maybe(True):
            size = self.pick([1, 3, 3, 3, 5, 7][: 6 if count < 3 else 3])
            stride, pad = self.pick([1, 1, 2]), self.pick([size // 2, size // 2, 0])
            return {
                "kernel_shape": [size] * count,
                "strides": [stride] * count,
                "pads": [pad] * 2 * count,
            }
        found = {
            "kernel_shape": self.some([1, 2, 3, 3, 4], count),
            "strides": self.maybe(self.some([1, 2, 3], count)),
        }
        if self.maybe(True, 0.25):
            return found | {"auto_pad": self.pick("SAME_UPPER SAME_LOWER VALID")}
        return found | {
            "pads": self.some([0, 1, 1, 2], 2 * count),
            "dilations": self.maybe(self.some([1, 2, 3], count)),
        }

    def convolution(self, x):
        """The attributes and the shape of the filters."""
        windows, channels = self.windows(x), x.shape[1]
        need(channels and x.size < 1 << 18)
        group = self.pick([1, 1, 1, channels, channels, *(n for n in (2, 3) if channels % n == 0)])
        each = self.pick([1, 1, 1, 2]) if group == channels > 1 else self.width()
        return windows | {"group": group}, [
            group * each,
            channels // group,
            *windows["kernel_shape"],
        ]

    def activated(self, x):
        match self.pick("Identity Relu Relu Clip HardSwish Sigmoid LeakyRelu Swish"):
            case "Identity":
                return x
            case "Clip":
                return self.add("Clip", x, min=x.dtype.type(0), max=x.dtype.type(6))
            case "Swish":
                return self.add("Mul", x, self.add("Sigmoid", x))
            case op:
                return self.add(op if self.opset >= 14 else "Relu", x)

    def convolved(self, x, shape, **attributes):
        filters = self.filters(shape, x, np.prod(shape[1:]))
        return self.activated(
            self.add("Conv", x, filters, self.maybe(self.array(shape[:1], x.dtype)), **attributes)
        )

    def image_convolve(self, x):
        attributes, shape = self.convolution(x)
        y = self.convolved(x, shape, **attributes)
        return self.add("Add", y, x) if y.shape == x.shape and self.maybe(True) else y

    def image_winograd(self, x):
        need(x.ndim == 4 and x.size < 1 << 17)
        if x.shape[1] < 24:
            x = self.convolved(x, [self.pick([31, 32, 48, 65]), x.shape[1], 1, 1])
        return self.convolved(
            x, [self.pick([32, 33, 47, 64]), x.shape[1], 3, 3], pads=self.some([1, 1, 1, 0, 2], 4)
        )

    def image_inverted_block(self, x):
        need(x.ndim == 4 and x.size < 1 << 17)
        pixels = max(x.shape[2] * x.shape[3], 1)
        wide = self.pick([self.width(), min((1 << 18) // pixels + self.length(), 300)])
        y, windows = self.convolved(x, [wide, x.shape[1], 1, 1]), self.windows(x)
        y = self.convolved(y, [wide, 1, *windows["kernel_shape"]], group=wide, **windows)
        return self.convolved(y, [self.length(), wide, 1, 1])

    def image_transposed(self, x):
        attributes, (outputs, each, *sizes) = self.convolution(x)
        need(x.size < 1 << 13)
        group = attributes["group"]
        extra = [int(self.rng.integers(s)) for s in attributes["strides"] or [1] * len(sizes)]
        filters = self.filters([each * group, outputs // group, *sizes], x, each * np.prod(sizes))
        bias = self.maybe(self.array([outputs], x.dtype))
        return self.add(
            "ConvTranspose", x, filters, bias, output_padding=self.maybe(extra), **attributes
        )

    def image_pool(self, x):
        op = self.pick("MaxPool MaxPool AveragePool AveragePool LpPool")
        if self.maybe(True, 0.2):
            return self.add("Global" + op, x)
        flags = {name: self.flag() for name in ("ceil_mode", "count_include_pad", "storage_order")}
        outputs = 2 if op == "MaxPool" and self.maybe(True, 0.3) else 1
        y = self.add(op, x, p=self.pick([1, 2, 3]), outputs=outputs, **self.windows(x), **flags)
        return self.pick(y) if outputs == 2 else y

    def image_normalize(self, x):
        need(x.ndim >= 3)
        scale, bias, mean, spread = (self.array([x.shape[1]], x.dtype) for _ in range(4))
        match self.pick("Batch Batch Instance Group LRN"):
            case "Batch":
                return self.add("BatchNormalization", x, scale, bias, mean, abs(spread) + 1)
            case "Instance":
                return self.add("InstanceNormalization", x, scale, bias, epsilon=0.01)
            case "Group":
                need(self.opset >= 21)
                groups = self.pick([n for n in (1, 2, 3, 4) if x.shape[1] % n == 0])
                return self.add(
                    "GroupNormalization", x, scale, bias, num_groups=groups, epsilon=0.01
                )
        return self.add("LRN", x, size=self.pick([1, 3, 5]), alpha=0.5)

    def image_resize(self, x):
        need(x.ndim >= 3 and x.size < 1 << 15)
        count, mode = x.ndim - 2, self.pick("nearest nearest linear linear cubic")
        scales = np.float32([1, 1, *self.some([0.5, 0.75, 1, 1.5, 2, 2, 4], count)])
        if self.opset < 11:
            return self.add(
                "Resize" if self.opset == 10 else "Upsample", x, scales=scales, mode=mode
            )
        sizes = self.maybe([*x.shape[:2], *self.some(self.lengths, count)], 0.3)
        empty = np.float32([]) if self.opset < 13 else None
        transform = (
            "half_pixel asymmetric align_corners pytorch_half_pixel"
            + " half_pixel_symmetric" * (self.opset >= 19)
        )
        return self.add(
            "Resize", x, empty, empty if sizes else scales, sizes, mode=mode,
            coordinate_transformation_mode=self.pick(transform),
            nearest_mode=self.pick("floor ceil round_prefer_floor round_prefer_ceil"),
            antialias=self.flag() if mode != "nearest" else None,
            exclude_outside=self.flag() if mode == "cubic" else None,
        )  # fmt: skip

    def image_blocks(self, x):
        if self.maybe(True):
            return self.add("SpaceToDepth", x, blocksize=2)
        return self.add("DepthToSpace", x, blocksize=2, mode=self.pick("DCR CRD"))

    def image_sample(self, x):
        need(x.ndim == 4)
        grid = self.array([x.shape[0], self.length(), self.length(), 2], x.dtype)
        prefix = "bi" * (self.opset < 20)
        mode, padding = (
            self.pick([prefix + "linear", "nearest", prefix + "cubic"]),
            self.pick("zeros border reflection"),
        )
        return self.add(
            "GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=self.flag()
        )

    def quantization(self, dtype, scale, shape=()):
        zero = self.rng.integers(-9, 9, shape) * self.pick([0, 1]) + 128 * (dtype == "u1")
        return np.asarray(scale * self.rng.uniform(1, 2, shape), "f4"), np.asarray(zero, dtype)

    def quantized(self, x, op, shape, axis, **attributes):
        """In each form that quantisers write. `axis` is that of the weights' outputs."""
        need(x.dtype == "f4")
        kind, weight_kind = self.pick([("u1", "u1"), ("u1", "i1"), ("i1", "i1")])
        # Seven bits, because onnxruntime's sums saturate on some processors.
        weights = (self.rng.integers(-64, 64, shape) + 128 * (weight_kind == "u1")).astype(
            weight_kind
        )
        depth = max(weights.size // max(shape[axis], 1), 1)
        ours = self.quantization(weight_kind, 0.02 / depth**0.5, self.pick([(), (shape[axis],)]))
        before, after = self.quantization(kind, 0.02), self.quantization(kind, 0.03)
        match self.pick("integer linear pairs pairs"):
            case "integer":
                codes, scale, zero = self.add("DynamicQuantizeLinear", x, outputs=3)
                if x.errors[0] == 0 and self.maybe(True):
                    codes, zero = (
                        self.feed([self.array(a.shape, kind) for a in x.arrays.values()]),
                        before[1],
                    )
                sums = self.add(op + "Integer", codes, weights, zero, ours[1], **attributes)
                return self.add(
                    "Mul", self.as_type(sums, "f4"), self.add("Mul", scale, np.float32(0.01))
                )
            case "linear":
                codes = self.add("QuantizeLinear", x, *before)
                bias = [self.rng.integers(-999, 999, shape[0], "i4")] * (op == "Conv")
                codes = self.add(
                    "QLinear" + op, codes, *before, weights, *ours, *after, *bias, **attributes
                )
            case _:
                x = self.add("DequantizeLinear", self.add("QuantizeLinear", x, *before), *before)
                y = self.add(
                    op, x, self.add("DequantizeLinear", weights, *ours, axis=axis), **attributes
                )
                codes = self.add("QuantizeLinear", self.activated(y), *after)
        self.pool.append(codes)
        return self.add("DequantizeLinear", codes, *after)

    def image_quantized(self, x):
        attributes, shape = self.convolution(x)
        return self.quantized(x, "Conv", shape, 0, **attributes)

    def rows_quantized(self, x):
        need(x.ndim)
        return self.quantized(x, "MatMul", [x.shape[-1], self.width()], 1)

    def rows_few_bits(self, x):
        need(x.ndim and x.shape[-1])
        depth, width, bits, block = (
            x.shape[-1],
            self.width(),
            self.pick([4, 4, 8, 2]),
            self.pick([16, 32, 64]),
        )
        blocks = -(-depth // block)
        codes = self.rng.integers(256, size=(width, blocks, block * bits // 8), dtype="u1")
        zeros = self.rng.integers(256, size=(width, -(-blocks * bits // 8)), dtype="u1")
        scales = self.filters([width, blocks], x, depth * 4**bits / 4)
        return self.add(
            "MatMulNBits",
            x,
            codes,
            scales,
            self.maybe(zeros),
            domain="com.microsoft",
            K=depth,
            N=width,
            bits=bits,
            block_size=block,
        )

    def dense(self, x, width):
        y = self.add("MatMul", x, self.filters([x.shape[-1], width], x, x.shape[-1]))
        return self.add("Add", y, self.array([width], x.dtype)) if self.maybe(True) else y

    def rows_dense(self, x):
        need(x.ndim)
        return self.activated(self.dense(x, self.width()))

    def rows_product(self, x):
        need(x.ndim >= 2 and x.size < 1 << 15)
        rows, depth = x.shape[-2:]
        match self.pick("left vector gram Gemm Einsum"):
            case "left":
                return self.add("MatMul", self.filters([self.length(), rows], x, rows), x)
            case "vector":
                return self.add("MatMul", x, self.filters([depth], x, depth))
            case "gram":
                return self.add(
                    "MatMul",
                    x,
                    self.add("Transpose", x, perm=[*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]),
                )
            case "Einsum":
                return self.add(
                    "Einsum", x, x, equation="...ij,...kj->..." + self.pick("ik ki i j ij ikj")
                )
        width, flip, turn = self.width(), self.flag(), self.flag()
        depth = rows if flip else depth
        weights = self.filters([depth, width][:: -1 if turn else 1], x, depth)
        bias = self.array(self.pick([[], [width], [1, width]]), x.dtype)
        return self.add(
            "Gemm",
            x,
            weights,
            bias,
            transA=flip,
            transB=turn,
            alpha=self.maybe(0.5),
            beta=self.maybe(2.0),
        )

    def rows_softmax(self, x):
        return self.add(self.pick("Softmax Softmax LogSoftmax"), x, axis=self.maybe(self.axis(x)))

    def rows_normalize(self, x):
        axis = self.pick([-1, -1, self.axis(x)])
        scale, bias = (self.array(x.shape[axis:], x.dtype) for _ in range(2))
        match self.pick("Layer RMS Lp spelt spelt"):
            case "Layer":
                return self.add(
                    "LayerNormalization", x, scale, self.maybe(bias), axis=axis, epsilon=0.01
                )
            case "RMS":
                return self.add("RMSNormalization", x, scale, axis=axis, epsilon=0.01)
            case "Lp":
                return self.add("LpNormalization", x, axis=axis, p=self.pick([1, 2]))
        if self.maybe(True):
            x = self.add("Sub", x, self.add("ReduceMean", x, axes=[axis]))
        variance = self.add("ReduceMean", self.add("Pow", x, x.dtype.type(2)), axes=[axis])
        return self.add("Div", x, self.add("Sqrt", self.add("Add", variance, x.dtype.type(0.01))))

    def rows_attention(self, x):
        need(x.ndim == 3 and x.shape[1] < 200)
        heads, size, causal = self.pick([1, 2, 4]), self.length(), self.flag()
        memory = self.pick([x, self.add("Concat", x, x, axis=1)])
        shared = self.pick([heads, 1]) if self.opset >= 23 else heads
        q, k, v = self.dense(x, heads * size), *(self.dense(memory, shared * size) for _ in "kv")
        if self.opset >= 23 and self.maybe(True):
            return self.add(
                "Attention",
                q,
                k,
                v,
                q_num_heads=heads,
                kv_num_heads=shared,
                is_causal=causal,
                softcap=self.maybe(3.0, 0.2),
            )
        q, k, v = (
            self.add(
                "Transpose", self.add("Reshape", y, [0, 0, y.shape[2] // size, size]), perm=order
            )
            for y, order in [(q, [0, 2, 1, 3]), (k, [0, 2, 3, 1]), (v, [0, 2, 1, 3])]
        )
        scores = self.add("Mul", self.add("MatMul", q, k), x.dtype.type(size**-0.5))
        if causal and self.opset >= 14:
            seen = self.add(
                "Trilu", self.add("Expand", np.True_, self.add("Shape", scores)), upper=0
            )
            scores = self.add("Where", seen, scores, x.dtype.type(-np.inf))
        elif self.maybe(True):
            scores = self.add("Add", scores, self.partner(scores))
        y = self.add("MatMul", self.add("Softmax", scores, axis=3), v)
        return self.add(
            "Reshape", self.add("Transpose", y, perm=[0, 2, 1, 3]), [0, 0, heads * size]
        )

    def rows_recurrent(self, x):
        need(x.ndim == 3)
        op, gates = self.pick([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
        direction, size = self.pick("forward reverse bidirectional"), self.length()
        ways = 1 + (direction == "bidirectional")
        weights = [self.filters([ways, gates * size, n], x, 2 * n) for n in (x.shape[2], size)]
        lengths = self.rng.integers(self.shortest(x, 0) + 1, size=x.shape[1], dtype="i4")
        results = self.add(
            op, x, *weights, self.maybe(self.array([ways, 2 * gates * size], x.dtype)),
            self.maybe(lengths, 0.3), self.maybe(self.array([ways, x.shape[1], size], x.dtype), 0.3),
            P=self.maybe(self.array([ways, 3 * size], x.dtype), 0.3), clip=self.maybe(1.0, 0.2),
            hidden_size=size, direction=direction, linear_before_reset=self.flag(), outputs=2,
        )  # fmt: skip
        return self.pick(results)

    def rows_fourier(self, x):
        need(x.ndim >= 2 and x.size < 1 << 14)
        signal, axis = self.add("Unsqueeze", x, axes=[-1]), np.int64(self.rng.integers(1, x.ndim))
        length = self.maybe(np.int64(self.width()))
        return self.add("DFT", signal, length, axis=axis, onesided=self.flag())
