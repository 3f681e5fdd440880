"""COCO's format, for truth and for results."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import CrowdpedError, some_of
from .builder import TruthBuilder
from .records import (
    ImageDetections,
    Truth,
    as_flag,
    as_id,
    as_size,
    detection_objects,
    image_detections,
    reading,
)

_PERSON_NAMES = {"person", "persons", "people", "pedestrian", "pedestrians", "human"}


def person_categories(content: dict[str, Any], path: Path, wanted: Sequence[str | int] = ()) -> list[str]:
    """The IDs of the categories that ``wanted`` names or numbers; by default, of the one that means a person."""
    names = {as_id(each["id"]): str(each["name"]).strip().lower() for each in content.get("categories") or ()}
    names = names or {as_id(each.get("category_id", 1)): "" for each in content["annotations"]} or {"1": ""}
    listing = some_of((f"{name} ({number})" for number, name in names.items()), 20)
    chosen = []
    for choice in map(str, wanted):
        matching = [number for number, name in names.items() if choice.lower() in (name, number)]
        if not matching:
            raise CrowdpedError(f"{path} has no category {choice!r}. It has: {listing}.")
        chosen += matching
    if wanted or len(names) == 1:
        return chosen or list(names)
    used = {as_id(each.get("category_id", 1)) for each in content["annotations"]}
    people = [number for number, name in names.items() if name in _PERSON_NAMES]
    people = [number for number in people if number in used] or people[:1]
    if len(people) != 1:
        raise CrowdpedError(
            f"Which category of {path} means a person? It has: {listing}. "
            "Name one or more with DATASETS.PERSON_CATEGORIES or --category."
        )
    return people


def _images_by_id(content: dict[str, Any], path: Path) -> dict[str, dict[str, Any]]:
    images: dict[str, dict[str, Any]] = {}
    for position, image in enumerate(content["images"]):
        with reading(f"{path}, images[{position}]"):
            if images.setdefault(as_id(image["id"]), image) is not image:
                raise ValueError(f"the image ID {image['id']!r} is repeated")
    return images


def _group_by_image(entries: Sequence[Any], path: Path, categories: Sequence[str]) -> dict[str, list[dict[str, Any]]]:
    groups = defaultdict(list)
    for position, entry in enumerate(entries):
        with reading(f"{path}, annotation {position + 1}"):
            if "category_id" not in entry or as_id(entry["category_id"]) in categories:
                groups[as_id(entry["image_id"])].append(entry)
    return groups


def annotated_images(
    content: Any, path: Path, wanted: Sequence[str | int] = ()
) -> tuple[list[tuple[dict[str, Any], list[dict[str, Any]]]], list[str]]:
    """Each image with its person annotations, and the person category IDs."""
    if not isinstance(content, dict):
        raise CrowdpedError(f"{path} is a list, as results are. COCO truth is an object with images and annotations.")
    with reading(str(path)):
        categories = person_categories(content, path, wanted)
        images, groups = _images_by_id(content, path), _group_by_image(content["annotations"], path, categories)
    if unknown := groups.keys() - images.keys():
        raise CrowdpedError(f"{path} has annotations for images that it does not list: {some_of(sorted(unknown))}.")
    return [(image, groups[image_id]) for image_id, image in images.items()], categories


def is_region(annotation: dict[str, Any]) -> bool:
    return as_flag(annotation.get("iscrowd")) or as_flag(annotation.get("ignore"))


def parse_truth(content: Any, path: Path, wanted: Sequence[str | int] = (), with_fields: bool = False) -> Truth:
    annotated, categories = annotated_images(content, path, wanted)
    builder = TruthBuilder()
    for image, entries in annotated:
        with reading(where := f"{path}, image {image['id']!r}"):
            name = image.get("file_name") or image.get("im_name") or as_id(image["id"])
            full, ignore = [entry["bbox"] for entry in entries], [is_region(entry) for entry in entries]
            visible = [entry.get("vis_bbox") or entry.get("vbox") or entry.get("bbox_vis") or None for entry in entries]
            fields = entries if with_fields else None
            builder.add(
                where, as_id(image["id"]), str(name), as_size(image), full, ignore, visible=visible, fields=fields
            )
    citypersons = bool(annotated) and "leftImg8bit" in str(annotated[0][0].get("im_name"))
    return builder.finish("citypersons" if citypersons else "coco", person_categories=categories)


def parse_detections(content: Any, path: Path, categories: Sequence[str]) -> list[ImageDetections]:
    """A list of results, of which the truth's person ``categories`` count; or a data set with scores."""
    if isinstance(content, dict):
        groups = annotated_images(content, path)[0]
    else:
        with reading(str(path)):
            present = {as_id(entry["category_id"]) for entry in content if "category_id" in entry}
        categories = categories or (list(present) if len(present) == 1 else ["1"])
        if present and present.isdisjoint(categories):
            raise CrowdpedError(
                f"No result in {path} has the person category_id ({some_of(categories)}). "
                f"They have: {some_of(sorted(present))}."
            )
        groups = [({"id": key}, entries) for key, entries in _group_by_image(content, path, categories).items()]
    detections = []
    for image, entries in groups:
        with reading(f"{path}, image {image['id']!r}"):
            found = image_detections(as_id(image["id"]), entries, "bbox", "vis_bbox")
            found.size, found.file_name = as_size(image), image.get("file_name")
            detections.append(found)
    return detections


def result_objects(found: ImageDetections, image_id: int | str, category_id: int | str = 1) -> list[dict[str, Any]]:
    keys = {"image_id": image_id, "category_id": category_id}
    return [keys | entry for entry in detection_objects(found, "bbox", "vis_bbox")]
