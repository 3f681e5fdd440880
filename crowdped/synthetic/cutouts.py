"""People cut out of photographs by their COCO masks, and backgrounds to put them on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps
from pycocotools import mask as rle
from tqdm import tqdm

from ..arrays import Pixels, Size
from ..errors import CrowdpedError
from ..formats import coco
from ..formats.locate import locate_images
from ..formats.records import as_size, reading
from ..media.images import read_image
from ..media.resizing import resize_shortest_edge
from .crowds import Random, Scene
from .wholeness import MIN_SIDE, is_whole

_MAX_PEOPLE, _MAX_BACKGROUNDS, _MAX_SIDE = 2000, 300, 640  # bound the memory that a data set like COCO takes
_AREA_UPRIGHT = 0.24  # of a broad person who stands, over their height squared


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


def _cut_out(photo: Pixels, mask: Pixels) -> Pixels:
    x, y, w, h = cv2.boundingRect(mask)
    return np.dstack([photo[y : y + h, x : x + w], 255 * mask[y : y + h, x : x + w]])


def _mostly_upright(people: Sequence[Pixels], rng: Random) -> int:
    """Photographers favour sport, but most people in a crowd just stand or walk: the slimmer of two is taken."""
    return int(max(rng.integers(len(people), size=2), key=lambda each: len(people[each]) / people[each].shape[1]))


@dataclass
class OwnPhoto:
    """A photo with everyone's mask, about one whole person in it."""

    pixels: Pixels
    masks: list[Pixels]
    whole: list[bool]
    subject: Sequence[int]  # that person's x, y, w, h

    def placed(self, size: Size, scale: float, feet: tuple[float, float]) -> Scene:
        """Scaled, and moved so that the subject stands at ``feet``. Its edge pixels fill what it does not reach."""
        x, y, w, h = self.subject
        shift = np.subtract(feet, scale * np.array([x + w / 2, y + h]))
        smooth = cv2.GaussianBlur(self.pixels, (0, 0), 0.4 / scale) if scale < 0.7 else self.pixels
        matrix = np.column_stack([scale * np.eye(2), shift + (scale - 1) / 2])
        scene = Scene(np.asarray(cv2.warpAffine(smooth, matrix, size, borderMode=cv2.BORDER_REPLICATE), np.uint8))
        for mask, whole in zip(self.masks, self.whole, strict=True):
            x, y, w, h = cv2.boundingRect(mask)
            if w:
                shape = (max(1, round(w * scale)), max(1, round(h * scale)))
                outline = np.asarray(cv2.resize(255 * mask[y : y + h, x : x + w], shape), np.uint8)
                scene.mark_person(outline >= 128, (round(x * scale + shift[0]), round(y * scale + shift[1])), whole)
        return scene


