"""CrowdHuman's format: one JSON object a line, one line an image."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..files import read_json_lines
from .builder import TruthBuilder
from .records import ImageDetections, Truth, as_flag, as_id, as_size, detection_objects, image_detections, reading


def _records(path: Path) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Where each record is, its ID and its content."""
    seen: dict[str, int] = {}
    for line, content in read_json_lines(path):
        with reading(where := f"{path}, line {line}"):
            image_id = as_id(content["ID"])
            if seen.setdefault(image_id, line) != line:
                raise ValueError(f"the ID {image_id!r} is already on line {seen[image_id]}")
        yield where, image_id, content


def _is_region(entry: dict[str, Any]) -> bool:
    # head_attr.ignore is about the head alone.
    return entry.get("tag", "person").strip().lower() != "person" or as_flag((entry.get("extra") or {}).get("ignore"))


def read_truth(path: Path, with_fields: bool = False) -> Truth:
    builder = TruthBuilder()
    for where, image_id, content in _records(path):
        with reading(where):
            entries = content["gtboxes"]
            builder.add(
                where,
                image_id,
                image_id,
                as_size(content),
                [entry.pop("fbox") for entry in entries],
                [_is_region(entry) for entry in entries],
                visible=[entry.pop("vbox", None) or None for entry in entries],
                visibility=[(entry.get("extra") or {}).get("visibility") for entry in entries],
                fields=entries if with_fields else None,
            )
    return builder.finish("odgt")


def read_detections(path: Path) -> list[ImageDetections]:
    images = []
    for where, image_id, content in _records(path):
        with reading(where):
            images.append(found := image_detections(image_id, content["dtboxes"], "box", "vbox"))
            found.size, found.file_name = as_size(content), content.get("file_name")
    return images


def detection_line(found: ImageDetections) -> str:
    record: dict[str, Any] = {"ID": found.id}
    if found.file_name is not None:
        record["file_name"] = found.file_name
    if found.size is not None:
        record["width"], record["height"] = found.size
    record["dtboxes"] = [entry | {"tag": 1} for entry in detection_objects(found, "box", "vbox")]
    return json.dumps(record) + "\n"
