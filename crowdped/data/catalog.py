"""Data sets in Detectron2's catalog and its standard dicts. Importing this registers the built-in ones."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode

from ..errors import CrowdpedError
from .formats import read_truth
from .images import read_size
from .locate import locate_images
from .records import ImageTruth, Truth, as_size

Record = dict[str, Any]

_LAYOUTS = {
    "crowdhuman": """\
        annotation_train.odgt
        annotation_val.odgt
        Images/                   the .jpg files of both splits, from https://www.crowdhuman.org""",
    "citypersons": """\
        annotations/anno_train.mat
        annotations/anno_val.mat
        leftImg8bit/train/<city>/  from https://www.cityscapes-dataset.com
        leftImg8bit/val/<city>/""",
}
_ANNOTATIONS = {"crowdhuman": "annotation_{}.odgt", "citypersons": "annotations/anno_{}.mat"}


@dataclass
class Dataset:
    name: str
    records: list[Record]
    format: str
    person_categories: Sequence[str] = ()

    def truth(self) -> Truth:
        return Truth([record_truth(record) for record in self.records], self.format, list(self.person_categories))


def to_records(truth: Truth, annotations: Path, image_folder: Path | None = None) -> list[Record]:
    """Detectron2's dicts. ``bbox`` is the full box, ``vis_bbox`` the visible one, ``iscrowd`` an ignore region."""
    paths = locate_images([image.file_name for image in truth.images], annotations, image_folder)
    records = []
    for image, path in zip(truth.images, paths, strict=True):
        rows = zip(image.boxes.tolist(), image.visible_boxes.tolist(), image.ignore.tolist(), strict=True)
        objects = [
            {"bbox": full, "vis_bbox": seen, "bbox_mode": BoxMode.XYXY_ABS, "category_id": 0, "iscrowd": int(ignore)}
            for full, seen, ignore in rows
        ]
        size = dict(zip(("width", "height"), image.size or (), strict=False))
        records.append({"file_name": path, "image_id": image.id, **size, "annotations": objects})
    return records


def record_truth(record: Record) -> ImageTruth:
    objects = record.get("annotations", [])
    full = np.array([each["bbox"] for each in objects], dtype=float).reshape(-1, 4)
    visible = np.array([each.get("vis_bbox", each["bbox"]) for each in objects], dtype=float).reshape(-1, 4)
    as_sizes = np.array([each["bbox_mode"] == BoxMode.XYWH_ABS for each in objects], dtype=bool)
    for boxes in (full, visible):
        boxes[as_sizes, 2:] += boxes[as_sizes, :2]
    ignore = np.array([bool(each.get("iscrowd") or each.get("ignore")) for each in objects], dtype=bool)
    image_id = str(record.get("image_id", record["file_name"]))
    return ImageTruth(image_id, record["file_name"], as_size(record), full, visible, ignore)


def _builtin_annotations(family: str, split: str) -> Path:
    root = Path(os.environ.get("DETECTRON2_DATASETS", "datasets")).expanduser() / family
    path = root / _ANNOTATIONS[family].format(split)
    for candidate in (path, path.with_name(path.name + ".gz")):
        if candidate.is_file():
            return candidate
    raise CrowdpedError(
        f"The data set {family}_{split} needs {path}, which does not exist. The expected layout is:\n\n"
        f"    $DETECTRON2_DATASETS/{family}/    ($DETECTRON2_DATASETS defaults to ./datasets)\n{_LAYOUTS[family]}\n"
    )


def _load_builtin(family: str, split: str) -> list[Record]:
    annotations = _builtin_annotations(family, split)
    return to_records(read_truth(annotations), annotations)


def load_dataset(source: str, image_folder: str = "", person_categories: Sequence[str | int] = ()) -> Dataset:
    """A registered data set or an annotation file, with every image found and its size checked."""
    if source in DatasetCatalog and not (image_folder and source in _BUILTIN):
        metadata = MetadataCatalog.get(source)
        if len(metadata.get("thing_classes", [])) > 1:
            raise CrowdpedError(
                f"{source} has several classes. Give the path of its annotation file, to pick out the people."
            )
        dataset = Dataset(source, DatasetCatalog.get(source), metadata.get("annotation_format", "odgt"))
    else:
        path = _builtin_annotations(*_BUILTIN[source]) if source in _BUILTIN else Path(source).expanduser()
        if not path.is_file():
            raise CrowdpedError(
                f"{source!r} is neither an annotation file nor a data set such as {', '.join(_BUILTIN)}."
            )
        truth = read_truth(path, person_categories)
        records = to_records(truth, path, Path(image_folder).expanduser() if image_folder else None)
        name = source if source in _BUILTIN else path.name.removesuffix(".gz").rsplit(".", 1)[0]
        dataset = Dataset(name, records, truth.format, truth.person_categories)
    with ThreadPoolExecutor(8) as pool:  # the headers may be on a network drive
        sizes = pool.map(lambda record: read_size(record["file_name"], as_size(record)), dataset.records)
        for record, size in zip(dataset.records, sizes, strict=True):
            record["width"], record["height"] = size
    return dataset


_BUILTIN = {f"{family}_{split}": (family, split) for family in _LAYOUTS for split in ("train", "val")}
for _name, (_family, _split) in _BUILTIN.items():
    if _name not in DatasetCatalog:
        DatasetCatalog.register(_name, partial(_load_builtin, _family, _split))
        _format = "citypersons" if _family == "citypersons" else "odgt"
        MetadataCatalog.get(_name).set(thing_classes=["person"], annotation_format=_format)
