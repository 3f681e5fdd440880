"""Drawn people and streets, for the demo and the tests."""

import colorsys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from ..arrays import Floats, Pixels, Size
from .crowds import Labelled, Random, Scene, standing_on, write_scenes

Ink = tuple[int, ...]

_SKINS = ((255, 219, 180), (236, 188, 140), (198, 138, 90), (141, 90, 55), (96, 62, 42))
_HAIRS = ((25, 20, 20), (80, 50, 30), (150, 100, 45), (220, 190, 110), (175, 175, 180))
_UNIT = 240  # figures are drawn this tall and then scaled, which smooths them


def _ink(rng: Random, saturation: tuple[float, float], value: tuple[float, float]) -> Ink:
    return tuple(int(255 * c) for c in colorsys.hsv_to_rgb(rng.random(), rng.uniform(*saturation), rng.uniform(*value)))


def draw_figure(height: int, rng: Random) -> Pixels:
    canvas = Image.new("RGBA", (_UNIT, _UNIT + 20))
    pen = ImageDraw.Draw(canvas)
    skin, hair = _SKINS[rng.integers(len(_SKINS))], _HAIRS[rng.integers(len(_HAIRS))]
    shirt, trousers, edge = _ink(rng, (0.3, 0.9), (0.5, 1.0)), _ink(rng, (0.1, 0.6), (0.2, 0.6)), (30, 30, 35)
    middle, shoulder = _UNIT / 2, rng.uniform(19, 26)

    def limb(points: list[tuple[float, float]], ink: Ink, width: int) -> None:
        for colour, grow in ((edge, 3), (ink, 0)):
            pen.line(points, colour, width + grow, joint="curve")
            for x, y in (points[0], points[-1]):
                radius = (width + grow) / 2
                pen.ellipse([x - radius, y - radius, x + radius, y + radius], colour)

    for side in (-1, 1):
        foot = middle + side * rng.uniform(9, 30)
        limb([(middle + side * 10, 128), ((middle + side * 14 + foot) / 2, 184), (foot, 232)], trousers, 17)
        limb([(foot - 2 * side, 239), (foot + 9 * side, 239)], edge, 8)
    for side in (-1, 1):
        elbow = (middle + side * (shoulder + rng.uniform(4, 14)), 92.0)
        hand = (elbow[0] + side * rng.uniform(-6, 10), rng.uniform(118, 132))
        limb([hand, hand], skin, 11)
        limb([(middle + side * shoulder, 55), elbow, (hand[0], hand[1] - 8)], shirt, 12)
    pen.rounded_rectangle([middle - shoulder, 46, middle + shoulder, 134], 11, shirt, edge, 2)
    pen.ellipse([middle - 16, 6, middle + 16, 46], skin, edge, 2)
    pen.chord([middle - 17, 4, middle + 17, 40], 180, 360, hair)
    gaze = rng.uniform(-5, 5)
    for side in (-1, 1):
        pen.ellipse([middle + gaze + 6 * side - 2, 26, middle + gaze + 6 * side + 2, 30], edge)

    figure = canvas.crop(canvas.getbbox())
    return np.asarray(
        figure.resize((max(1, round(figure.width * height / figure.height)), height), Image.Resampling.LANCZOS)
    )


def draw_street(size: Size, rng: Random) -> Pixels:
    width, height = size
    canvas = Image.new("RGB", size, _ink(rng, (0.05, 0.3), (0.85, 1.0)))
    pen = ImageDraw.Draw(canvas)
    ground, left = rng.uniform(0.25, 0.4) * height, 0.0
    pen.rectangle([0, ground, width, height], _ink(rng, (0.0, 0.15), (0.5, 0.8)))
    while left < width:
        right, top = left + rng.uniform(0.1, 0.25) * width, rng.uniform(-0.2, 0.6) * ground
        pen.rectangle([left, top, right, ground], _ink(rng, (0.1, 0.4), (0.5, 0.9)))
        glass, pitch = _ink(rng, (0.1, 0.4), (0.3, 0.9)), rng.uniform(0.03, 0.05) * width
        for x in np.arange(left + pitch / 3, right - pitch / 2, pitch):
            for y in np.arange(top + pitch / 3, ground - pitch, 1.3 * pitch):
                pen.rectangle([x, y, x + pitch / 2, y + 0.7 * pitch], glass)
        left = right
    for _ in range(rng.integers(4)):  # trees, so that not everything upright is a person
        x, foot = rng.uniform(0, width), rng.uniform(ground, 0.7 * height)
        crown = 0.15 * foot
        pen.line([x, foot, x, foot - 3 * crown], (90, 65, 45), round(crown / 4))
        pen.ellipse(
            [x - crown, foot - 4.5 * crown, x + crown, foot - 2.3 * crown], (60, int(rng.uniform(110, 170)), 70)
        )
    return np.asarray(canvas)


def _stand_people(size: Size, count: int, rng: Random) -> Floats:
    """The x and y of the feet and the height of ``count`` people in loose groups, far to near."""
    width, height = size
    horizon = rng.uniform(0.1, 0.45) * height
    groups = rng.integers(max(1, count // 3), size=count)
    depth = rng.uniform(0.16, 0.8, count)[groups] * rng.lognormal(0, 0.08, count) * height
    x = rng.uniform(0, width, count)[groups] + rng.normal(0, 0.3, count) * depth
    spots = np.column_stack([x, horizon + depth, np.maximum(depth * rng.uniform(0.7, 0.95, count), 12)])
    return spots[np.argsort(depth)]


def draw_crowd(size: Size, count: int, rng: Random) -> Labelled:
    spots, scene = _stand_people(size, count, rng), Scene(draw_street(size, rng))
    for x, y, height in spots:
        person = draw_figure(int(height), rng)
        scene.add_person(person, standing_on(person, x, y))
    return scene.labelled()


def write_crowds(root: Path, split: str, *, count: int, size: Size, max_people: int) -> Path:
    """Seen from one height, of 0 to ``max_people`` each."""
    return write_scenes(root, split, lambda rng: draw_crowd(size, int(rng.integers(max_people + 1)), rng), count)