class Cutouts:
    def __init__(
        self, annotations: Path, images: Path | None, categories: Sequence[str], backgrounds: Sequence[Path]
    ) -> None:
        """Without ``backgrounds``, the data set's own photos serve, with their people painted out."""
        annotated = coco.annotated_images(annotations, categories)
        with reading(str(annotations)):
            paths = locate_images([image["file_name"] for image, _ in annotated], annotations, images)
        self.people: list[Pixels] = []
        self._backgrounds: list[Path | Pixels] = list(backgrounds)
        self._origins: list[tuple[str, Size, list[Any], list[bool], int] | None] = []
        progress = tqdm(paths, desc="Cutting out", unit="image", disable=None)
        for path, (image, entries) in zip(progress, annotated, strict=True):
            if len(self.people) >= _MAX_PEOPLE:
                break
            photo = read_image(path, as_size(image))
            outlines = [entry.get("segmentation") or [] for entry in entries]
            with reading(f"{annotations}, image {image['id']!r}"):
                masks = [decode_mask(outline, *photo.shape[:2]) for outline in outlines]
                everyone = np.maximum.reduce([np.zeros(photo.shape[:2], np.uint8), *masks])
                whole = [
                    not coco.is_region(entry) and is_whole(mask, everyone, entry.get("keypoints") or ())
                    for entry, mask in zip(entries, masks, strict=True)
                ]
            # A person with no mask can be neither painted out nor ignored, and would be learnt as background.
            all_masked = all(mask.any() for mask in masks)
            for number in np.flatnonzero(whole).tolist():
                person = _cut_out(photo, masks[number])
                self.people.append(resize_shortest_edge(person, min(person.shape[:2]), _MAX_SIDE))
                origin = (path, (photo.shape[1], photo.shape[0]), outlines, whole, number)
                self._origins.append(origin if all_masked else None)
            if not backgrounds and len(self._backgrounds) < _MAX_BACKGROUNDS and all_masked:
                self._backgrounds.append(_paint_out(photo, everyone))
        if not self.people or not self._backgrounds:
            raise CrowdpedError(
                f"{annotations} has no usable {'background' if self.people else 'people'}. People need a segmentation "
                f"mask, and must be whole, clear of others and of the border, and at least {MIN_SIDE} pixels long."
            )

    def person(self, height: int, rng: Random) -> Pixels:
        """Someone ``height`` tall when upright. Their area tells how much lower they are when they sit or bend."""
        source = self.people[_mostly_upright(self.people, rng)]
        upright = np.clip(np.sqrt(np.count_nonzero(source[::2, ::2, 3]) * 4 / _AREA_UPRIGHT) / len(source), 1, 1.6)
        scale = height / upright / len(source)
        size = (max(2, round(source.shape[1] * scale * rng.uniform(0.9, 1.1))), max(2, round(len(source) * scale)))
        person = np.array(Image.fromarray(source).resize(size, Image.Resampling.BILINEAR))
        # Few people must stand for many, so their light and their colours vary.
        gains = rng.uniform(0.55, 1.2) * rng.uniform(0.92, 1.08, 3)
        person = cv2.transform(person, np.diag([*gains, 1]))
        return np.ascontiguousarray(person[:, ::-1] if rng.random() < 0.5 else person, np.uint8)

    def own_photo(self, rng: Random) -> OwnPhoto | None:
        """That of some person, or None if it also shows someone with no mask."""
        if (origin := self._origins[_mostly_upright(self.people, rng)]) is None:
            return None
        path, size, outlines, whole, number = origin
        masks = [decode_mask(outline, size[1], size[0]) for outline in outlines]
        return OwnPhoto(read_image(path, size), masks, whole, cv2.boundingRect(masks[number]))

    def background(self, size: Size, rng: Random) -> Pixels:
        photo = ImageOps.fit(self._any_background(rng), size, centering=(rng.random(), rng.random()))
        return np.asarray(ImageOps.mirror(photo) if rng.random() < 0.5 else photo)

    def texture(self, size: Size, rng: Random) -> Pixels:
        """Some part of a background, stretched to ``size``."""
        photo = self._any_background(rng)
        extent = rng.uniform(0.1, 0.6, 2) * photo.size
        corner = rng.random(2) * (photo.size - extent)
        return np.asarray(photo.resize(size, Image.Resampling.BILINEAR, (*corner, *(corner + extent))))

    def _any_background(self, rng: Random) -> Image.Image:
        chosen = self._backgrounds[rng.integers(len(self._backgrounds))]
        return Image.fromarray(read_image(chosen) if isinstance(chosen, Path) else chosen)


def _paint_out(photo: Pixels, people: Pixels) -> Pixels:
    photo = resize_shortest_edge(photo, min(photo.shape[:2]), 2 * _MAX_SIDE)
    hole = cv2.dilate(cv2.resize(people, photo.shape[1::-1]), np.ones((15, 15), np.uint8))
    return np.asarray(cv2.inpaint(photo, hole, 3, cv2.INPAINT_TELEA), np.uint8)
