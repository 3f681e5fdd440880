"""Data sets in Detectron2's catalog and its standard dicts. Importing this registers the built-in ones."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode

from ..errors import CrowdpedError
from ..formats.builtin import BUILTIN
from ..formats.datasets import find_images, log_dataset, measure_images, name_boxes, read_dataset
from ..formats.plausibility import check_truth
from ..formats.records import ImageTruth, Truth, as_size

Record = dict[str, Any]


@dataclass
class Dataset:
    records: list[Record]
    truth: Truth
    arguments: dict[str, Any]  # those that load it again


def to_record(image: ImageTruth, labelled: bool = True) -> Record:
    """Detectron2's dict. ``bbox`` is the full or only box, ``vis_bbox`` the visible one, ``iscrowd`` a region."""
    record: Record = {"file_name": image.path or image.file_name, "image_id": image.id}
    record |= zip(("width", "height"), image.size or (), strict=False)
    if not labelled:
        return record
    columns = {"bbox": image.boxes, "iscrowd": image.ignore.astype(int)}
    columns |= {} if image.visible_boxes is None else {"vis_bbox": image.visible_boxes}
    columns |= {} if image.visibility is None else {"visibility": image.visibility}
    objects = image.fields or [{} for _ in image.ignore]
    for each, *values in zip(objects, *(column.tolist() for column in columns.values()), strict=True):
        for key in ("vis_bbox", "ignore"):  # as the file had them, they would contradict the columns
            each.pop(key, None)
        each.update(zip(columns, values, strict=True), bbox_mode=BoxMode.XYXY_ABS, category_id=0)
    return record | {"known_boxes": image.known_boxes, "annotations": objects}


def record_truth(record: Record) -> ImageTruth:
    objects = record.get("annotations", [])
    ignore = np.array([bool(each.get("iscrowd") or each.get("ignore")) for each in objects], dtype=bool)
    as_sizes = np.array([each["bbox_mode"] == BoxMode.XYWH_ABS for each in objects], dtype=bool)

    def corners(key: str) -> Any:
        boxes = np.array([each.get(key, each["bbox"]) for each in objects], dtype=float).reshape(-1, 4)
        boxes[as_sizes, 2:] += boxes[as_sizes, :2]
        return boxes

    has_both = all(region or "vis_bbox" in each for each, region in zip(objects, ignore, strict=True))
    known = record.get("known_boxes", "both")
    visible = corners("vis_bbox") if has_both and known == "both" else None
    image_id = str(record.get("image_id", record["file_name"]))
    return ImageTruth(
        image_id, record["file_name"], as_size(record), corners("bbox"), visible, ignore, known == "visible"
    )


def _registered(name: str, boxes: str, default_boxes: str) -> tuple[Truth, list[Record]]:
    metadata = MetadataCatalog.get(name)
    if len(metadata.get("thing_classes", [])) > 1:
        raise CrowdpedError(
            f"{name} has several classes. Give the path of its annotation file, to pick out the people."
        )
    records = DatasetCatalog.get(name)
    if not records:
        raise CrowdpedError(f"{name} has no images.")
    truth = Truth([record_truth(record) for record in records], metadata.get("annotation_format", "odgt"), name=name)
    truth.labelled = any("annotations" in record for record in records)
    if not any("known_boxes" in record for record in records):
        name_boxes(truth, boxes or default_boxes)
        truth.boxes_assumed |= not (boxes or default_boxes or truth.knows("visible"))
    elif boxes:
        name_boxes(truth, boxes)
    measure_images(truth.images)
    stated = [
        {"known_boxes": each.known_boxes, **dict(zip(("width", "height"), each.size or (), strict=True))}
        for each in truth.images
    ]
    return truth, [record | more for record, more in zip(records, stated, strict=True)]


def load_dataset(
    source: str,
    image_folder: str = "",
    person_categories: Sequence[str | int] = (),
    boxes: str = "",
    *,
    default_boxes: str = "",
    split: str = "val",
) -> Dataset:
    """A registered data set or an annotation file, with every image found and its size checked.

    Args:
        boxes: whether a person's only box is ``"visible"`` or ``"full"``. Labels that give both are not affected.
        default_boxes: the same, but only for formats that leave it open.
        split: the part of a YOLO data set to take, if ``source`` names none.
    """
    if source in _REGISTERED and source not in BUILTIN:
        given = {"image_folder": image_folder, "person_categories": person_categories, "boxes": boxes}
        options: dict[str, Any] = {"default_boxes": default_boxes, "split": split, **given} | _REGISTERED[source]
        dataset = load_dataset(**options)
        return replace(dataset, truth=replace(dataset.truth, name=source))
    if source in DatasetCatalog and source not in _REGISTERED:
        truth, records = _registered(source, boxes, default_boxes)
    else:
        truth = read_dataset(
            source, person_categories, boxes, default_boxes=default_boxes, split=split, with_fields=True
        )
        find_images(truth.images, source, image_folder)
        measure_images(truth.images)
        check_truth(truth, source)
        records = [to_record(image, truth.labelled) for image in truth.images]
    if split == "train" and not truth.labelled:
        raise CrowdpedError(f"{source} has no labels, so it cannot be trained on.")
    log_dataset(truth)
    arguments = {
        "source": source if source in DatasetCatalog else os.path.abspath(os.path.expanduser(source)),
        "image_folder": image_folder and str(Path(image_folder).expanduser().absolute()),
        "person_categories": list(person_categories),
        "boxes": "" if truth.knows("full") else "visible",
    }
    return Dataset(records, truth, arguments)


_REGISTERED: dict[str, dict[str, Any]] = {}


def register_dataset(name: str, source: str, **options: Any) -> None:
    """Put a data set in Detectron2's catalog, for a trainer that takes only names. See :func:`load_dataset`."""
    if name == source and name not in BUILTIN:
        source = f"{os.path.abspath(source)}{os.sep}"  # the path, and not this name again
    DatasetCatalog.register(name, lambda: load_dataset(name).records)
    MetadataCatalog.get(name).set(thing_classes=["person"])
    _REGISTERED[name] = {"source": source, **options}


for _name in BUILTIN:
    if _name not in DatasetCatalog:
        register_dataset(_name, _name)
