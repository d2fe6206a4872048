"""Joins each op that is not elementwise to its kernel."""

from onnxjit.compiler.catalog.table import CATALOG, IN_PLACE, MEMORY, OFTEN
from onnxjit.core.modules import import_all

__all__ = ["CATALOG", "IN_PLACE", "MEMORY", "OFTEN"]

import_all(__name__)
