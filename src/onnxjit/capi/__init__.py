"""The modules of `onnxruntime.capi` that clients import from."""

from onnxjit.capi import _pybind_state, onnxruntime_inference_collection, onnxruntime_pybind11_state
