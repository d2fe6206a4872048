"""onnxjit beside onnxruntime and OpenVINO. Run `python -m benchmarks --help`."""
