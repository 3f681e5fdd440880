"""Lay people out in perspective, paint them far to near, and write the result in CrowdHuman's layout."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image
from tqdm import tqdm

from ..data.images import write_image
from ..data.records import Floats, Pixels, Size
from ..files import write_text

Random = np.random.Generator
MakePerson = Callable[[int, Random], Pixels]  # an RGBA cut-out of the given height, with no margin
MakeBackground = Callable[[Size, Random], Pixels]

# By the share of a person's pixels that can be seen.
_UNLABELLED_BELOW, _IGNORED_BELOW = 0.03, 0.15


def stand_people(size: Size, count: int, rng: Random) -> Floats:
    """The x and y of the feet and the height of ``count`` people in loose groups, far to near."""
    width, height = size
    horizon = rng.uniform(0.1, 0.45) * height
    groups = rng.integers(max(1, count // 3), size=count)
    depth = rng.uniform(0.16, 0.8, count)[groups] * rng.lognormal(0, 0.08, count) * height
    x = rng.uniform(0, width, count)[groups] + rng.normal(0, 0.3, count) * depth
    spots = np.column_stack([x, horizon + depth, np.maximum(depth * rng.uniform(0.7, 0.95, count), 12)])
    return spots[np.argsort(depth)]


def compose_crowd(
    background: Pixels, spots: Floats, make_person: MakePerson, rng: Random
) -> tuple[Pixels, list[dict[str, Any]]]:
    """The picture and its ``gtboxes``."""
    canvas = Image.fromarray(background)
    owners = Image.new("I", canvas.size, 0)
    placed = []
    for number, (x, y, height) in enumerate(spots, start=1):
        person = Image.fromarray(make_person(int(height), rng))
        corner = (round(x - person.width / 2), round(y - person.height))
        solid = np.asarray(person)[..., 3] >= 128
        canvas.paste(person, corner, person)
        owners.paste(number, corner, Image.fromarray(solid))
        placed.append(([*corner, *person.size], solid.sum()))

    owner_of, boxes = np.asarray(owners), []
    for number, (full, pixels) in enumerate(placed, start=1):
        seen = owner_of == number
        share = seen.sum() / max(pixels, 1)
        if share >= _UNLABELLED_BELOW:
            visible = list(cv2.boundingRect(seen.astype(np.uint8)))
            boxes.append(
                {"tag": "person", "fbox": full, "vbox": visible, "extra": {"ignore": int(share < _IGNORED_BELOW)}}
            )
    return np.asarray(canvas), boxes


def annotation_file(root: Path, split: str) -> Path:
    return root / f"annotation_{split}.odgt"


def write_crowds(
    root: Path,
    split: str,
    make_person: MakePerson,
    make_background: MakeBackground,
    *,
    count: int,
    size: Size,
    max_people: int,
    seed: int = 0,
) -> Path:
    """Each image has from 0 to ``max_people``. Splits with different names get different crowds."""
    lines = []
    for index in tqdm(range(count), desc=f"Composing {split}", unit="image"):
        rng = np.random.default_rng([seed, index, *split.encode()])
        spots = stand_people(size, int(rng.integers(max_people + 1)), rng)
        pixels, boxes = compose_crowd(make_background(size, rng), spots, make_person, rng)
        image_id = f"{split}_{index:06d}"
        write_image(root / "Images" / f"{image_id}.jpg", pixels)
        lines.append(json.dumps({"ID": image_id, "width": size[0], "height": size[1], "gtboxes": boxes}) + "\n")
    write_text(annotation_file(root, split), "".join(lines))
    return annotation_file(root, split)
