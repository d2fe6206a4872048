"""One helper thread for the length of a `with` block.

`ThreadPoolExecutor` will not do. It refuses work once the main thread has ended, and a fork takes
its lock before ours, which deadlocks with a compilation in another thread.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import Any


@contextmanager
def background(name: str) -> Iterator[Callable[..., Future[Any]]]:
    """Gives `start(function, *arguments)`. What has not begun by the end of the block is dropped."""
    pending: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
    ended = False

    def serve() -> None:
        while (item := pending.get()) and not ended:
            try:
                item[0].set_result(item[1]())
            except BaseException as failure:
                item[0].set_exception(failure)

    def start(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        future: Future[Any] = Future()
        if thread.ident is None:
            future.set_result(function(*arguments))
        else:
            pending.put((future, lambda: function(*arguments)))
        return future

    thread = threading.Thread(target=serve, name=name, daemon=True)
    try:
        with suppress(RuntimeError):  # none can be had at exit, or without memory
            thread.start()
        yield start
    finally:
        ended = True
        pending.put(None)
        if thread.ident is not None:
            thread.join()
