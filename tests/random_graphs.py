"""Random small graphs over the primitives, with awkward sizes."""

import numpy as np

import onnxjit.graph as g
from onnxjit.core.dtypes import FLOAT32, INT32
from onnxjit.core.layout import Window
from onnxjit.core.sizes import estimate, product


class Generator:
    """Each method makes a tensor from `x`, or returns None if it does not apply."""

    def __init__(self, seed, lanes):
        self.rng = np.random.default_rng(seed)
        self.lengths = [0, 1, 1, 2, 3, lanes - 1, lanes, lanes + 1, 2 * lanes + 1]
        self.pool = []

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def array(self, shape):
        return self.rng.standard_normal(shape).astype(np.float32)

    def inputs(self):
        shape = [
            self.pick(self.lengths[int(self.rng.integers(4) > 0) :])
            for _ in range(self.rng.integers(1, 5))
        ]
        while np.prod(shape) > 6000:
            shape[int(np.argmax(shape))] = 2
        other = [
            size if self.rng.integers(3) else 1 for size in shape[self.rng.integers(len(shape)) :]
        ]
        arrays = [self.array(shape), self.array(other)]
        free = [
            (n, axis)
            for n, x in enumerate(arrays)
            for axis in range(x.ndim)
            if self.rng.integers(2)
        ]
        return arrays, free

    def function(self, *parameters):
        self.pool = [*reversed(parameters), parameters[0] + parameters[1]]
        steps = [name for name in dir(self) if name.startswith("step_")]
        for _ in range(self.rng.integers(2, 12)):
            x = self.pool[-1] if self.rng.integers(4) else self.pick(self.pool)
            y = getattr(self, self.pick(steps))(x) if x.rank else g.expand_dims(x, 0)
            if y is not None and y.rank <= 5 and self.hint(y.size) <= 40000:
                self.pool.append(y)
        return [self.pool[-1], self.pick(self.pool)]

    def hint(self, size):
        return estimate(size) if isinstance(size, int) else g.current().facts.hint(size)

    def axis(self, x):
        return int(self.rng.integers(x.rank))

    def step_unary(self, x):
        return self.pick([g.tanh, g.sigmoid, g.erf, g.sin, abs, lambda x: g.maximum(x, 0) - 0.25])(
            x
        )

    def step_binary(self, x):
        other = self.pick([y for y in self.pool if y.shape == x.shape[x.rank - y.rank :]])
        return self.pick([g.maximum, lambda a, b: a + b, lambda a, b: a * g.tanh(b)])(x, other)

    def step_bias(self, x):
        shape = [size if isinstance(size, int) and self.rng.integers(2) else 1 for size in x.shape]
        return x + g.constant(self.array(shape))

    def step_positions(self, x):
        place = g.positions(x.shape, self.axis(x), INT32)
        return g.where((place % 3).equals(1), x, g.cast(place // 2, FLOAT32) * 0.125)

    def step_transpose(self, x):
        return g.transpose(x, self.rng.permutation(x.rank).tolist())

    def step_merge(self, x):
        axis = self.axis(x)
        return g.reshape(
            x, [*x.shape[:axis], product(x.shape[axis : axis + 2]), *x.shape[axis + 2 :]]
        )

    def step_split(self, x):
        axis, factor = self.axis(x), self.pick([1, 2, 3, 4])
        if x.shape[axis] % factor != 0:
            return None
        parts = [x.shape[axis] // factor, factor][:: self.pick([1, -1])]
        return g.reshape(x, [*x.shape[:axis], *parts, *x.shape[axis + 1 :]])

    def step_repeat(self, x):
        return g.repeat(x, self.pick([2, 3]), self.axis(x))

    def step_slice(self, x):
        bounds = [None, None, 1, -1, 5, -6]
        return g.slice_axis(
            x, self.axis(x), self.pick(bounds), self.pick(bounds), self.pick([1, 1, 2, -1, -3])
        )

    def step_pad(self, x):
        before, after = ([self.pick([0, 0, 1, 4]) for _ in x.shape] for _ in range(2))
        return g.pad(x, before, after, 0.5)

    def step_concat(self, x):
        axis = self.axis(x)
        options = [x, -x, g.slice_axis(x, axis, 1)]
        return g.concat([self.pick(options) for _ in range(self.pick([2, 2, 3, 6]))], axis)

    def step_take(self, x):
        axis = self.axis(x)
        if not (length := self.hint(x.shape[axis])):
            return None
        return g.take(
            x, g.constant(self.rng.integers(-length, length, self.pick([(3,), (2, 9)]))), axis
        )

    def step_scatter(self, x):
        axis = self.axis(x)
        if not (length := self.hint(x.shape[axis])):
            return None
        places = g.constant(self.rng.integers(length, size=5))
        key = [
            g.expand_dims(places, *range(1, x.rank - axis)) if a == axis else a
            for a in range(x.rank)
        ]
        return g.scatter(x, key, g.take(x, places, axis) * 0.5, self.pick([None, "add", "maximum"]))

    def step_reduce(self, x):
        axes = {self.axis(x) for _ in range(2)}
        return g.tanh(
            g.reduce(x, self.pick(["add", "maximum", "minimum"]), axes, bool(self.rng.integers(2)))
        )

    def step_accumulate(self, x):
        return g.accumulate(x, self.pick(["add", "maximum"]), self.axis(x))

    def step_pool(self, x):
        windows = [
            self.pick([Window(), Window(2, 2), Window(3, 1, 1, 1, 1), Window(2, 1, 2, 0, 1)])
            for _ in x.shape
        ]
        return g.window_reduce(x, self.pick(["add", "maximum"]), windows)

    def step_softmax(self, x):
        return g.softmax(x, self.pick([-1, self.axis(x)]))

    def step_normalize(self, x):
        return g.normalize(x, 0.1, centre=bool(self.rng.integers(2)))

    def step_weights(self, x):
        if not isinstance(depth := x.shape[-1], int):
            return None
        return x @ g.constant(
            self.array([depth, self.pick(self.lengths)]) / np.float32(depth + 1) ** 0.5
        )

    def step_gram(self, x):
        if x.rank < 2 or self.hint(x.shape[-2]) > 200:
            return None
        y = g.tanh(x)
        scores = y @ g.swap_last(y) * 0.125
        return g.softmax(scores, -1) @ x if self.rng.integers(2) else scores

    def step_convolve(self, x):
        if x.rank < 3 or not isinstance(channels := x.shape[-1], int) or not channels:
            return None
        options = [Window(), Window(3, 1, 1, 1, 1), Window(3, 2, 1, 1, 2), Window(2, 1, 2, 2, 1)]
        windows = [self.pick(options) for _ in x.shape[1:-1]]
        if any(self.hint(size) == 0 for size in x.shape[1:-1]):
            return None
        groups = self.pick([1, channels])
        outputs = groups * self.pick([1, 2] if groups > 1 else self.lengths[1:])
        filters = self.array([*(w.size for w in windows), channels // groups, outputs])
        return g.convolve(
            x, g.constant(filters / np.float32(filters.size / outputs) ** 0.5), windows, groups
        )
