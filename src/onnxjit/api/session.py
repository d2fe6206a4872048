"""`InferenceSession`."""

from __future__ import annotations

import copy
import os
import traceback
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxjit.api.chrome_trace import ChromeTrace
from onnxjit.api.devices import ProviderOptions, Providers, read_providers
from onnxjit.api.engine import Engine
from onnxjit.api.feeds import prepare_feeds, require_inputs
from onnxjit.api.io_binding import IOBinding
from onnxjit.api.options import RunOptions, SessionOptions
from onnxjit.api.values import OrtValue
from onnxjit.api.variants import Shared
from onnxjit.core import locks, logs
from onnxjit.core.dtypes import Array
from onnxjit.core.errors import Fail, InvalidArgument, detail, error
from onnxjit.core.logs import LOGGER
from onnxjit.core.ports import Metadata, NodeArg, fits, show_shape
from onnxjit.native.program import Program
from onnxjit.native.runtime import runtime
from onnxjit.providers.choice import CPU, Chosen, choose

if TYPE_CHECKING:
    from concurrent.futures import Executor

Progress = Callable[[int, int], None]


class InferenceSession:
    """Compiles a model, given by its path or as bytes, and runs it.

    `progress` is called with the number of kernels compiled so far and the number needed.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: ProviderOptions = None,
        *,
        progress: Progress | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"Unable to load from type '{type(path_or_bytes)}'")
        if not isinstance(given := sess_options or SessionOptions(), SessionOptions):
            raise TypeError(f"sess_options must be onnxjit's SessionOptions, not {type(given)}")
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._enable_fallback = int(kwargs.get("enable_fallback", 1)) == 1
        try:
            wanted = read_providers(providers, provider_options) or given._providers
        except ValueError as failure:
            if not self._enable_fallback:
                raise
            warnings.warn(f"{failure}, so {CPU} is used", stacklevel=2)
            wanted = {}
        self._provider_options, self._chosen = choose(wanted, given._threads())
        self._providers = list(self._provider_options)
        self._sess_options = copy.copy(given)
        self._sess_options._providers = {}  # they may hold a token
        source = path_or_bytes if isinstance(path_or_bytes, bytes) else Path(path_or_bytes)
        trace = ChromeTrace(given.profile_file_prefix) if given.enable_profiling else None
        self._trace, self._profiling_start_time_ns = trace, trace.start_time if trace else 0
        with (
            self._logging(None),
            trace.timing("session_initialization") if trace else nullcontext(),
        ):
            self._engine = _load(source, self._sess_options, given, progress, self._chosen)
        self._write_trace = weakref.finalize(self, trace.write) if trace else None
        interface = self._engine.interface
        self._inputs_meta = list(map(NodeArg, interface.inputs))
        self._outputs_meta = list(map(NodeArg, interface.outputs))
        self._output_names = interface.output_names
        self._positions = {name: position for position, name in enumerate(self._output_names)}
        self._unproven = {n: x.unproven for n, x in enumerate(interface.outputs) if x.unproven}
        self._free_memory_at_the_end()

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The named values, which may be any that the model's nodes make, or all its outputs."""
        computed, results = self._output_names, None
        given, program = self._engine.latest
        if output_names:
            for name in output_names:
                if name not in self._positions or (
                    run_options is not None and run_options.only_execute_path_to_fetches
                ):
                    computed = self._checked_names(output_names)
                    break
        if program and given == computed and not (self._trace or self._chosen):  # those may log
            feeds = input_feed if program.checks_its_feeds else self._prepared(input_feed)
            results = (
                program.call(feeds)
                if run_options is None
                else program.call(feeds, *_controls(run_options))
            )
            if type(results) is bytes:
                program.raise_unless_guarded(results)
        if type(results) is not list:
            results = self._run_in_general(computed, input_feed, run_options)
        if computed is not self._output_names:
            return results
        if self._unproven:
            self._check_shapes(results, run_options)
        return (
            [results[self._positions[name]] for name in output_names] if output_names else results
        )

    _run = run  # for our own use, whatever a subclass makes of `run`

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        feeds = {name: x.value for name, x in input_dict_ort_values.items()}
        return list(map(OrtValue, self._run(output_names, feeds, run_options)))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread runs the model, then `callback(results, user_data, error_text)`."""
        require_inputs(input_feed, self._engine.interface.inputs)
        if self._sess_options._threads() == 1:
            raise error(InvalidArgument, "run_async needs a session with more than one thread")
        names, feeds = list(output_names or ()), dict(input_feed)

        def work() -> None:
            try:
                results, problem = self._run(names, feeds, run_options), ""
            except Exception as failure:
                results, problem = [], detail(failure) or repr(failure)
            try:
                callback(results, user_data, problem)
            except Exception:
                LOGGER.error("run_async's callback failed:\n%s", traceback.format_exc())

        _background(os.getpid()).submit(work)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if iobinding._session is not self:
            raise ValueError("IOBinding must be used with the session that created it.")
        iobinding._run(run_options)

    def end_profiling(self) -> str:
        """Write the profile and return its path, which is empty if none is being taken."""
        self._trace = None
        return (self._write_trace and self._write_trace()) or ""

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start_time_ns

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs_meta.copy()

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs_meta.copy()

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(map(NodeArg, self._engine.interface.overridable))

    def get_modelmeta(self) -> Metadata:
        return copy.deepcopy(self._engine.interface.metadata)

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return self._providers

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def set_providers(
        self, providers: Providers = None, provider_options: ProviderOptions = None
    ) -> None:
        """Loads the model again, unless it stays on the CPU alone."""
        options = self._sess_options
        shown, chosen = choose(read_providers(providers, provider_options), options._threads())
        if chosen or self._chosen:
            source = Path(self._model_path) if self._model_path else self._model_bytes
            if source is None:
                raise error(Fail, "an unpickled session has no model to give to other providers")
            with self._logging(None):
                self._engine = _load(source, options, options, None, chosen)
        self._providers, self._provider_options, self._chosen = list(shown), shown, chosen

    def disable_fallback(self) -> None:
        self._enable_fallback = False

    def enable_fallback(self) -> None:
        self._enable_fallback = True

    def __getstate__(self) -> Any:
        return vars(self) | dict.fromkeys(["_model_bytes", "_trace", "_write_trace"])

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state)
        self._free_memory_at_the_end()

    def _free_memory_at_the_end(self) -> None:
        weakref.finalize(self, runtime().free_spare_memory).atexit = False

    def _checked_names(self, names: Sequence[str]) -> tuple[str, ...]:
        if isinstance(names, str):
            raise TypeError(f"output_names must be a list of names, such as [{names!r}]")
        names = tuple(names)
        if not any(variant.outputs == names for variant in self._engine.programs):
            nodes = self._engine.builder.model.body.nodes
            known = {*self._positions, *(name for node in nodes for name in node.outputs if name)}
            for name in names:
                if name not in known:
                    raise error(
                        InvalidArgument,
                        f"Invalid output name: {name}. The model gives {list(self._positions)}",
                    )
        return names

    def _run_in_general(
        self,
        outputs: tuple[str, ...],
        feeds: Mapping[str, Any],
        options: RunOptions | None,
        shared: Shared = (),
    ) -> list[Any]:
        engine, feeds = self._engine, self._prepared(feeds)
        through = self._trace.run if self._trace else Program.run
        with self._logging(options):
            return engine.run(feeds, outputs, *_controls(options), shared=shared, through=through)

    def _prepared(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        interface = self._engine.interface
        return prepare_feeds(feeds, interface.inputs, interface.overridable)

    def _check_shapes(self, results: Sequence[Any], options: RunOptions | None) -> None:
        """Warn, once for each output, of a declared shape that a result does not have."""
        for position, declared in self._unproven.items():
            if (shape := results[position].shape) != declared and not fits(shape, declared):
                self._unproven = {n: x for n, x in self._unproven.items() if n != position}
                with self._logging(options):
                    LOGGER.warning(
                        "output %r has shape %s, but the model declares %s",
                        self._output_names[position],
                        list(shape),
                        show_shape(declared),
                    )

    def _logging(self, options: RunOptions | None) -> logs.Scope:
        own = self._sess_options
        severity, logid = (options.log_severity_level, options.logid) if options else (-1, "")
        return logs.Scope(
            own.log_severity_level if severity == -1 else severity, logid or own.logid
        )


def _load(
    source: Path | bytes,
    options: SessionOptions,
    given: SessionOptions,
    progress: Progress | None,
    providers: tuple[Chosen, ...],
) -> Engine:
    """`options` is a copy of `given`, which another thread may cancel meanwhile."""
    watched = [given]

    def report(done: int, needed: int) -> None:
        for original in watched:
            original._check_not_cancelled()
        if progress is not None:
            progress(done, needed)

    given._check_not_cancelled()
    settings = replace(options._settings(), providers=providers)
    engine = Engine(source, settings, options._threads(), report, spinning=options._spins())
    watched.clear()
    if path := options.optimized_model_filepath:
        from onnxjit.api.optimized_model import save_optimized

        with locks.COMPILING:
            save_optimized(source, options._settings(), Path(path), options._entries)
    return engine


def _controls(options: RunOptions | None) -> tuple[Array, ...]:
    if options is None:
        return ()
    if options.terminate:
        raise error(Fail, "Exiting due to terminate flag being set to true.")
    return (options._words,)


@cache
def _background(process: int) -> Executor:
    """The threads of `run_async`. A forked child needs its own."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(thread_name_prefix="onnxjit")
