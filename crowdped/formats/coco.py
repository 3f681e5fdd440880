"""COCO's format, for truth and for results."""

import math
import re
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import CrowdpedError, some_of
from ..files import read_json
from .builder import TruthBuilder
from .categories import Categories, is_everyone, sort_categories
from .json_lists import is_json_list, json_values
from .records import ImageDetections, Results, Truth, as_flag, as_id, as_size, detections_json, reading

_CITYSCAPES_NAME = re.compile(r"([a-z-]+)_\d{6}_\d{6}_leftImg8bit\.\w+")
_WHOLE_NUMBER = re.compile(r"0|[1-9][0-9]{0,17}")  # as JSON spells one, within 64 bits
_XYXY_ABS = 0  # Detectron2's BoxMode
_cached_id = lru_cache(1024)(as_id)

Entry = dict[str, Any]


@dataclass
class _Columns:
    """One image's results, without an object for each."""

    boxes: "array[float]" = field(default_factory=lambda: array("d"))
    visible: "array[float]" = field(default_factory=lambda: array("d"))
    scores: "array[float]" = field(default_factory=lambda: array("d"))
    categories: list[str] = field(default_factory=list)


def _four(box: Any) -> Iterable[float]:
    if not isinstance(box, list) or len(box) != 4 or None in box:
        raise ValueError(f"the box {box} is not four numbers x, y, w, h")
    return map(float, box)


def _visible_box(entry: Entry) -> Any:
    return entry.get("vis_bbox") or entry.get("vbox") or entry.get("bbox_vis") or entry.get("visible_bbox")


def _upright_box(box: Any, entry: Entry) -> tuple[float, ...]:
    """CVAT gives a rotated box as it was before the turn about its centre. This is the box that encloses it."""
    x, y, width, height = _four(box)
    if entry.get("bbox_mode") == _XYXY_ABS:
        width, height = width - x, height - y
    if degrees := _attributes(entry).get("rotation"):
        cos, sin = (abs(round(turn(math.radians(float(degrees))), 12)) for turn in (math.cos, math.sin))
        wide, high = width * cos + height * sin, width * sin + height * cos
        return x + (width - wide) / 2, y + (height - high) / 2, wide, high
    return x, y, width, height


def _attributes(annotation: Entry) -> Entry:
    return attributes if isinstance(attributes := annotation.get("attributes"), dict) else {}


def is_region(annotation: Entry) -> bool:
    attributes = _attributes(annotation)
    # CVAT, which adds attributes, sets iscrowd on every mask, since COCO keeps run-length masks for crowds.
    is_cvat_mask = bool(attributes) and isinstance(annotation.get("segmentation"), dict)
    flags = [annotation.get("ignore"), not is_cvat_mask and annotation.get("iscrowd")]
    return any(map(as_flag, flags + [attributes.get(key) for key in ("ignore", "iscrowd", "is_crowd")]))


def _by_id(entries: Iterable[Any], path: Path, kind: str) -> dict[str, Entry]:
    found: dict[str, Entry] = {}
    for position, entry in enumerate(entries):
        with reading(f"{path}, {kind}[{position}]"):
            if found.setdefault(as_id(entry["id"]), entry) is not entry and kind == "images":
                raise ValueError(f"the image ID {entry['id']!r} is repeated")
    return found


def _category_names(listed: dict[str, Entry], used: Collection[str]) -> dict[str, str]:
    names = {number: str(each.get("name", "")) for number, each in listed.items()}
    return names or dict.fromkeys(sorted(filter(None, used)) or ["1"], "")


def _categories(listed: dict[str, Entry], used: Collection[str], path: Path, wanted: Sequence[str | int]) -> Categories:
    if listed and used and all(used) and listed.keys().isdisjoint(used):
        raise CrowdpedError(
            f"The annotations of {path} have the category_id {some_of(sorted(used))}, "
            f"but its categories are numbered {some_of(listed)}."
        )
    names = _category_names(listed, used)
    held_by = {number: str(each.get("supercategory")) for number, each in listed.items()}
    parents = [number for number in listed if names[number] in held_by.values() and names[number] != held_by[number]]
    return sort_categories(names, used, path, wanted, parents)


def _refuse_unlisted(annotated: Collection[str], images: Collection[str], path: Path) -> None:
    if unknown := set(annotated) - set(images):
        raise CrowdpedError(f"{path} has annotations for images that it does not list: {some_of(sorted(unknown))}.")


def _lists(
    content: Any, path: Path, labels: bool = True
) -> tuple[dict[str, Entry], dict[str, Entry], dict[str, list[Entry]]]:
    """A parsed file's images and categories by their IDs, and its annotations by their images'."""
    if not isinstance(content, dict):
        raise CrowdpedError(f"{path} is a list, as results are. COCO truth is an object with images and annotations.")
    with reading(str(path)):
        images = _by_id(content["images"], path, "images")
        listed = _by_id(content.get("categories") or (), path, "categories")
    groups, position, annotations = defaultdict(list), 0, content.get("annotations") if labels else ()
    with reading(lambda: f"{path}, annotation {position + 1}"):
        for position, entry in enumerate(annotations or ()):  # noqa: B007
            entry["category_id"] = _cached_id(entry.get("category_id", ""))
            groups[as_id(entry["image_id"])].append(entry)
    _refuse_unlisted(groups, images, path)
    return images, listed, groups


