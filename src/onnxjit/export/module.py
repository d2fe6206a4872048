"""Joins routines into the text of one LLVM module, in which only the named ones are visible."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from onnxjit.dsl import Routine, Target, with_callees


def join(
    public: Mapping[str, Routine],
    kernels: Iterable[Routine] = (),
    attributes: str = "",
    helpers: Mapping[str, Routine] | None = None,
) -> str:
    """Only kernels get the `attributes`. `helpers` are private, but LLVM calls them by name."""
    named, fast = {**public, **(helpers or {})}, set(with_callees(kernels))
    names = {routine: name for name, routine in named.items()}
    routines = sorted({*with_callees(named.values()), *fast}, key=lambda routine: routine.name)
    defined = {names.get(routine, routine.name) for routine in routines}
    declarations, definitions = dict[str, None](), []
    for routine in routines:
        head, _, definition = f"\n{routine.text}".rpartition("\ndefine ")
        for line in head.splitlines():
            if not ((found := re.match(r"declare .*@(.+)\(", line)) and found[1] in defined):
                declarations[line] = None
        if routine in names:
            definition = definition.replace(routine.name, names[routine])
        if routine in fast:
            definition = definition.replace(" {\n", f" {attributes} {{\n", 1)
        if names.get(routine) not in public:
            definition = f"internal {definition}"
        elif definition.startswith("i32"):  # C callers on POWER read the whole register
            definition = f"signext {definition}"
        definitions.append(f"define {definition}")
    return "\n".join([*declarations, *definitions])


def attributes_for(target: Target, oldest: str) -> str:
    """Those that let a function use the target's features, and no others."""
    features = ",".join(f"+{name}" for name in sorted(target.features))
    cpu = target.cpu if target.triple.startswith("powerpc") else oldest  # there it is the feature
    return f'"target-cpu"="{cpu}" "tune-cpu"="{target.cpu}" "target-features"="{features}"'
