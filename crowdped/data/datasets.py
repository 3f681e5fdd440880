"""From what a user calls a data set to its truth and its image files. None of this needs torch."""

import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from ..errors import CrowdpedError
from .builtin import BUILTIN, builtin_annotations
from .formats import read_truth
from .images import read_size
from .locate import locate_images
from .records import ImageTruth, Truth

logger = logging.getLogger(__name__)

_ANNOTATION_SUFFIXES = (".odgt", ".json", ".mat", ".yaml", ".yml")


def is_dataset(source: str | Path) -> bool:
    """Whether ``source`` names a data set, and not pictures or a video."""
    path = Path(source).expanduser()
    if str(source) in BUILTIN and not path.exists():
        return True
    return path.is_file() and path.name.lower().removesuffix(".gz").endswith(_ANNOTATION_SUFFIXES)


def source_path(source: str | Path) -> Path:
    path = builtin_annotations(str(source)) if str(source) in BUILTIN else Path(source).expanduser()
    if not path.exists():
        raise CrowdpedError(
            f"{str(source)!r} is neither an annotation file nor a data set such as {', '.join(BUILTIN)}."
        )
    return path


def name_boxes(truth: Truth, boxes: str = "", default_boxes: str = "") -> None:
    """Say which kind a person's only box is. ``default_boxes`` counts only where the format leaves that open."""
    if wrong := {boxes, default_boxes} - {"", "visible", "full"}:
        raise CrowdpedError(f"A data set's boxes are 'visible' or 'full', not {wrong.pop()!r}.")
    peopled = [image for image in truth.images if not image.ignore.all()]
    pairs = [(image.boxes, image.visible_boxes) for image in peopled if image.visible_boxes is not None]
    if not all(np.array_equal(*pair) for pair in pairs):
        return
    # A visible box that is always a copy of the full one is one box written twice.
    is_open = bool(pairs) or (bool(peopled) and truth.format in ("coco", "yolo"))
    kind = boxes or (default_boxes if is_open else "")
    truth.boxes_assumed = is_open and not kind
    for image in truth.images if kind else ():
        image.visible_boxes, image.only_visible = None, kind == "visible"


def read_dataset(
    source: str | Path,
    person_categories: Sequence[str | int] = (),
    boxes: str = "",
    *,
    default_boxes: str = "",
    split: str = "val",
    with_fields: bool = False,
) -> Truth:
    """The labels alone. ``split`` is the part of a YOLO data set to take, if ``source`` names none."""
    truth = read_truth(source_path(source), person_categories, split=split, with_fields=with_fields)
    truth.name = str(source) if str(source) in BUILTIN else truth.name
    name_boxes(truth, boxes, default_boxes)
    return truth


def find_images(images: Sequence[ImageTruth], source: str | Path, folder: str | Path | None = None) -> None:
    """Set each image's ``path``."""
    names = [image.file_name for image in images]
    paths = locate_images(names, source_path(source), Path(folder).expanduser() if folder else None)
    for image, path in zip(images, paths, strict=True):
        image.path = path


def measure_images(images: Sequence[ImageTruth]) -> None:
    """Set each image's ``size`` from its file, which must agree with the labels."""
    with ThreadPoolExecutor(8) as pool:  # the headers may be on a network drive
        sizes = pool.map(lambda image: read_size(image.path or image.file_name, image.size), images)
        for image, size in zip(images, sizes, strict=True):
            image.size = size


def log_dataset(truth: Truth) -> None:
    folder = os.path.commonpath([Path(image.path or image.file_name).absolute().parent for image in truth.images])
    logger.info("Read %s: %s. The images are in %s", truth.name, truth, folder)


def list_images(source: str | Path, image_folder: str | Path | None = None) -> list[ImageTruth]:
    """A data set's images, each with its ``id``, ``file_name`` and ``path``, and its ``size`` if that is given."""
    truth = read_dataset(source)
    find_images(truth.images, source, image_folder)
    return truth.images
