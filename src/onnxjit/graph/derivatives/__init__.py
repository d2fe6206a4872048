"""Reverse-mode differentiation. Derivatives are ordinary tensors, so they have derivatives too."""

from onnxjit.graph.derivatives.sweep import gradients
from onnxjit.graph.derivatives.variables import independent

__all__ = ["gradients", "independent"]
