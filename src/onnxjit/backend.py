"""`onnxruntime.backend`: pass this module wherever ONNX asks for a backend."""

from onnxjit.api.backend import OnnxJitBackend

__all__ = ["is_compatible", "prepare", "run", "supports_device"]

is_compatible = OnnxJitBackend.is_compatible
prepare = OnnxJitBackend.prepare
run = OnnxJitBackend.run_model
supports_device = OnnxJitBackend.supports_device
