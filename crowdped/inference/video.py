"""The people in each frame of a video, a camera or a stream."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from os import PathLike
from typing import TYPE_CHECKING

from ..data.records import Pixels
from ..data.streams import LiveReader, open_video
from ..data.video import Frame, VideoReader
from ..errors import CrowdpedError
from .people import People
from .pipeline import batches, has_cores_to_spare, mapped_while_reading
from .tracking import Tracker

if TYPE_CHECKING:
    from .detector import Detector


def _every(stride: int, frames: Iterable[Frame]) -> Iterator[Frame]:
    """By number, so that frames which a stream dropped count towards the stride."""
    due = 0
    for frame in frames:
        if frame.number >= due:
            due = frame.number + stride
            yield frame


def detect_frames(
    detector: "Detector", reader: VideoReader | LiveReader, stride: int = 1, limit: int | None = None
) -> Generator[People, None, None]:
    """Every detection, however weak. A file is decoded ahead and batched; a live frame would only grow stale."""
    size = 1 if reader.is_live else detector.batch_size
    decoded = batches(((frame, frame.read()) for frame in islice(_every(stride, reader), limit)), size)

    def detect(batch: list[tuple[Frame, Pixels]]) -> list[People]:
        return detector([pixels for _, pixels in batch], score_threshold=0)

    if reader.is_live:
        results = ((batch, detect(batch)) for batch in decoded)
    else:
        results = mapped_while_reading(detect, decoded, overlap=has_cores_to_spare(size))
    with closing(results):
        for batch, found in results:
            for (frame, _), people in zip(batch, found, strict=True):
                yield replace(people, frame=frame.number, time=frame.time)


def people_in_video(
    detector: "Detector",
    source: str | PathLike[str] | int,
    *,
    track: bool = False,
    stride: int = 1,
    patience: float | None = None,
) -> Generator[People, None, None]:
    """
    The people in each frame, with its ``frame`` number, its ``time`` and its pixels as ``source``.

    Args:
        source: a file, an RTSP or HTTP address, or a camera's number. A live one drops frames to keep up.
        track: give each person one of ``ids``.
        stride: take one frame in this many.
        patience: the seconds for which to wait for a live source that has stopped; by default, for ever.
    """
    if stride < 1:
        raise CrowdpedError(f"The stride is {stride}. Give 1 for every frame, 2 for every second one, and so on.")
    tracker = Tracker(detector.score_threshold) if track else None
    with closing(open_video(source, patience)) as reader, closing(detect_frames(detector, reader, stride)) as frames:
        for found in frames:
            yield tracker(found) if tracker else found[found.scores > detector.score_threshold]
        reader.check_complete()
