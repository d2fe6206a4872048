"""Running models on Ray: a predictor for Ray Data, a Ray Serve deployment, and batch jobs."""

from onnxjit.core.extras import require_extra

require_extra("ray", "running on Ray", "ray", "pyarrow")

from onnxjit.ray.cluster import connected  # noqa: E402
from onnxjit.ray.portable import PortableModel  # noqa: E402
from onnxjit.ray.predictor import Predictor  # noqa: E402

__all__ = ["PortableModel", "Predictor", "connected"]
