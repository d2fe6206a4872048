"""Runs a model over a Parquet file.

Workers only compute. This process reads and writes, so they need none of its files, and a batch
that is computed twice is still written once.
"""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from onnxjit.core.errors import InvalidArgument, detail
from onnxjit.core.files import replacing
from onnxjit.ray.predictor import Predictor

_PART_BYTES = 256 << 20
_RETRIES = 3
_UNFINISHED = "_UNFINISHED"  # Parquet readers skip names with an underscore in front


def require_empty(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is not a folder")
    if folder.exists() and any(folder.iterdir()):
        raise ValueError(f"{folder} holds files already: name a new or empty folder")
    if not folder.parent.is_dir():
        raise ValueError(f"cannot make {folder}: the folder {folder.parent} does not exist")


def open_rows(path: Path) -> pq.ParquetFile:
    try:
        file = pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)
    except (OSError, pa.ArrowException) as failure:
        raise ValueError(f"cannot read {path} as a Parquet file: {failure}") from None
    if not file.metadata.num_rows:
        raise ValueError(f"{path} has no rows")
    return file


def batches(
    file: pq.ParquetFile, rows: int, columns: list[str] | None = None
) -> Iterator[pa.Table]:
    return (pa.table(batch) for batch in file.iter_batches(rows, columns=columns))


def check(file: pq.ParquetFile, rows: int, predictor: Predictor) -> None:
    """Run the model on a few rows, then see that every other row could feed it."""
    predictor(next(batches(file, min(rows, 3))))
    start = 0
    for batch in batches(file, rows, predictor.sources):
        try:
            predictor.feeds(batch)
        except (ValueError, InvalidArgument) as failure:
            raise ValueError(
                f"rows {start} to {start + len(batch) - 1}: {detail(failure)}"
            ) from None
        start += len(batch)


def predictions(
    tables: Iterable[pa.Table], make: Callable[[], Predictor], threads: int, workers: int = 0
) -> Iterator[pa.Table]:
    """The results, in order, from the Ray that this process is connected to."""
    import ray

    cores = [int(x["Resources"].get("CPU", 0)) for x in ray.nodes() if x["Alive"]]  # type: ignore[no-untyped-call]
    if threads > max(cores) > 0:
        raise ValueError(f"a worker needs {threads} cores, but the largest node has {max(cores)}")
    workers = workers or max(1, sum(n // threads for n in cores))
    task = ray.remote(num_cpus=threads, max_retries=_RETRIES)(_predict)
    maker = (ray.put(make),)  # in a tuple, Ray passes the reference and not the model
    waiting: deque[Any] = deque()
    running: list[Any] = []
    try:
        for table in tables:
            if len(running) == workers:
                running = ray.wait(running)[1]
            running.append(task.remote(maker, table))
            waiting.append(running[-1])
            if len(waiting) > 2 * workers:
                yield ray.get(waiting.popleft())
        while waiting:
            yield ray.get(waiting.popleft())
    except ray.exceptions.RayTaskError as failure:
        raise ValueError(f"a worker failed: {failure.cause}") from failure
    except ray.exceptions.RayError as failure:
        raise OSError(f"Ray gave up on a batch: {failure}") from failure


def _predict(maker: tuple[Any], table: pa.Table) -> pa.Table:
    return _predictor(*maker)(table)


@functools.lru_cache(maxsize=1)
def _predictor(reference: Any) -> Any:
    import ray

    return ray.get(reference)()


@contextmanager
def claiming(folder: Path) -> Iterator[None]:
    """A mark keeps other jobs out. It stays if this one fails after writing some of the rows."""
    folder.mkdir(exist_ok=True)
    mark = folder / _UNFINISHED
    mark.touch(exist_ok=False)
    if list(folder.iterdir()) != [mark]:
        mark.unlink()
        require_empty(folder)
    try:
        yield
    except BaseException:
        if list(folder.iterdir()) == [mark]:
            mark.unlink()
        raise
    mark.unlink()


def write_parts(tables: Iterable[pa.Table], folder: Path) -> None:
    """Files whose names sort in the order of their rows. Each appears once it is whole."""
    tables = iter(tables)
    for number, first in zip(count(), tables):
        with replacing(folder / f"part-{number:06}.parquet") as file:
            with pq.ParquetWriter(file, first.schema) as writer:
                for table in chain([first], tables):
                    writer.write_table(table)
                    if file.tell() >= _PART_BYTES:
                        break