def annotated_images(path: Path, wanted: Sequence[str | int] = ()) -> list[tuple[Entry, list[Entry]]]:
    """Each image of a file with its person annotations as they stand."""
    images, listed, groups = _lists(read_json(path), path)
    used = {entry["category_id"] for entries in groups.values() for entry in entries}
    people = {"", *_categories(listed, used, path, wanted).people}
    return [(image, [each for each in groups[key] if each["category_id"] in people]) for key, image in images.items()]


def _visibility(entry: Entry) -> float | None:
    share = entry.get("vis_ratio", entry.get("visibility"))
    return share if isinstance(share, int | float) else None


def _image_name(image: Entry) -> str:
    keys = ("file_name", "im_name", "filename", "coco_url")
    name = str(next((image[key] for key in keys if image.get(key)), as_id(image["id"])))
    city = "im_name" in image and _CITYSCAPES_NAME.fullmatch(name)
    return f"{city[1]}/{name}" if city else name


def _is_citypersons(images: dict[str, Entry], annotations: Sequence[Entry]) -> bool:
    """The official file names its images by im_name. Pedestron's has visibilities, which Cityscapes' labels lack."""
    first = next(iter(images.values()), {"id": 0})
    return "leftImg8bit" in str(first.get("im_name")) or (
        _CITYSCAPES_NAME.search(_image_name(first)) is not None
        and any(_visible_box(each) or _visibility(each) is not None for each in annotations)
    )


def read_truth(path: Path, wanted: Sequence[str | int] = (), with_fields: bool = False, labels: bool = True) -> Truth:
    content = read_json(path)
    images, listed, groups = _lists(content, path, labels)
    annotations = [entry for entries in groups.values() for entry in entries]
    used = {entry["category_id"] for entry in annotations}
    if is_citypersons := _is_citypersons(images, annotations):  # all but its pedestrians are regions
        pedestrians = [name for name in _category_names(listed, used).values() if is_everyone(name)]
        categories = _categories(listed, used, path, wanted or pedestrians[:1])
        categories = categories._replace(regions=categories.regions + categories.background, background=[])
    else:
        categories = _categories(listed, used, path, wanted)

    builder, counted = TruthBuilder(with_fields), {"", *categories.people, *categories.regions}
    for image_id, image in images.items():
        entries = [each for each in groups[image_id] if each["category_id"] in counted]
        with reading(where := f"{path}, image {image['id']!r}"):
            builder.add(
                where,
                image_id,
                _image_name(image),
                as_size(image),
                [_upright_box(each["bbox"], each) for each in entries],
                [is_region(each) or each["category_id"] in categories.regions for each in entries],
                visible=[_upright_box(seen, each) if (seen := _visible_box(each)) else None for each in entries],
                visibility=[_visibility(each) for each in entries],
                fields=entries,
            )
    labelled = labels and "annotations" in content
    return builder.finish("citypersons" if is_citypersons else "coco", categories, labelled=labelled)


def _result_columns(entries: Iterable[Any], path: Path) -> dict[tuple[Any, Any], _Columns]:
    groups: dict[tuple[Any, Any], _Columns] = defaultdict(_Columns)
    position = 0
    with reading(lambda: f"{path}, result {position + 1}"):
        for position, entry in enumerate(entries):  # noqa: B007
            name = entry.get("file_name")
            columns = groups[_cached_id(entry.get("image_id", name) if name else entry["image_id"]), name]
            columns.boxes.extend(_four(entry["bbox"]))
            if seen := _visible_box(entry):
                columns.visible.extend(_four(seen))
            columns.scores.append(float(entry["score"]))
            columns.categories.append(_cached_id(entry.get("category_id", "")))
    return groups


def read_results(path: Path) -> Results:
    """A list of results, or a data set whose annotations have scores."""
    images, listed = {}, {}
    if is_json_list(path):
        groups = _result_columns(json_values(path, "item"), path)
    else:
        groups = _result_columns(json_values(path, "annotations.item"), path)
        with reading(str(path)):
            images = _by_id(next(json_values(path, "images"), ()), path, "images")
            listed = _by_id(next(json_values(path, "categories"), ()), path, "categories")
        if not (groups or images):
            raise CrowdpedError(f"{path} is neither a list of results nor an object with images and annotations.")
    annotated = {image_id for image_id, _ in groups}
    if images:
        _refuse_unlisted(annotated, images, path)
    results = Results([])
    for image_id, name in [*groups, *((key, None) for key in images if key not in annotated)]:
        columns, image = groups.pop((image_id, name), None) or _Columns(), images.get(image_id, {})
        boxes, visible = (np.frombuffer(each).reshape(-1, 4) for each in (columns.boxes, columns.visible))
        with reading(f"{path}, image {image_id!r}"):
            found = ImageDetections.checked(image_id, boxes, columns.scores, visible, columns.categories)
            found.size, found.file_name = as_size(image), name or image.get("file_name")
        results.images.append(found)
    results.names = _category_names(listed, ()) if listed else {}
    return results


def results_text(found: ImageDetections, category_id: str) -> str:
    """One image's entries of a result list, with commas between."""
    image, category = (int(each) if _WHOLE_NUMBER.fullmatch(each) else each for each in (found.id, category_id))
    return detections_json(found, "bbox", "vis_bbox", image_id=image, category_id=category)[1:-1]
