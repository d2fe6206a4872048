"""The operators that onnxruntime adds to the standard."""
