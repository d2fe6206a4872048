"""The domain ai.onnx.preview.training."""

DOMAIN = "ai.onnx.preview.training"
