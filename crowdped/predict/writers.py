"""Result files, written as the frames go by so that memory stays flat."""

import csv
import json
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import count
from pathlib import Path, PurePosixPath
from typing import IO

from ..data import coco, odgt
from ..data.records import ImageDetections, as_xywh
from ..data.sources import Source
from ..files import replacing

Write = Callable[[Source, int, ImageDetections], object]  # the source, the frame from 1, and what was found


@contextmanager
def _text_file(path: Path, encoding: str = "utf-8") -> Iterator[IO[str]]:
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding=encoding, errors="backslashreplace", newline="") as file,
    ):
        yield file


def spreadsheet_text(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


@contextmanager
def counts_writer(folder: Path) -> Iterator[Write]:
    with _text_file(folder / "counts.csv", "utf-8-sig") as file:  # Excel needs the mark to read accents
        table = csv.writer(file)
        table.writerow(["file", "frame", "people"])
        yield lambda source, frame, found: table.writerow(
            [spreadsheet_text(source.file_name), frame, len(found.scores)]
        )


@contextmanager
def odgt_writer(folder: Path) -> Iterator[Write]:
    with _text_file(folder / "detections.odgt") as file:
        yield lambda source, frame, found: file.write(odgt.detection_line(found))


@contextmanager
def coco_writer(folder: Path) -> Iterator[Write]:
    """A COCO data set whose annotations have scores: a bare result list could not name its images."""
    image_ids, annotation_ids = count(1), count(1)
    with _text_file(folder / "detections.json") as file, tempfile.TemporaryFile("w+", dir=folder) as annotations:

        def write(source: Source, frame: int, found: ImageDetections) -> None:
            image_id, size = next(image_ids), dict(zip(("width", "height"), found.size or (), strict=False))
            file.write("," * (image_id > 1) + json.dumps({"id": image_id, "file_name": found.file_name, **size}) + "\n")
            for entry in coco.result_objects(found, image_id):
                entry |= {
                    "id": next(annotation_ids),
                    "area": round(entry["bbox"][2] * entry["bbox"][3], 2),
                    "iscrowd": 0,
                }
                annotations.write("," * (entry["id"] > 1) + json.dumps(entry) + "\n")

        file.write('{"categories": [{"id": 1, "name": "person"}],\n"images": [\n')
        yield write
        file.write('],\n"annotations": [\n')
        annotations.seek(0)
        shutil.copyfileobj(annotations, file)
        file.write("]}\n")


@contextmanager
def mot_writer(folder: Path) -> Iterator[Write]:
    """MOTChallenge's detection files: one for each video, and one for each folder of images."""
    frames: Counter[str] = Counter()
    with ExitStack() as stack:
        scratch: dict[str, Path] = {}

        def write(source: Source, frame: int, found: ImageDetections) -> None:
            name = f"{source.file_name}.txt" if source.is_video else str(PurePosixPath(source.id).parent / "images.txt")
            if name not in scratch:
                scratch[name] = stack.enter_context(replacing(folder / "mot" / name))
            frames[name] += 1
            with scratch[name].open("a" if frames[name] > 1 else "w") as file:
                for (x, y, w, h), score in zip(as_xywh(found.boxes), found.scores, strict=True):
                    # Its frames and its pixels count from 1.
                    file.write(f"{frames[name]},-1,{x + 1:.2f},{y + 1:.2f},{w:.2f},{h:.2f},{score:.4f},-1,-1,-1\n")

        yield write


WRITERS: dict[str, Callable[[Path], AbstractContextManager[Write]]] = {
    "odgt": odgt_writer,
    "coco": coco_writer,
    "mot": mot_writer,
}
