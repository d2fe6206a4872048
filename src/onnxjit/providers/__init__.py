"""Execution providers: other back ends, which take parts of a graph off the compiled code."""

from onnxjit.providers.interface import Part, Provider, Runner, Unavailable, Value

__all__ = ["Part", "Provider", "Runner", "Unavailable", "Value"]
