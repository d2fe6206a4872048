"""Times every operator and every interface beside onnxruntime and OpenVINO."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
