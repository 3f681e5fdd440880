"""The truth and the detections of one image, whatever file they came from. Boxes are x1, y1, x2, y2."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import limits
from ..errors import CrowdpedError

Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]
Pixels = NDArray[np.uint8]
Size = tuple[int, int]  # width, height


@dataclass
class ImageTruth:
    id: str
    file_name: str
    size: Size | None
    boxes: Floats  # (N, 4), full
    visible_boxes: Floats  # (N, 4); the full box where the file gives no other
    ignore: Flags  # (N,); these rows are regions, not people


@dataclass
class Truth:
    images: list[ImageTruth]
    format: str  # "odgt", "coco" or "citypersons"
    person_categories: list[str] = field(default_factory=list)  # COCO category IDs

    @property
    def protocol(self) -> str:
        return "citypersons" if self.format == "citypersons" else "crowdhuman"


@dataclass
class ImageDetections:
    id: str
    boxes: Floats  # (N, 4), full
    scores: Floats  # (N,)
    visible_boxes: Floats | None = None
    size: Size | None = None
    file_name: str | None = None


@contextmanager
def reading(where: str) -> Iterator[None]:
    """Turn a record of the wrong shape into an error that says ``where`` it is."""
    try:
        yield
    except KeyError as error:
        raise CrowdpedError(f"{where}: {error} is missing.") from None
    except (ValueError, OverflowError) as error:
        raise CrowdpedError(f"{where}: {error}.") from None
    except (TypeError, AttributeError, IndexError) as error:
        raise CrowdpedError(f"{where}: a value has the wrong type ({error}).") from None


def as_id(value: Any) -> str:
    """IDs are text, and 7, 7.0 and "7" are the same."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int):
        raise ValueError(f"{value!r} is not an ID")
    return str(value)


def as_flag(value: Any) -> bool:
    return bool(value) and str(value).lower() not in ("0", "0.0", "false")


def as_size(record: dict[str, Any]) -> Size | None:
    if record.get("width") is None or record.get("height") is None:
        return None
    width, height = round(float(record["width"])), round(float(record["height"]))
    if min(width, height) < 1:
        raise ValueError(f"the image size {width}×{height} is not positive")
    return width, height


def as_corners(boxes: Sequence[Any], limit: int) -> Floats:
    """Check one image's x, y, w, h boxes and convert them."""
    if len(boxes) > limit:
        raise ValueError(f"{len(boxes):,} boxes in one image are over the limit of {limit:,}")
    if not set(map(len, boxes)) <= {4}:
        raise ValueError(f"the box {next(box for box in boxes if len(box) != 4)} is not four numbers x, y, w, h")
    array = np.array(boxes, dtype=np.float64).reshape(len(boxes), 4)
    for problem, wrong in (
        (f"is not four finite numbers within ±{limits.MAX_COORDINATE:,}", ~(np.abs(array) <= limits.MAX_COORDINATE)),
        ("has a negative size", array[:, 2:] < 0),
    ):
        if wrong.any():
            raise ValueError(f"the box {boxes[int(wrong.any(axis=1).argmax())]} {problem}")
    array[:, 2:] += array[:, :2]
    return array


def as_xywh(boxes: Floats) -> Floats:
    return np.concatenate([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], axis=1)


def image_truth(
    image_id: str,
    file_name: str,
    size: Size | None,
    full: Sequence[Any],
    visible: Sequence[Any],
    ignore: Sequence[bool],
) -> ImageTruth:
    """From x, y, w, h boxes. A visible box may be None."""
    visible = [whole if seen is None else seen for whole, seen in zip(full, visible, strict=True)]
    boxes = (as_corners(each, limits.MAX_ANNOTATIONS_PER_IMAGE) for each in (full, visible))
    return ImageTruth(image_id, file_name, size, next(boxes), next(boxes), np.array(ignore, dtype=bool))


def image_detections(image_id: str, found: Sequence[dict[str, Any]], box_key: str, visible_key: str) -> ImageDetections:
    """From a list of JSON objects with x, y, w, h boxes and a ``score``."""
    boxes = as_corners([each[box_key] for each in found], limits.MAX_DETECTIONS_PER_IMAGE)
    scores = np.array([each["score"] for each in found], dtype=np.float64).reshape(len(found))
    if not np.isfinite(scores).all():
        raise ValueError(f"the score {found[int(np.isfinite(scores).argmin())]['score']} is not a finite number")
    visible = [each.get(visible_key) for each in found]
    return ImageDetections(image_id, boxes, scores, None if None in visible else as_corners(visible, len(visible)))


def detection_objects(found: ImageDetections, box_key: str, visible_key: str) -> list[dict[str, Any]]:
    """The inverse of :func:`image_detections`, to a hundredth of a pixel."""
    columns = {box_key: as_xywh(found.boxes.astype(float)).round(2), "score": found.scores.astype(float).round(8)}
    if found.visible_boxes is not None:
        columns[visible_key] = as_xywh(found.visible_boxes.astype(float)).round(2)
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
