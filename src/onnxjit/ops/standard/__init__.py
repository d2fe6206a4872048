"""The operators of the domain ai.onnx, by family."""
