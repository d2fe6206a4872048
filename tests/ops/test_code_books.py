import numpy as np
import pytest

from tests.functions import assert_close, noise
from tests.models import agree, load, one_node


@pytest.mark.parametrize("quant_type", [0, 1])
@pytest.mark.parametrize(("rows", "columns"), [(64, 32), (21, 7)])
def test_matmul_bnb4(rng, quant_type, rows, columns):
    count = rows * columns
    stored = [rng.integers(0, 256, -(-count // 2), np.uint8), abs(noise(-(-count // 16)))]

    def node(x, **more):
        attributes = {"K": rows, "N": columns, "block_size": 16, "quant_type": quant_type}
        return one_node(
            "MatMulBnb4", [x, *stored], 1, 1, "com.microsoft", (1, 2), **attributes, **more
        )

    model, identity = node(np.eye(rows, dtype=np.float32))
    [weights] = agree(model, identity, {"x0": noise(3, rows)}).run(None, identity)
    # onnxruntime's own answer without transB holds NaN.
    model, feeds = node(noise(2, 3, columns), transB=0)
    assert_close(load(model).run(None, feeds)[0], feeds["x0"] @ weights.T)
