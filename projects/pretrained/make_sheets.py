"""Make the collages that pretrained/fast learns from, out of photos with both boxes."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from crowdped.arrays import Flags, Floats, Pixels
from crowdped.boxes import area, as_xywh
from crowdped.data.catalog import load_dataset, record_truth
from crowdped.formats.records import ImageTruth
from crowdped.media.images import read_image
from crowdped.synthetic.crowds import Labelled, Random, write_scenes

_SHEET = (640, 480)
_LEAST_SIDE = 12  # pixels: anyone smaller is an ignore region
_LEAST_KEPT = 0.3  # of a visible box that the edge of a cell cuts


def _gtboxes(full: Floats, visible: Floats, ignore: Flags) -> list[dict[str, Any]]:
    ignore = ignore | (as_xywh(visible)[:, 2:].max(axis=1) < _LEAST_SIDE)
    rows = zip(*(as_xywh(boxes).astype(float).round(1).tolist() for boxes in (full, visible)), ignore, strict=True)
    return [{"tag": "person", "fbox": f, "vbox": v, "extra": {"ignore": int(i)}} for f, v, i in rows]


def _cell(photo: ImageTruth, cell: Floats, rng: Random) -> tuple[Pixels, list[dict[str, Any]]]:
    """The surroundings of one of the photo's people, at some zoom, to fill ``cell`` of a sheet."""
    full, ignore = photo.boxes, photo.ignore
    visible = full if photo.visible_boxes is None else photo.visible_boxes
    pixels, size = read_image(photo.file_name), cell[2:] - cell[:2]
    limit = np.array(pixels.shape[1::-1])
    zoom = max(np.exp(rng.uniform(np.log(0.6), np.log(1.4))), *(size / limit))
    centre = visible[rng.integers(len(visible))].reshape(2, 2).mean(axis=0) if len(visible) else limit / 2
    corner = np.clip(centre - size / zoom * rng.uniform(0.3, 0.7, 2), 0, np.maximum(limit - size / zoom, 0)).astype(int)
    x2, y2 = np.minimum(corner + (size / zoom).round(), limit).astype(int)
    crop = pixels[corner[1] : y2, corner[0] : x2]
    scale, shift = np.tile(size / crop.shape[1::-1], 2), np.tile(corner, 2)
    full, visible = ((boxes - shift) * scale + np.tile(cell[:2], 2) for boxes in (full, visible))
    kept = np.clip(visible, np.tile(cell[:2], 2), np.tile(cell[2:], 2))
    ignore, inside = np.logical_or(ignore, area(kept) < _LEAST_KEPT * area(visible)), area(kept) > 0
    resized = cv2.resize(crop, size.tolist(), interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)
    full = np.where(ignore[:, None], kept, full)  # a region must not cover its neighbours on the sheet
    return np.asarray(resized, np.uint8), _gtboxes(full[inside], kept[inside], ignore[inside])


def sheet(photos: Sequence[ImageTruth], rng: Random) -> Labelled:
    """Parts of three or four photos side by side: more people for each pixel, in ever new company."""
    width, height = _SHEET
    x, y, y2 = (int(side * rng.uniform(0.35, 0.65)) for side in (width, height, height))
    left = [(0, 0, x, height)] if rng.random() < 0.5 else [(0, 0, x, y), (0, y, x, height)]
    canvas, boxes = np.zeros((height, width, 3), np.uint8), []
    for cell in (*left, (x, 0, width, y2), (x, y2, width, height)):
        pixels, labels = _cell(photos[int(rng.integers(len(photos)))], np.array(cell), rng)
        canvas[cell[1] : cell[3], cell[0] : cell[2]] = pixels
        boxes += labels
    if rng.random() < 0.4:  # video is softer than photos
        canvas = np.asarray(
            cv2.GaussianBlur(canvas, (0, 0), rng.uniform(0.3, 1.5), sigmaY=rng.uniform(0.3, 0.9)), np.uint8
        )
    return canvas, boxes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, metavar="ODGT", help="from label_photos.py. The sheets go beside it.")
    parser.add_argument("--count", type=int, default=4000, metavar="N", help="default: 4000")
    args = parser.parse_args()
    photos = [record_truth(record) for record in load_dataset(str(args.photos)).records]
    write_scenes(args.photos.parent, "sheets", partial(sheet, photos), args.count)
    return 0


if __name__ == "__main__":
    sys.exit(main())
