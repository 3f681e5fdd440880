"""Threads that read and write while the model runs. Decoders, encoders and the model all let go of Python's lock."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice, repeat
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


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


def read_ahead(items: Iterable[Item], depth: int) -> Generator[Item, None, None]:
    """The same items, made by a thread that keeps ``depth`` ahead. None of them may be None."""
    iterator = iter(items)
    results = mapped_ahead(lambda _: next(iterator, None), repeat(None), depth)
    try:
        while (item := next(results)) is not None:
            yield item
    finally:
        results.close()


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch
