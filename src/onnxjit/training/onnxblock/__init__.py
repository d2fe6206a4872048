"""Pieces to build a loss from, and the optimisers' settings."""

from onnxjit.training.onnxblock import blocks, loss, optim
from onnxjit.training.onnxblock.blocks import Block, base

__all__ = ["Block", "base", "blocks", "loss", "optim"]
