"""`onnxruntime_pybind11_state`, and what the quantisers in onnxruntime's wheel import."""

from onnxjit.api.packers import (
    quantize_matmul_2bits,
    quantize_matmul_4bits,
    quantize_matmul_8bits,
    quantize_matmul_bnb4,
    quantize_qdq_matmul_4bits,
)
from onnxjit.capi.onnxruntime_pybind11_state import *
