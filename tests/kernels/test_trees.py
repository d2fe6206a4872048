import numpy as np
import pytest
from onnx import TensorProto
from onnx.numpy_helper import to_array

import onnxjit.graph as g
from onnxjit.ops.ml.trees import tree_ensemble
from tests import forests
from tests.functions import Compiled, every_width, trace

SHAPES = {  # leaves, targets, whether a tree has one target, type, aggregate, kernel
    "masks": (32, 1, True, np.float32, 1, "mask_trees"),
    "masks_by_target": (9, 3, True, np.float64, 3, "mask_trees"),
    "walks": (90, 5, False, np.float32, 1, "walk_trees"),
}


@every_width
@pytest.mark.parametrize("shape", SHAPES)
def test_a_row_scores_the_same_in_any_batch_and_on_any_threads(target, shape):
    leaves, targets, per_tree, dtype, aggregate, kind = SHAPES[shape]
    lists = forests.by_position(*forests.grow(23, leaves, 19), targets, dtype, per_tree)

    def function(x):
        given = {
            name: g.constant(to_array(value)) if isinstance(value, TensorProto) else value
            for name, value in lists.items()
            if value is not None
        }
        return tree_ensemble(x, aggregate_function=aggregate, post_transform=0, **given)

    x = forests.rows(1100, 19, dtype)
    traced = trace(function, x, free=[(0, 0)])
    compiled = Compiled(traced, target, threads=3)
    assert kind in compiled.kinds
    [whole] = compiled.check(x)
    np.testing.assert_array_equal(Compiled(traced, target, threads=1)(x)[0], whole)
    for count in 0, 1, 2, 3, 5, 11, 17, 33, 64, 65:
        np.testing.assert_array_equal(compiled(x[:count])[0], whole[:count])
