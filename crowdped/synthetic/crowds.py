"""Paint people and things far to near, note what stays in sight, and write the result in CrowdHuman's layout."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image
from tqdm import tqdm

from ..arrays import Flags, Pixels
from ..files import write_text
from ..media.images import write_image

Random = np.random.Generator
Labelled = tuple[Pixels, list[dict[str, Any]]]  # a picture and its ``gtboxes``

# By the share of a person's pixels that can be seen.
_UNLABELLED_BELOW, _IGNORED_BELOW = 0.03, 0.15
_LEAST_CLOSE_UP = 0.01  # of the picture: a head that fills this much is a person, however little of them it is


class Scene:
    """Each layer hides what was added before it, and the frame hides what lies outside."""

    def __init__(self, background: Pixels) -> None:
        self._canvas = Image.fromarray(background)
        self._owners = Image.new("I", self._canvas.size, 0)
        self._people: list[tuple[list[int], int, bool]] = []

    def add_thing(self, cutout: Pixels, corner: tuple[int, int]) -> None:
        layer = Image.fromarray(cutout)
        self._canvas.paste(layer, corner, layer)
        self._owners.paste(0, corner, Image.fromarray(cutout[..., 3] >= 128))

    def add_person(self, cutout: Pixels, corner: tuple[int, int]) -> None:
        layer = Image.fromarray(cutout)
        self._canvas.paste(layer, corner, layer)
        self.mark_person(cutout[..., 3] >= 128, corner)

    def mark_person(self, mask: Flags, corner: tuple[int, int], whole: bool = True) -> None:
        """Label someone already painted. If not ``whole`` they have no known full box, and become an ignore region."""
        self._people.append(([*corner, mask.shape[1], mask.shape[0]], int(np.count_nonzero(mask)), whole))
        self._owners.paste(len(self._people), corner, Image.fromarray(mask))

    def labelled(self) -> Labelled:
        owners, boxes = np.asarray(self._owners), []
        for number, (full, pixels, whole) in enumerate(self._people, start=1):
            seen = (owners == number).view(np.uint8)
            in_sight = np.count_nonzero(seen)
            share, close_up = in_sight / max(pixels, 1), in_sight > _LEAST_CLOSE_UP * seen.size
            if share >= _UNLABELLED_BELOW or close_up:
                ignore = not whole or (share < _IGNORED_BELOW and not close_up)
                visible = list(cv2.boundingRect(seen))
                boxes.append({"tag": "person", "fbox": full, "vbox": visible, "extra": {"ignore": int(ignore)}})
        return np.asarray(self._canvas), boxes


def standing_on(cutout: Pixels, x: float, y: float) -> tuple[int, int]:
    """The corner at which the middle of the cut-out's lower edge is at this point."""
    return round(x - cutout.shape[1] / 2), round(y - cutout.shape[0])


def annotation_file(root: Path, split: str) -> Path:
    return root / f"annotation_{split}.odgt"


def write_scenes(root: Path, split: str, make_scene: Callable[[Random], Labelled], count: int, seed: int = 0) -> Path:
    """Splits with different names get different scenes."""
    lines = []
    for index in tqdm(range(count), desc=f"Composing {split}", unit="image", disable=None):
        pixels, boxes = make_scene(np.random.default_rng([seed, index, *split.encode()]))
        image_id, (height, width) = f"{split}_{index:06d}", pixels.shape[:2]
        write_image(root / "Images" / f"{image_id}.jpg", pixels)
        lines.append(json.dumps({"ID": image_id, "width": width, "height": height, "gtboxes": boxes}) + "\n")
    write_text(annotation_file(root, split), "".join(lines))
    return annotation_file(root, split)
