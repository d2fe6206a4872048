"""Answers to the name `onnxruntime`.

The folder `site` holds a small package of that name and its metadata. Having it on the import path
is all that a process needs, so children inherit the alias through PYTHONPATH, with no start-up hook.
"""

from __future__ import annotations

import os
import sys

from onnxjit.alias.finder import SITE, Finder, holds_wheel


def replace_onnxruntime() -> None:
    """Makes `import onnxruntime` give onnxjit, in this process and in those that it starts."""
    loaded = sys.modules.get("onnxruntime")
    if loaded is not None and not getattr(loaded, "__onnxjit__", False):
        raise RuntimeError(
            "onnxruntime has already been imported, and whoever imported it would go on using it."
            " Call replace_onnxruntime() before those imports, or start with `onnxjit exec`."
        )
    Finder.install()
    if SITE not in sys.path:
        # No further forward than it must be, since programs take sys.path[0] for their own folder.
        wheels = (index for index, folder in enumerate(sys.path) if holds_wheel(folder))
        sys.path.insert(next(wheels, len(sys.path)), SITE)
    inherited = os.environ.get("PYTHONPATH")
    others = [x for x in inherited.split(os.pathsep) if x != SITE] if inherited else []
    os.environ["PYTHONPATH"] = os.pathsep.join([SITE, *others])
