import numpy as np
import pytest

from tests.functions import noise
from tests.models import agree, kernel_kinds, parse


@pytest.mark.parametrize(
    ("attributes", "shape"),
    [
        ("axis = 0", ()),
        ("axis = 0", (3000,)),
        ("axis = 1", (64,)),
        ("axis = 1, block_size = 32", (3000, 2)),
    ],
)
def test_only_the_rows_that_are_gathered_are_dequantised(rng, attributes, shape):
    model = parse(
        f"""g (int64[b, n] i) => (float[b, n, 64] y) {{
            table = DequantizeLinear<{attributes}>(codes, scale, zero) y = Gather(table, i) }}""",
        codes=rng.integers(0, 256, (3000, 64), np.uint8),
        scale=np.float32(noise(*shape or [1]).reshape(shape)),
        zero=rng.integers(1, 256, shape, np.uint8),
    )
    session = agree(model, {"i": rng.integers(-3000, 3000, (2, 5))})
    assert kernel_kinds(session) == ["fill"]
