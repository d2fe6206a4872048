"""Writes docs/operators.md from the table of operators: `python -m scripts.list_operators`."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable
from pathlib import Path

import onnx

import onnxjit.ops  # noqa: F401 (importing it fills the table)
from onnxjit.ops.registry import DEFINITIONS

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
_INTRODUCTION = """\
# Operators

`python -m scripts.list_operators` writes this page. The number after a name is the first opset of
its domain in which the operator runs, and it runs in every later one. Operators without a number
are not part of the ONNX standard."""


def _listed(entries: Iterable[str]) -> str:
    return textwrap.fill(", ".join(entries) + ".", 100).replace("~", " ")


def page() -> str:
    introduced: dict[tuple[str, str], int] = {}
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda s: s.since_version):
        introduced.setdefault((schema.domain, schema.name), schema.since_version)
    served = {key: min(versions) for key, versions in DEFINITIONS.items() if versions}
    parts = [_INTRODUCTION]
    for domain in sorted({domain for domain, _ in served.keys() | introduced.keys()}):
        supported, missing = [], []
        for key in sorted(key for key in served.keys() | introduced.keys() if key[0] == domain):
            if key not in served:
                missing.append(key[1])
            elif key in introduced:
                supported.append(f"{key[1]}~({max(served[key], introduced[key])})")
            else:
                supported.append(key[1])
        parts.append(f"## {domain or 'ai.onnx'}")
        parts += [_listed(supported)] if supported else []
        parts += ["Not supported:", _listed(missing)] if missing else []
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
