"""People cut out of photographs by their COCO masks, and backgrounds to put them on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps
from pycocotools import mask as rle
from tqdm import tqdm

from ..data import coco
from ..data.images import read_image, resize_shortest_edge
from ..data.locate import locate_images
from ..data.records import Pixels, Size, as_size, reading
from ..errors import CrowdpedError
from ..files import read_json
from .crowds import Random

_MAX_PEOPLE, _MAX_BACKGROUNDS, _MAX_SIDE = 2000, 300, 640  # bound the memory that a data set like COCO takes
_MIN_HEIGHT, _STANDING = 64, (1.5, 5.0)  # in pixels, and as height over width
_MAX_TOUCHING = 0.05  # the share of an outline that may border on other people


def decode_mask(segmentation: Any, height: int, width: int) -> Pixels:
    """From polygons, or from run lengths, compressed or not."""
    if isinstance(segmentation, list):
        polygons = [polygon for polygon in segmentation if len(polygon) >= 6]
        if not polygons:
            return np.zeros((height, width), np.uint8)
        segmentation = rle.merge(rle.frPyObjects(polygons, height, width))
    elif list(segmentation["size"]) != [height, width]:
        raise ValueError(f"a mask of size {segmentation['size']} is on an image of size {[height, width]}")
    elif isinstance(segmentation["counts"], list):
        segmentation = rle.frPyObjects(segmentation, height, width)
    return np.ascontiguousarray(rle.decode(segmentation))


def _stands_whole(mask: Pixels, everyone: Pixels) -> bool:
    """A cut-out's box will be taken as a full box, so nothing may hide the person, the frame included."""
    x, y, w, h = cv2.boundingRect(mask)
    if h < _MIN_HEIGHT or not _STANDING[0] * w <= h <= _STANDING[1] * w:
        return False
    if min(x, y) == 0 or x + w == mask.shape[1] or y + h == mask.shape[0]:
        return False
    rim = cv2.dilate(mask, np.ones((5, 5), np.uint8)) > mask
    return bool(everyone[rim].mean() <= _MAX_TOUCHING)


class Cutouts:
    def __init__(
        self, annotations: Path, images: Path | None, categories: Sequence[str], backgrounds: Sequence[Path]
    ) -> None:
        """Without ``backgrounds``, the data set's own photos serve, with their people painted out."""
        annotated = coco.annotated_images(read_json(annotations), annotations, categories)[0]
        with reading(str(annotations)):
            paths = locate_images([image["file_name"] for image, _ in annotated], annotations, images)
        self.people: list[Pixels] = []
        self._backgrounds: list[Path | Pixels] = list(backgrounds)
        for path, (image, entries) in zip(tqdm(paths, desc="Cutting out", unit="image"), annotated, strict=True):
            if len(self.people) >= _MAX_PEOPLE:
                break
            photo = read_image(path, as_size(image))
            with reading(f"{annotations}, image {image['id']!r}"):
                masks = [decode_mask(entry.get("segmentation") or [], *photo.shape[:2]) for entry in entries]
            everyone = np.maximum.reduce([np.zeros(photo.shape[:2], np.uint8), *masks])
            for entry, mask in zip(entries, masks, strict=True):
                if not coco.is_region(entry) and _stands_whole(mask, everyone):
                    x, y, w, h = cv2.boundingRect(mask)
                    person = np.dstack([photo[y : y + h, x : x + w], 255 * mask[y : y + h, x : x + w]])
                    self.people.append(resize_shortest_edge(person, min(w, h), _MAX_SIDE))
            # A person with no mask cannot be painted out, and would be learnt as background.
            if not backgrounds and len(self._backgrounds) < _MAX_BACKGROUNDS and all(mask.any() for mask in masks):
                self._backgrounds.append(_paint_out(photo, everyone))
        if not self.people or not self._backgrounds:
            raise CrowdpedError(
                f"{annotations} has no usable {'background' if self.people else 'people'}. People need a segmentation "
                f"mask, and must stand clear of others and of the border, at least {_MIN_HEIGHT} pixels tall."
            )

    def person(self, height: int, rng: Random) -> Pixels:
        source = Image.fromarray(self.people[rng.integers(len(self.people))])
        width = max(2, round(source.width * height / source.height * rng.uniform(0.9, 1.1)))
        person = np.array(source.resize((width, height), Image.Resampling.BILINEAR))
        person[..., :3] = (person[..., :3] * rng.uniform(0.75, 1.2)).clip(0, 255)
        return np.ascontiguousarray(person[:, ::-1]) if rng.random() < 0.5 else person

    def background(self, size: Size, rng: Random) -> Pixels:
        chosen = self._backgrounds[rng.integers(len(self._backgrounds))]
        photo = Image.fromarray(read_image(chosen) if isinstance(chosen, Path) else chosen)
        photo = ImageOps.fit(photo, size, centering=(rng.random(), rng.random()))
        return np.asarray(ImageOps.mirror(photo) if rng.random() < 0.5 else photo)


def _paint_out(photo: Pixels, people: Pixels) -> Pixels:
    photo = resize_shortest_edge(photo, min(photo.shape[:2]), 2 * _MAX_SIDE)
    hole = cv2.dilate(cv2.resize(people, photo.shape[1::-1]), np.ones((15, 15), np.uint8))
    return np.asarray(cv2.inpaint(photo, hole, 3, cv2.INPAINT_TELEA), np.uint8)
