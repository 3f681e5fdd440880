"""CrowdHuman's format: one JSON object a line, one line an image."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from ..files import read_json_lines
from .records import (
    ImageDetections,
    ImageTruth,
    Truth,
    as_flag,
    as_id,
    as_size,
    detection_objects,
    image_detections,
    image_truth,
    reading,
)

Record = TypeVar("Record")


def _read(path: Path, convert: Callable[[str, dict[str, Any]], Record]) -> list[Record]:
    records, lines = [], dict[str, int]()
    for line, content in read_json_lines(path):
        with reading(f"{path}, line {line}"):
            image_id = as_id(content["ID"])
            if lines.setdefault(image_id, line) != line:
                raise ValueError(f"the ID {image_id!r} is already on line {lines[image_id]}")
            records.append(convert(image_id, content))
    return records


def _is_region(entry: dict[str, Any]) -> bool:
    # head_attr.ignore is about the head alone.
    return entry.get("tag", "person").strip().lower() != "person" or as_flag((entry.get("extra") or {}).get("ignore"))


def _truth(image_id: str, content: dict[str, Any]) -> ImageTruth:
    entries = content["gtboxes"]
    full, visible = [entry["fbox"] for entry in entries], [entry.get("vbox") for entry in entries]
    return image_truth(image_id, image_id, as_size(content), full, visible, [_is_region(entry) for entry in entries])


def _detections(image_id: str, content: dict[str, Any]) -> ImageDetections:
    found = image_detections(image_id, content["dtboxes"], "box", "vbox")
    found.size, found.file_name = as_size(content), content.get("file_name")
    return found


def read_truth(path: Path) -> Truth:
    return Truth(_read(path, _truth), "odgt")


def read_detections(path: Path) -> list[ImageDetections]:
    return _read(path, _detections)


def detection_line(found: ImageDetections) -> str:
    record: dict[str, Any] = {"ID": found.id}
    if found.file_name is not None:
        record["file_name"] = found.file_name
    if found.size is not None:
        record["width"], record["height"] = found.size
    record["dtboxes"] = [entry | {"tag": 1} for entry in detection_objects(found, "box", "vbox")]
    return json.dumps(record) + "\n"
