"""A model with its compiled variants.

The first variant is compiled on loading, or comes from the cache, and nearly always serves every
run. A run that no variant's guards accept gets a new one.
"""

from __future__ import annotations

import gc
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from onnxjit.api import seeds
from onnxjit.api.entries import ModelFiles
from onnxjit.api.settings import Settings
from onnxjit.api.variants import Findings, Interface, Shared, Variant
from onnxjit.cache import archive
from onnxjit.cache.store import Store
from onnxjit.core import locks
from onnxjit.core.dtypes import Array
from onnxjit.core.errors import Fail, error
from onnxjit.core.logs import LOGGER
from onnxjit.native.program import Mismatch, Program

if TYPE_CHECKING:
    from onnxjit.api.builder import Builder

_MOST_VARIANTS = 32
_MOST_TRACES_FOR_A_RUN = 256
_MOST_SAVES = 3  # each rewrites the weights


class Engine:
    interface: Interface
    programs: dict[Variant, Program]
    """The one that was used last comes first. The table is replaced, never changed."""
    latest: tuple[tuple[str, ...], Program | None]
    """That one and its outputs, unless it writes into its feeds."""
    runs: Array
    """The count of runs and the seed, which random operators draw on."""
    _progress: Callable[[int, int], None] | None
    _builder: Builder | None
    _archive: archive.Archive | None

    def __init__(
        self,
        source: Path | bytes,
        settings: Settings,
        threads: int,
        progress: Callable[[int, int], None] | None = None,
        *,
        spinning: bool = True,
    ) -> None:
        self._start(threads, spinning, progress)
        # Bytes may have just been decrypted, so nothing that comes of them goes to disk.
        self._store = Store.open() if isinstance(source, Path) and settings.is_cacheable else None
        files = (
            ModelFiles.of(self._store, source) if self._store and isinstance(source, Path) else None
        )
        self._key = files and files.known_key(settings)
        if self._load_entry():
            LOGGER.info("loaded %s from the cache", source)
            return
        with locks.COMPILING:
            self._build(source, settings, files)
            if self.programs:
                self._save_entry()

    @classmethod
    def of(cls, builder: Builder, threads: int, spinning: bool) -> Engine:
        """For a model that has been read already. Nothing goes to disk."""
        engine = cls.__new__(cls)
        engine.__setstate__((builder, threads, spinning))
        return engine

    def _build(self, source: Path | bytes, settings: Settings, files: ModelFiles | None) -> None:
        from onnxjit.api.builder import Builder

        builder = self._builder = Builder(source, settings)
        if (variant := builder.build_ahead(self._store, self._progress)) is not None:
            self._promote(variant, self._program(variant))
            self.compilations = 1
        builder.placement.log()
        builder.let_go_of_files()
        self.interface = builder.interface
        self._key = files and files.new_key(builder.model.data_files, settings)

    def _start(
        self, threads: int, spinning: bool, progress: Callable[[int, int], None] | None
    ) -> None:
        self.programs, self.latest, self.compilations = {}, ((), None), 0
        self._threads, self._progress, self.runs = (
            threads,
            progress,
            np.array([0, seeds.for_session()], np.int64),
        )
        self._spinning = spinning
        self._builder, self._archive, self._saves = None, None, 0

    @property
    def is_stored(self) -> bool:
        return self._archive is not None

    @property
    def builder(self) -> Builder:
        with locks.COMPILING:
            if self._builder is None:
                assert self._archive is not None
                self._builder = self._archive.second()
            return self._builder

    def run(
        self,
        feeds: Mapping[str, Any],
        outputs: tuple[str, ...],
        *controls: Array,
        shared: Shared = (),
        through: Callable[..., list[Any] | Mismatch] = Program.run,
    ) -> list[Any]:
        """`feeds` come from `prepare_feeds`. `outputs` may name any value of the model."""
        findings = Findings()
        candidates = [
            (v, p)
            for v, p in self.programs.items()
            if (v.inputs, v.outputs, v.shared) == (tuple(feeds), outputs, shared)
        ]
        for attempt in range(len(candidates) + _MOST_TRACES_FOR_A_RUN):
            fresh = attempt >= len(candidates)
            variant, program = (
                self._compile_for(feeds, outputs, shared, findings)
                if fresh
                else candidates[attempt]
            )
            results = through(program, feeds, *controls)
            if not isinstance(results, Mismatch):
                self._promote(variant, program)
                if fresh:
                    self._save_entry()
                return results
            if not findings.add(results) and fresh:
                break
        raise error(Fail, "the model's ranks or axes depend on values that change within a run")

    def __getstate__(self) -> tuple[Any, ...]:
        """The model and its weights. The receiver compiles for its own processor."""
        return self.builder, self._threads, self._spinning

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._start(state[1], state[2], None)
        self._builder, self._store, self._key, self.interface = (
            state[0],
            None,
            None,
            state[0].interface,
        )
        with locks.COMPILING:
            if (variant := self.builder.build_ahead(None, None)) is not None:
                self._promote(variant, self._program(variant))

    def _compile_for(
        self, feeds: Mapping[str, Any], outputs: tuple[str, ...], shared: Shared, findings: Findings
    ) -> tuple[Variant, Program]:
        with locks.COMPILING:
            variant = self.builder.build_for(
                feeds, outputs, findings, self._store, self._progress, shared
            )
            self.compilations += 1
        return variant, self._program(variant)

    def _program(self, variant: Variant) -> Program:
        return Program(variant.image, variant.inputs, self._threads, self.runs, self._spinning)

    def _promote(self, variant: Variant, program: Program) -> None:
        if next(iter(self.programs), None) is not variant:
            self._keep({variant: program} | self.programs)

    def _keep(self, programs: dict[Variant, Program]) -> None:
        self.programs = dict([*programs.items()][:_MOST_VARIANTS])
        variant, program = next(iter(programs.items()))
        self.latest = variant.outputs, None if variant.shared else program

    def _load_entry(self) -> bool:
        if not (self._store and self._key and (entry := archive.load(self._store, self._key))):
            return False
        self.interface, variants = entry.first()
        self._keep({variant: self._program(variant) for variant in variants})
        self._archive, self._builder = entry, None
        return True

    def _save_entry(self) -> None:
        """The session then runs from the file, whose pages it shares with every other process."""
        with locks.COMPILING:
            if self._store and self._key and self._saves < _MOST_SAVES:
                self._saves += 1
                if archive.save(
                    self._store, self._key, (self.interface, list(self.programs)), self.builder
                ):
                    self._load_entry()
                    gc.collect()  # graphs are cyclic, and hold the weights that the file has replaced
                self._store.shrink_to(self._store.limit)
