"""Boxes and labels over a picture."""

import colorsys

import cv2
import numpy as np

from ..arrays import Floats, Indices, Pixels

Colour = tuple[float, float, float]  # RGB, from 0 to 1

_GOLDEN = (5**0.5 - 1) / 2
_GLYPH_WIDTH, _LINE_HEIGHT = 0.66, 1.3  # in text sizes
_DASH_SHARE = 0.6


def colour_of(number: int) -> Colour:
    """Bright colours, of which any run is spread round the hue circle."""
    return colorsys.hsv_to_rgb((0.3 + number * _GOLDEN) % 1, 0.85 - 0.2 * (number % 3 == 2), 1.0)


class Overlay:
    """Outlines are drawn with the first on top, and labels over them all."""

    def __init__(self, image: Pixels) -> None:
        self.image = image
        self.text_size = max(10.0, (image.shape[0] * image.shape[1]) ** 0.5 / 70)  # in pixels
        self.outlines: list[tuple[Floats, Colour, bool]] = []
        self.labels: dict[tuple[float, float, float, float], tuple[str, Colour]] = {}  # by the box that each fills

    def outline(self, box: Floats, colour: Colour, dashed: bool = False) -> None:
        self.outlines.append((box, colour, dashed))

    def label(self, box: Floats, text: str, colour: Colour, inside: bool = False) -> None:
        """Write at the first free corner of ``box``. With none free the label is left out: add the important first."""
        height, width = self.image.shape[:2]
        across, down = (_GLYPH_WIDTH * len(text) + 0.2) * self.text_size, _LINE_HEIGHT * self.text_size
        left, top, right, bottom = map(float, box)
        rows = [top, bottom - down] if inside else [top - down, top, bottom - down]
        for x, y in ((x, y) for y in rows for x in (left, right - across)):
            x, y = max(min(x, width - across), 0), max(min(y, height - down), 0)
            if not any(x < x2 and y < y2 and x + across > x1 and y + down > y1 for x1, y1, x2, y2 in self.labels):
                self.labels[x, y, x + across, y + down] = text, colour
                return

    def render(self) -> Pixels:
        canvas, size = np.array(self.image, order="C"), self.text_size
        limit = np.tile(canvas.shape[1::-1], 2) + size
        for box, colour, dashed in reversed(self.outlines):
            x1, y1, x2, y2 = np.clip(box, -size, limit).round().astype(int).tolist()
            thickness, ink = max(1, round(size / (8 if dashed else 5.5))), [255 * c for c in colour]
            before, after = thickness // 2, (thickness - 1) // 2
            period = size * 0.75 if dashed else None
            # Filled rectangles, which OpenCV draws several times faster than thick lines.
            for start, end in _strokes(x1 - before, x2 + after, period):
                for y in (y1, y2):
                    cv2.rectangle(canvas, (start, y - before), (end, y + after), ink, cv2.FILLED)
            for start, end in _strokes(y1 - before, y2 + after, period):
                for x in (x1, x2):
                    cv2.rectangle(canvas, (x - before, start), (x + after, end), ink, cv2.FILLED)
        for (x, y, x2, y2), (text, colour) in self.labels.items():
            canvas[int(y) : int(y2), int(x) : int(x2)] //= 5
            origin = int(x + 0.1 * size), int(y + size)
            ink = [255 * (0.3 + 0.7 * part) for part in colour]  # pure blue is unreadable on black
            cv2.putText(
                canvas, text, origin, cv2.FONT_HERSHEY_SIMPLEX, size / 31, ink, max(1, round(size / 14)), cv2.LINE_AA
            )
        return canvas


def _strokes(start: int, end: int, period: float | None) -> list[tuple[int, int]]:
    """One from end to end or, with a ``period``, dashes that begin and end at the corners."""
    count = round((end - start) / period) if period else 0
    step = (end - start) / (count + _DASH_SHARE)
    return [(round(start + step * dash), round(start + step * (dash + _DASH_SHARE))) for dash in range(count + 1)]


def people_overlay(
    image: Pixels, full: Floats, visible: Floats | None, scores: Floats | None = None, ids: Indices | None = None
) -> Overlay:
    """One colour a person: the full box solid, the visible box dashed. The label is the ID, or else the score."""
    overlay = Overlay(image)
    # Without IDs, left to right, so that neighbours differ and colours hold fairly still from frame to frame.
    numbers = np.argsort(np.argsort(full[:, 0] + full[:, 2])) if ids is None else ids
    for person, colour in enumerate(map(colour_of, numbers.tolist())):
        overlay.outline(full[person], colour)
        if visible is not None:
            overlay.outline(visible[person], colour, dashed=True)
        if ids is not None:
            overlay.label(full[person], f"#{ids[person]}", colour)
        elif scores is not None:
            overlay.label(full[person], f"{100 * scores[person]:.0f}", colour)
    return overlay
