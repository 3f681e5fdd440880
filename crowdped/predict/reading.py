"""Run a detector over image files, which threads decode ahead of it."""

import os
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import replace

from ..data.images import read_image
from ..data.records import Pixels
from ..data.sources import Source
from ..errors import CrowdpedError
from ..inference.detector import Detector
from ..inference.people import People
from ..inference.pipeline import batches, mapped_ahead

Fail = Callable[[Source, CrowdpedError], object]


def helper_threads(detector: Detector) -> int:
    """For decoding, and as many for drawing. A model that takes one image at a time is using the cores itself."""
    return max(1, min(detector.batch_size, (os.cpu_count() or 1) // 2))


def _read(source: Source) -> tuple[Source, Pixels | CrowdpedError]:
    try:
        return source, read_image(str(source.origin), source.size)
    except CrowdpedError as error:
        return source, error


def detect_images(
    detector: Detector, sources: Iterable[Source], fail: Fail
) -> Generator[tuple[Source, People], None, None]:
    """Every detection, however weak. An image that cannot be read goes to ``fail``."""
    size = detector.batch_size
    with closing(mapped_ahead(_read, sources, size, helper_threads(detector))) as images:
        for batch in batches(images, size):
            readable = []
            for source, result in batch:
                if isinstance(result, CrowdpedError):
                    fail(source, result)
                else:
                    readable.append((source, result))
            found = detector([pixels for _, pixels in readable], score_threshold=0) if readable else []
            for (source, _), people in zip(readable, found, strict=True):
                yield source, replace(people, frame=source.frame, time=source.time)
