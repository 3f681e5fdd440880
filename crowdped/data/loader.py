"""Data loaders. A training batch depends only on the seed and the step, so a resumed run sees the same data."""

import signal
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from detectron2.data import DatasetFromList
from detectron2.utils import comm
from torch.utils.data import DataLoader, Dataset

from ..errors import CrowdpedError
from .catalog import Record

Mapper = Callable[[Record], Record]
Draw = tuple[int, int]  # a record's index, and the seed of its augmentations


def epoch_batches(is_wide: Sequence[bool], size: int, seed: int, epoch: int) -> list[list[Draw]]:
    """Every image once, in batches that keep wide and tall ones apart to save padding. The last wraps round."""
    rng = np.random.default_rng([seed, epoch])
    order = rng.permutation(len(is_wide))
    order = order[np.argsort(np.asarray(is_wide)[order], kind="stable")]
    batches = rng.permutation(np.resize(order, (-(-len(order) // size), size)))
    seeds = rng.integers(2**32, size=batches.shape)
    return [list(zip(*batch, strict=True)) for batch in zip(batches.tolist(), seeds.tolist(), strict=True)]


def rank_batches(is_wide: Sequence[bool], size: int, seed: int, steps: range) -> Iterator[list[Draw]]:
    """This rank's batch at each step."""
    per_epoch, loaded, batches = -(-len(is_wide) // size), -1, []
    for step in steps:
        epoch, position = divmod(step * comm.get_world_size() + comm.get_rank(), per_epoch)
        if epoch != loaded:
            loaded, batches = epoch, epoch_batches(is_wide, size, seed, epoch)
        yield batches[position]


class _Samples(Dataset[Record | CrowdpedError]):
    def __init__(self, records: list[Record], mapper: Mapper) -> None:
        self.records = DatasetFromList(records, copy=False)  # one buffer, which workers share
        self.mapper = mapper

    def __getitem__(self, draw: Draw) -> Record | CrowdpedError:
        np.random.seed(draw[1])
        try:
            return self.mapper(self.records[draw[0]])
        except CrowdpedError as error:
            return error  # raised in a worker, it would arrive wrapped in a traceback


def _start_worker(_: int) -> None:
    # A scheduler signals every process of a job. The trainer needs its workers until it has saved.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    cv2.setNumThreads(0)


def _load(records: list[Record], mapper: Mapper, batches: Any, num_workers: int) -> Generator[list[Record], None, None]:
    loader = DataLoader(
        _Samples(records, mapper),
        batch_sampler=batches,
        num_workers=num_workers,
        collate_fn=list,
        worker_init_fn=_start_worker,
        generator=torch.Generator(),  # or starting would draw from the step's random numbers
    )
    iterator = iter(loader)
    try:
        for batch in iterator:
            for sample in batch:
                if isinstance(sample, CrowdpedError):
                    raise sample
            yield batch
    finally:
        if num_workers:  # they ignore the signal that would end them at exit
            iterator._shutdown_workers()  # type: ignore[attr-defined]


def train_batches(
    records: list[Record], mapper: Mapper, *, total_batch_size: int, seed: int, steps: range, num_workers: int = 0
) -> Generator[list[Record], None, None]:
    is_wide = [record["width"] > record["height"] for record in records]
    batches = rank_batches(is_wide, total_batch_size // comm.get_world_size(), seed, steps)
    return _load(records, mapper, batches, num_workers)


def eval_batches(records: list[Record], mapper: Mapper, num_workers: int = 0) -> Generator[list[Record], None, None]:
    """One image at a time, so that no result depends on its neighbours' padding."""
    return _load(records, mapper, [[(index, 0)] for index in range(len(records))], num_workers)
