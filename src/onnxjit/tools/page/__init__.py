"""A profile as one HTML file that needs nothing else."""

from __future__ import annotations

import base64
import hashlib
import json
from dataclasses import asdict
from importlib.resources import files
from string import Template

from onnxjit.tools.profiling import Profile


def render(profile: Profile) -> str:
    """The model's names reach the page only as JSON, and its script only ever makes text of them."""
    page, style, script = (
        files(__name__).joinpath(f"profile.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    return Template(page).substitute(
        style=style,
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=json.dumps(asdict(profile)).replace("<", "\\u003c"),
    )
