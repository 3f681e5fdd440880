"""Run a detector over many sources."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..data.images import read_image, write_image
from ..data.records import ImageDetections
from ..data.sources import Source
from ..data.video import VideoReader, writing_video
from ..errors import CrowdpedError
from ..inference.detector import Detector
from ..inference.people import People
from .writers import WRITERS, Write, counts_writer

DRAWN = "drawn"


@dataclass
class Prediction:
    detector: Detector
    output: Path
    formats: Sequence[str] = ("odgt",)
    draw: bool = True
    fast_pictures: bool = False
    max_frames: int | None = None

    def run(self, sources: Sequence[Source]) -> int:
        """Gives the number of sources that failed. Ctrl-C ends the work, and keeps what is done."""
        for source in sources:
            if isinstance(source.origin, Path) and (self.output / DRAWN).resolve() in source.origin.resolve().parents:
                raise CrowdpedError(
                    f"{source.origin} is an input, but lies where the output goes. Choose another --output."
                )
        failures = 0
        self._interrupted = False
        with ExitStack() as stack:
            self._progress = stack.enter_context(tqdm(total=len(sources), unit="frame"))
            makers = [counts_writer, *(WRITERS[name] for name in dict.fromkeys(self.formats))]
            self._writers: list[Write] = [stack.enter_context(make(self.output)) for make in makers]
            for source in sources:
                try:
                    (self._video if source.is_video else self._image)(source)
                except CrowdpedError as error:
                    failures += 1
                    tqdm.write(f"Error: {error}", sys.stderr)
                except KeyboardInterrupt:
                    self._interrupted = True
                if self._interrupted:
                    break
        if self._interrupted and not isinstance(source.origin, int):  # which is how a camera is meant to end
            raise KeyboardInterrupt
        return failures

    def _record(self, source: Source, frame: int, people: People) -> None:
        image_id = f"{source.id}/{frame:06d}" if source.is_video else source.id
        name = image_id if source.is_video else source.file_name
        found = ImageDetections(image_id, people.boxes, people.scores, people.visible_boxes, people.size, name)
        for write in self._writers:
            write(source, frame, found)
        self._progress.update()

    def _image(self, source: Source) -> None:
        people = self.detector(read_image(str(source.origin)))
        self._record(source, 1, people)
        if self.draw:
            name = source.id + (".png" if source.file_name.lower().endswith(".png") else ".jpg")
            write_image(self.output / DRAWN / name, np.asarray(people.draw(fast=self.fast_pictures)))
            if people.part_scores is not None:
                write_image(self.output / DRAWN / "parts" / name, np.asarray(people.draw_parts()))

    def _video(self, source: Source) -> None:
        with closing(VideoReader(source.origin)) as reader, ExitStack() as stack:
            expected = min(reader.length or sys.maxsize, self.max_frames or sys.maxsize)
            known = expected < sys.maxsize and self._progress.total is not None
            self._progress.total = self._progress.total + expected - 1 if known else None
            writer, frame = None, 0
            try:
                for frame, pixels in enumerate(islice(reader, self.max_frames), start=1):
                    people = self.detector(pixels)
                    self._record(source, frame, people)
                    if self.draw:
                        path = self.output / DRAWN / f"{source.id}.mp4"
                        writer = writer or stack.enter_context(writing_video(path, reader.rate, pixels))
                        writer.write(np.asarray(people.draw(fast=True)))
            except KeyboardInterrupt:
                self._interrupted = True
        if frame != self.max_frames and not self._interrupted:
            reader.check_complete()
