"""Ways to add to a random graph. Each makes a value from `x`, or raises Invalid."""

import numpy as np
from onnx import helper, numpy_helper

from tests.fuzz.growth import Growth
from tests.fuzz.oracles import Invalid, is_float

TYPES = "f4 f4 f4 f4 f4 f8 f2 i8 i4 i2 i1 u1 u2 u4 u8 ?"
_UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Celu Cos Cosh Dropout Elu Erf Exp
Floor Gelu HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Mish Neg Not Reciprocal Relu
Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu"""
_BINARY = """Add Add Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual
Less LessOrEqual Max Mean Min Mod Mul Mul Or PRelu Pow Sub Sub Sum Xor"""
_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"


def need(condition):
    if not condition:
        raise Invalid


class Steps(Growth):
    def __init__(self, rng, opset, runs, lanes):
        super().__init__(rng, opset, runs)
        self.lengths = [1, 1, 2, 3, 4, lanes - 1, lanes, lanes + 1, 2 * lanes, 2 * lanes + 1]
        self.pool = []

    def pick(self, options):
        options = options.split() if isinstance(options, str) else options
        return options[self.rng.integers(len(options))]

    def maybe(self, value, chance=0.5):
        return value if self.rng.random() < chance else None

    def flag(self):
        return self.pick([None, 0, 1])

    def length(self):
        return self.pick(self.lengths)

    def some(self, options, count):
        return [self.pick(options) for _ in range(count)]

    def array(self, shape, dtype="f4", scale=1.0):
        dtype = np.dtype(dtype)
        if dtype.kind == "b":
            return np.asarray(self.rng.random(shape) < 0.5)
        if dtype.kind in "iu":
            info, most = np.iinfo(dtype), self.pick([3, 9, 200, 1 << 64])
            return self.rng.integers(max(info.min, -most), min(info.max, most), shape, dtype, True)
        values = self.rng.standard_normal(shape)
        if self.rng.random() < 0.25:  # ties, and weights that are exact in 16 bits
            values, scale = np.round(2 * values) / 2, 2.0 ** np.round(np.log2(scale))
        return np.asarray(values * scale, dtype)

    def axis(self, x, more=0):
        need(x.ndim + more)
        return int(self.rng.integers(-(x.ndim + more) * (self.opset >= 11), x.ndim + more))

    def axes(self, x):
        return list(
            {a % x.ndim: a for a in (self.axis(x) for _ in range(self.pick([1, 1, 2, 4])))}.values()
        )

    def is_fixed(self, x, axis):
        return len({x.arrays[run].shape[axis] for run in self.runs}) == 1

    def shortest(self, x, axis):
        return min(x.arrays[run].shape[axis] for run in self.runs)

    def partner(self, x, dtype=None):
        """Something that broadcasts with `x`."""
        dtype = dtype or x.dtype
        others = [y for y in self.pool if y.dtype == dtype and y is not x]
        others = [
            y
            for y in others
            if all(a == b or 1 in (a, b) for a, b in zip(x.shape[::-1], y.shape[::-1]))
        ]
        if others and self.maybe(True):
            return self.pick(others)
        shape = [
            n if self.is_fixed(x, a) and self.maybe(True) else 1 for a, n in enumerate(x.shape)
        ]
        if self.maybe(True, 0.15):
            return np.asarray(self.pick([0, 1, 2, -1, 0.5, 3])).astype(dtype)
        return self.array(shape[self.rng.integers(x.ndim + 1) :], dtype)

    def as_type(self, x, dtype):
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return x if x.dtype == dtype else self.add("Cast", x, to=code)

    def step_unary(self, x):
        numbers = {
            name: self.maybe(self.pick([0.25, 1.0, 1.5]))
            for name in ("alpha", "beta", "gamma", "lambd", "bias")
        }
        flags = {name: self.flag() for name in ("detect_negative", "detect_positive")}
        return self.add(self.pick(_UNARY), x, approximate=self.maybe("tanh"), **numbers, **flags)

    def step_binary(self, x):
        op, operands = self.pick(_BINARY), [x, self.partner(x)][:: self.pick([1, 1, -1])]
        if op in ("Div", "Mod") and not is_float(x.arrays[0]):  # which would kill onnxruntime
            operands = [x, np.asarray(self.pick([1, 2, 3, 7, 64, -2, -5])).astype(x.dtype)]
        if op in ("Max", "Min", "Sum", "Mean") and self.maybe(True):
            operands.append(self.partner(x))
        return self.add(op, *operands, fmod=self.flag(), direction=self.pick("LEFT RIGHT"))

    def step_clip(self, x):
        need(self.opset >= 12 or is_float(x.arrays[0]))
        low, high = (self.maybe(self.array([], x.dtype), 0.8) for _ in range(2))
        return self.add("Clip", x, min=low, max=high)

    def step_where(self, x):
        other = self.partner(x)
        test = (
            self.add(self.pick("Less Greater"), x, other)
            if self.maybe(True)
            else self.partner(x, "?")
        )
        return self.add("Where", test, *[x, other][:: self.pick([1, -1])])

    def step_cast(self, x):
        dtype = np.dtype(self.pick(TYPES))
        if is_float(x.arrays[0]) and dtype.kind in "iu":  # out of range, it is undefined
            need(
                all(((a > -100 * (dtype.kind == "i")) & (a < 100)).all() for a in x.arrays.values())
            )
        return self.as_type(x, dtype)

    def step_transpose(self, x):
        return self.add("Transpose", x, perm=self.maybe(self.rng.permutation(x.ndim), 0.9))

    def step_reshape(self, x):
        axis = self.axis(x) % x.ndim
        rest = [[-1], [-1, *x.shape[axis + 2 :]], [-1, 2, *x.shape[axis + 1 :]], [2, -1], [1, -1]]
        return self.add("Reshape", x, [0] * axis + self.pick(rest))

    def step_reshape_by_shape(self, x):
        order = self.rng.permutation(x.ndim)
        shape = self.add("Gather", self.add("Shape", x), order)
        return self.add("Reshape", x, shape, allowzero=self.flag())

    def step_rank(self, x):
        match self.pick("Flatten Unsqueeze Squeeze"):
            case "Flatten":
                return self.add("Flatten", x, axis=self.axis(x))
            case "Unsqueeze":
                return self.add("Unsqueeze", x, axes=[self.axis(x, 1)])
        need(1 in x.shape)
        return self.add("Squeeze", x, axes=[x.shape.index(1)])

    def step_expand(self, x):
        if self.maybe(True):
            return self.add("Tile", x, np.array(self.some([1, 1, 1, 2, 3], x.ndim), np.int64))
        shape = [self.length() if n == 1 else 1 for n in (1, *x.shape)]
        return self.add("Expand", x, np.array(shape[self.pick([0, 1]) :], np.int64))

    def step_slice(self, x):
        axes, far = self.axes(x), 2**63 - 1
        steps = self.some([1, 1, 1, 2, 3, -1, -2] if self.opset >= 10 else [1], len(axes))
        starts = [self.pick([0, 0, 1, 2, -3, -far] if s > 0 else [-1, -2, 5, far]) for s in steps]
        ends = [self.pick([far, far, -1, 5, 2**31 - 1] if s > 0 else [-far, 0, -4]) for s in steps]
        return self.add("Slice", x, starts=starts, ends=ends, axes=axes, steps=steps)

    def step_pad(self, x):
        mode = self.pick(
            ["constant", "constant", "edge", "reflect", "wrap"][: 4 + (self.opset >= 19)]
        )
        axes = self.maybe(self.axes(x)) if self.opset >= 18 else None
        pads = self.some([0, 0, 0, 1, 2, 5, -1], 2 * len(axes or x.shape))
        need(self.opset >= 11 or is_float(x.arrays[0]))
        fill = self.maybe(self.array([], x.dtype))
        return self.add(
            "Pad",
            x,
            pads=np.array(pads, np.int64),
            mode=mode,
            value=fill,
            constant_value=fill,
            axes=axes,
        )

    def step_crop(self, x):
        axes = self.axes(x)
        return self.add("CenterCropPad", x, self.some(self.lengths, len(axes)), axes=axes)

    def step_concat(self, x):
        alike = [y for y in self.pool if (y.dtype, y.shape) == (x.dtype, x.shape)]
        return self.add(
            "Concat", x, *self.some([x, *alike], self.pick([0, 1, 1, 2, 5])), axis=self.axis(x)
        )

    def step_split(self, x):
        axis, count = self.axis(x), self.pick([2, 3])
        cuts = np.sort(self.rng.integers(x.shape[axis] + 1, size=count - 1))
        sizes = self.maybe(np.diff([0, *cuts, x.shape[axis]]))
        number = count if sizes is None else None
        self.pool += self.add("Split", x, axis=axis, split=sizes, num_outputs=number, outputs=count)
        return self.pool[-count]

    def indices(self, x, axis, shape):
        need(length := self.shortest(x, axis))
        return self.rng.integers(-length * (self.opset >= 11), length, shape)

    def step_gather(self, x):
        axis = self.axis(x)
        places = self.indices(x, axis, self.some([0, *self.lengths], self.pick([0, 1, 1, 2])))
        return self.add("Gather", x, np.asarray(places, self.pick("i4 i8")), axis=axis)

    def step_elements(self, x):
        axis, shape = self.axis(x), [self.shortest(x, a) for a in range(x.ndim)]
        reduction = self.pick(
            [None, "add", "mul", "max", "min"][
                : 1 + 2 * (self.opset >= 16) + 2 * (self.opset >= 18)
            ]
        )
        shape[axis] = self.length() if reduction else 1
        places = self.indices(x, axis, shape)
        if self.maybe(True):
            return self.add("GatherElements", x, places, axis=axis)
        return self.add(
            "ScatterElements", x, places, self.array(shape, x.dtype), axis=axis, reduction=reduction
        )

    def step_by_coordinates(self, x):
        depth, reduction = (
            self.axis(x) % x.ndim + 1,
            self.maybe(self.pick("add max")) if self.opset >= 18 else None,
        )
        count = self.length() if reduction else 1
        places = np.stack([self.indices(x, axis, count) for axis in range(depth)], -1)
        part = self.add("GatherND", x, places)
        if self.maybe(True):
            return part
        return self.add("ScatterND", x, places, self.add("Add", part, part), reduction=reduction)

    def step_reduce(self, x):
        axes, op = self.maybe(self.axes(x), 0.85), "Reduce" + self.pick(_REDUCTIONS)
        return self.add(op, x, axes=axes, keepdims=self.flag(), noop_with_empty_axes=self.flag())

    def step_extreme(self, x):
        op = self.pick("ArgMax ArgMin Hardmax")
        return self.add(
            op, x, axis=self.axis(x), keepdims=self.flag(), select_last_index=self.flag()
        )

    def step_top(self, x):
        axis = self.axis(x)
        count = int(self.rng.integers(self.shortest(x, axis) + 1))
        return self.pick(
            self.add("TopK", x, K=[count], k=count, axis=axis, largest=self.flag(), outputs=2)
        )

    def step_accumulate(self, x):
        op = self.pick("CumSum CumSum CumProd")
        return self.add(op, x, np.int64(self.axis(x)), exclusive=self.flag(), reverse=self.flag())

    def step_triangle(self, x):
        return self.add(
            "Trilu", x, k=self.maybe(np.int64(self.pick([-9, -1, 0, 2]))), upper=self.flag()
        )

    def step_select(self, x):
        """The size of the result depends on the data."""
        axis = self.maybe(self.axis(x))
        match self.pick("NonZero Compress Unique"):
            case "NonZero":
                return self.add("NonZero", x)
            case "Compress":
                return self.add(
                    "Compress", x, self.array([self.shortest(x, axis or 0)], "?"), axis=axis
                )
        need(x.size < 2000)
        return self.pick(self.add("Unique", x, axis=axis, sorted=self.flag(), outputs=4))

    def step_from_sizes(self, x):
        shape = self.add("Shape", x)
        if self.maybe(True):
            fill = numpy_helper.from_array(self.array([1], x.dtype))
            return self.add("Add", x, self.add("ConstantOfShape", shape, value=fill))
        last = self.add("Gather", shape, np.int64(x.ndim - 1))
        last = self.add(
            self.pick("Add Sub Mul Div Mod Max Min"), last, np.int64(self.pick([1, 2, 3, -2]))
        )
        return self.add(
            "Range", np.int64(self.pick([0, 1, -3])), last, np.int64(self.pick([1, 2, -1]))
        )

    def step_one_hot(self, x):
        need(x.size < 2000)
        return self.add("OneHot", x, np.int64(self.length()), self.array([2]), axis=self.axis(x, 1))

    def step_reverse(self, x):
        need(x.ndim >= 2)
        time = self.pick([0, 1])
        lengths = self.rng.integers(self.shortest(x, time) + 1, size=x.shape[1 - time])
        return self.add("ReverseSequence", x, lengths, time_axis=time, batch_axis=1 - time)
