"""The systems and processors that a model can be exported for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from onnxjit.dsl import Target

_V2 = "sse2 sse3 ssse3 sse4.1 sse4.2 popcnt"
_V3 = f"{_V2} avx avx2 fma f16c bmi bmi2"
_V4 = f"{_V3} avx512f avx512dq avx512bw avx512vl"
_X86 = {
    "x86-64-v2": _V2,
    "x86-64-v3": _V3,
    "x86-64-v4": _V4,
    "alderlake": f"{_V3} avxvnni",
    "cascadelake": f"{_V4} avx512vnni",
    "icelake-server": f"{_V4} avx512vnni avx512vbmi",
}
_DOTS = "neon dotprod"
_ARM = {"generic": "neon", "cortex-a76": _DOTS, "neoverse-n1": _DOTS}
_POWER = {"pwr8": "vsx", "pwr9": "vsx power9-vector"}
_WASM = {"generic": "simd128 bulk-memory nontrapping-fptoint sign-ext"}


@dataclass(frozen=True)
class Platform:
    """LLVM is given only the features that are listed, so a library can check for all it uses."""

    triple: str
    """As LLVM spells it."""
    oldest: str
    """The processor that all but the kernels is compiled for."""
    cpus: Mapping[str, str]
    default: str

    @property
    def baseline(self) -> Target:
        features = self.cpus[self.default].split() if self.triple.startswith("wasm") else ()
        return Target.of(self.triple, self.oldest, frozenset(features))

    def target(self, cpu: str | None) -> Target:
        cpu = self._best_here() if cpu == "native" else cpu or self.default
        if cpu not in self.cpus:
            raise ValueError(f"the processor is one of {', '.join(self.cpus)} or native, not {cpu}")
        return Target.of(self.triple, cpu, frozenset(self.cpus[cpu].split()))

    def _best_here(self) -> str:
        from onnxjit.native.host import host

        here = host().features
        if not (usable := [cpu for cpu, names in self.cpus.items() if set(names.split()) <= here]):
            raise ValueError(f"this machine's processor cannot run code for {self.triple}")
        return max(usable, key=lambda cpu: len(self.cpus[cpu].split()))


PLATFORMS = {
    "x86_64-linux-gnu": Platform("x86_64-unknown-linux-gnu", "x86-64", _X86, "x86-64-v3"),
    "aarch64-linux-gnu": Platform("aarch64-unknown-linux-gnu", "generic", _ARM, "generic"),
    "powerpc64le-linux-gnu": Platform("powerpc64le-unknown-linux-gnu", "pwr8", _POWER, "pwr8"),
    "aarch64-linux-android": Platform("aarch64-unknown-linux-android", "generic", _ARM, "generic"),
    "x86_64-linux-android": Platform("x86_64-unknown-linux-android", "x86-64", _X86, "x86-64-v2"),
    "x86_64-windows": Platform("x86_64-w64-windows-gnu", "x86-64", _X86, "x86-64-v3"),
    "i686-windows": Platform("i686-w64-windows-gnu", "pentium4", _X86, "x86-64-v2"),
    "aarch64-macos": Platform("arm64-apple-macosx11", "apple-m1", {"apple-m1": _DOTS}, "apple-m1"),
    "wasm32": Platform("wasm32-unknown-unknown", "generic", _WASM, "generic"),
}
_SYNONYMS = {
    "arm64": "aarch64",
    "ppc64le": "powerpc64le",
    "amd64": "x86_64",
    "x86": "i686",
    "i386": "i686",
    "darwin": "macos",
    "mingw32": "windows",
}
_UNINFORMATIVE = {"unknown", "pc", "apple", "w64", "gnu", "msvc"}


def platform_named(triple: str) -> Platform:
    """It accepts the other usual spellings, such as x86_64-pc-windows-msvc."""

    def parts(name: str) -> list[str]:
        return [_SYNONYMS.get(x, x) for x in name.split("-") if x not in _UNINFORMATIVE]

    for name, platform in PLATFORMS.items():
        if parts(name) == parts(triple):
            return platform
    raise ValueError(f"the target is one of {', '.join(PLATFORMS)}, not {triple}")
