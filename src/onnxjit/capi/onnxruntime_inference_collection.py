"""Where onnxruntime defines its sessions and values."""

from onnxjit.api.devices import OrtDevice
from onnxjit.api.io_binding import IOBinding
from onnxjit.api.session import InferenceSession
from onnxjit.api.values import OrtValue

Session = InferenceSession
