"""Threads that read and write while the model runs. Decoders, encoders and the model all let go of Python's lock."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_FEW_CORES = 4


def mapped_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], depth: int, threads: int = 1
) -> Generator[Result, None, None]:
    """Like ``map``, in order, with up to ``depth`` calls under way or waiting to be taken. Those begun are finished."""
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def has_cores_to_spare(batch_size: int) -> bool:
    """
    Whether other work should run beside the model, and not between its calls. A model that takes batches is on a GPU.
    On a few cores, the model's threads all wait for whichever of them another thread has displaced.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return batch_size > 1 or cores > _FEW_CORES


def mapped_while_reading(
    function: Callable[[Item], Result], items: Iterator[Item], overlap: bool
) -> Generator[tuple[Item, Result], None, None]:
    """A thread makes the next item while the caller uses this result and, with ``overlap``, while it is computed."""
    with ThreadPoolExecutor(1) as pool:

        def fetch() -> Future[Item | None]:
            return pool.submit(lambda: next(items, None))

        coming = fetch()
        while (item := coming.result()) is not None:
            early = fetch() if overlap else None
            result = function(item)
            coming = early or fetch()
            yield item, result


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch
