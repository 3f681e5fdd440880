"""Read and write video one frame at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from ..errors import CrowdpedError
from ..files import replacing
from .records import Pixels

_DEFAULT_RATE = 30.0  # for a camera that does not say
_LEAST_SHARE_DECODED = 0.9  # some containers only estimate their frame count


class VideoReader:
    def __init__(self, origin: Path | int) -> None:
        self._name = f"camera {origin}" if isinstance(origin, int) else f"the video {origin}"
        self._capture = cv2.VideoCapture(origin if isinstance(origin, int) else str(origin))
        if not self._capture.isOpened():
            raise CrowdpedError(f"Cannot open {self._name}.")
        rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.rate = rate if rate > 0 else _DEFAULT_RATE
        self.length = max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)  # 0 if unknown
        self._decoded = 0

    def __iter__(self) -> Iterator[Pixels]:
        while (result := self._capture.read())[0]:
            self._decoded += 1
            yield np.asarray(cv2.cvtColor(result[1], cv2.COLOR_BGR2RGB), np.uint8)

    def check_complete(self) -> None:
        if self._decoded < max(1, _LEAST_SHARE_DECODED * self.length):
            raise CrowdpedError(f"Only {self._decoded} of the {self.length} frames of {self._name} could be read.")

    def close(self) -> None:
        self._capture.release()


class VideoWriter:
    """MPEG-4, which every build of OpenCV can write."""

    def __init__(self, path: Path, rate: float, frame: Pixels) -> None:
        # The codec wants even sides, and OpenCV drops a frame of any other size in silence.
        self._size = (frame.shape[1] + frame.shape[1] % 2, frame.shape[0] + frame.shape[0] % 2)
        self._writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), rate, self._size)
        if not self._writer.isOpened():
            raise CrowdpedError(f"OpenCV cannot write a {self._size[0]}×{self._size[1]} video to {path.parent}.")

    def write(self, frame: Pixels) -> None:
        self._writer.write(cv2.cvtColor(cv2.resize(frame, self._size), cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        self._writer.release()


@contextmanager
def writing_video(path: Path, rate: float, first_frame: Pixels) -> Iterator[VideoWriter]:
    with replacing(path) as scratch:
        writer = VideoWriter(scratch, rate, first_frame)
        try:
            yield writer
        finally:
            writer.close()
