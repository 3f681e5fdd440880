"""One object that finds people, whatever the model's family or file format."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, TypeVar, overload

import numpy as np

from .. import limits
from ..arrays import Floats, Pixels
from ..errors import CrowdpedError
from ..media.images import Picture, as_pixels
from ..media.resizing import resize_shortest_edge
from .backend import Backend, Fields
from .blurring import regions_to_blur
from .loading import load_backend
from .people import People
from .tiles import View, Window, closer_windows, merge, most_views

DEFAULT_SCORE_THRESHOLD = 0.3  # for a model that was never scored by JI
TILES = ("auto", "on", "off")
_SIZES = (32, 4096)
_PEOPLE_FIELDS = ("boxes", "scores", "visible_boxes", "part_boxes", "part_scores")
Loaded = TypeVar("Loaded", bound="ImageDetector")


class ImageDetector:
    """All of :class:`crowdped.Detector` but video, which needs a tracker."""

    def __init__(
        self, backend: Backend, score_threshold: float | None = None, size: int | None = None, tiles: str = "auto"
    ) -> None:
        if tiles not in TILES:
            raise CrowdpedError(f"tiles must be one of {', '.join(TILES)}, not {tiles!r}.")
        self.backend, self.card, self.tiles = backend, backend.card, tiles
        if size is not None and size != self.card.min_size:
            if not isinstance(size, int) or not _SIZES[0] <= size <= _SIZES[1]:
                raise CrowdpedError(f"The size must be a whole number from {_SIZES[0]} to {_SIZES[1]}, not {size!r}.")
            if backend.fixed_size:
                raise CrowdpedError("This export has a fixed size. Export the model again to give it another.")
            longest = round(self.card.max_size * size / (self.card.min_size or size))
            self.card = replace(self.card, min_size=size, max_size=longest, scores={})  # they were of its own size
        choices = (score_threshold, self.card.score_threshold, DEFAULT_SCORE_THRESHOLD)
        self.score_threshold = _checked_threshold(next(choice for choice in choices if choice is not None))
        # Asking for surer people never leaves more of them sharp.
        self._blur_threshold = min(self.card.score_threshold or DEFAULT_SCORE_THRESHOLD, self.score_threshold)

    @classmethod
    def load(
        cls: type[Loaded],
        model: str | PathLike[str],
        *,
        score_threshold: float | None = None,
        device: str | None = None,
        fp32: bool = False,
        part_scores: bool = False,
        size: int | None = None,
        tiles: str = "auto",
        detector: str | None = None,
        config: str | PathLike[str] | None = None,
    ) -> Loaded:
        """
        Args:
            model: "pretrained/fast", "pretrained/accurate", a training output folder, a checkpoint or an export.
            score_threshold: by default the model's own, which was chosen on its validation set.
            device: such as "cpu" or "cuda:1"; by default a GPU if there is one.
            fp32: do not use the hardware's 16-bit arithmetic.
            part_scores: also give the EPM's score for each body part.
            size: the shorter side that images are resized to; by default the model's own.
            tiles: "auto" looks closer at strips and at crowds of small people, "on" at every image, "off" at none.
            detector: for pretrained/fen, another COCO detector: its name on Hugging Face, or a folder.
            config: for a checkpoint that another trainer wrote, the config that it was trained with.
        """
        return cls(load_backend(model, device, fp32, part_scores, detector, config), score_threshold, size, tiles)

    @property
    def batch_size(self) -> int:
        """How many images are worth giving in one call."""
        return self.backend.batch_size

    @overload
    def __call__(self, images: Picture, score_threshold: float | None = None) -> People: ...

    @overload
    def __call__(
        self, images: list[Any] | tuple[Picture, ...], score_threshold: float | None = None
    ) -> list[People]: ...

    def __call__(
        self, images: Picture | Sequence[Picture], score_threshold: float | None = None
    ) -> People | list[People]:
        """Find the people in a path, a PIL image or an RGB array; or in each of a list of them."""
        threshold = self.score_threshold if score_threshold is None else _checked_threshold(score_threshold)
        if not isinstance(images, list | tuple):
            return self._detect([images], threshold)[0]  # type: ignore[list-item]
        batches = (images[first : first + self.batch_size] for first in range(0, len(images), self.batch_size))
        return [people for batch in batches for people in self._detect(batch, threshold)]

    def complete(self, image: Picture, visible_boxes: Any, scores: Any = None) -> People:
        """The full boxes for another detector's (N, 4) x1, y1, x2, y2 boxes, in their order and with their scores."""
        pixels = as_pixels(image)
        visible, scores = _checked_boxes(visible_boxes, scores, pixels)
        found = self.backend.complete(pixels, visible, self.card)
        return _people(found | {"visible_boxes": visible, "scores": scores}, pixels, image)

    def _detect(self, pictures: Sequence[Picture], threshold: float) -> list[People]:
        images = [as_pixels(picture) for picture in pictures]
        results = []
        for picture, image, seen in zip(pictures, images, self._views(images), strict=True):
            found = merge(seen, self.card) if len(seen) > 1 else seen[0].found
            people = _people(self.backend.finish(image, found, threshold), image, picture)
            order = np.argsort(-people.scores, kind="stable")
            # A threshold of 0 is for scoring, and would blur the whole picture.
            regions = regions_to_blur(_people(found, image, picture), min(self._blur_threshold, threshold or 1))
            results.append(replace(people[order[people.scores[order] > threshold]], blur_regions=regions))
        return results

    def _views(self, images: Sequence[Pixels]) -> list[list[View]]:
        """Each image whole, and then ever closer for as long as that promises more people."""
        views: list[list[View]] = [[] for _ in images]
        wanted: list[tuple[int, Window, View | None]] = [
            (number, (0, 0, image.shape[1], image.shape[0]), None) for number, image in enumerate(images)
        ]
        allowed = [0 if self.tiles == "off" else most_views(window, self.card) - 1 for _, window, _ in wanted]
        while wanted:
            asked, wanted = wanted, []
            seen = self._look([(images[number], window) for number, window, _ in asked])
            for (number, _, wider), view in zip(asked, seen, strict=True):
                view.wider, force = wider, self.tiles == "on" and wider is None
                views[number].append(view)
                if force or view.scale < (1 if wider else self.backend.most_zoom):
                    closer = closer_windows(view, self.card, self.backend.crowd, allowed[number], force)
                    wanted += [(number, window, view) for window in closer]
                    allowed[number] -= len(closer)
        return views

    def _look(self, windows: Sequence[tuple[Pixels, Window]]) -> list[View]:
        """Only windows of one shape share a batch, so that no result depends on its neighbours' padding."""
        by_shape, views = defaultdict(list), {}
        for number, (_, (x1, y1, x2, y2)) in enumerate(windows):
            by_shape[x2 - x1, y2 - y1].append(number)
        for size, numbers in by_shape.items():
            for first in range(0, len(numbers), self.batch_size):
                batch = {number: windows[number] for number in numbers[first : first + self.batch_size]}
                crops = [image[y1:y2, x1:x2] for image, (x1, y1, x2, y2) in batch.values()]
                sizes = self.card.min_size, self.card.max_size
                crops = [resize_shortest_edge(crop, *sizes, self.backend.resizes_quickly) for crop in crops]
                for (number, (_, window)), crop, found in zip(batch.items(), crops, self.backend(crops), strict=True):
                    stretch = np.divide(size, crop.shape[1::-1]).astype(np.float32)
                    views[number] = View(window, 1 / float(stretch.max()), _in_image(found, stretch, window))
        return [views[number] for number in range(len(windows))]


def _in_image(found: Fields, stretch: Floats, window: Window) -> Fields:
    scale, corner = np.tile(stretch, 2), np.array(window[:2] * 2, np.float32)
    moved = {name: values * scale + corner for name, values in found.items() if name.endswith("boxes")}
    if "visible_boxes" in moved:
        moved["visible_boxes"] = np.clip(moved["visible_boxes"], corner, np.array(window[2:] * 2, np.float32))
    return found | moved


def _people(found: Fields, pixels: Pixels, source: Picture) -> People:
    own: dict[str, Any] = {name: values for name, values in found.items() if name in _PEOPLE_FIELDS}
    extras = {name: values for name, values in found.items() if name not in own}
    return People(**own, size=(pixels.shape[1], pixels.shape[0]), source=source, extras=extras)


def _checked_threshold(threshold: float) -> float:
    if not 0 <= threshold <= 1:
        raise CrowdpedError(f"The score threshold must be from 0 to 1, not {threshold}.")
    return threshold


def _as_array(values: Any) -> Floats:
    """Other detectors give tensors, perhaps on a GPU."""
    return np.array(values.tolist() if hasattr(values, "tolist") else values, np.float32)


def _checked_boxes(boxes: Any, scores: Any, pixels: Pixels) -> tuple[Floats, Floats]:
    """Clipped to the image, as visible boxes are."""
    try:
        boxes = _as_array(boxes)
        boxes = boxes if boxes.size else boxes.reshape(0, 4)
        scores = np.ones(len(boxes), np.float32) if scores is None else _as_array(scores)
    except (ValueError, TypeError) as error:
        raise CrowdpedError(f"Give the boxes as (N, 4) numbers and the scores as (N,): {error}.") from None
    if boxes.shape[1:] != (4,) or scores.shape != boxes.shape[:1]:
        raise CrowdpedError(f"Give (N, 4) boxes and (N,) scores, not {boxes.shape} and {scores.shape}.")
    if len(boxes) > limits.MAX_DETECTIONS_PER_IMAGE:
        raise CrowdpedError(f"{len(boxes):,} boxes are over the limit of {limits.MAX_DETECTIONS_PER_IMAGE:,}.")
    if not (np.isfinite(boxes).all() and np.isfinite(scores).all()):
        raise CrowdpedError("A box or a score is not a finite number.")
    height, width = pixels.shape[:2]
    inside = np.clip(boxes, 0, np.array([width, height] * 2, np.float32))
    wrong = (boxes[:, 2:] < boxes[:, :2]).any(axis=1) | (boxes[:, :2] > (width, height)).any(axis=1)
    if wrong.any() or (len(boxes) and boxes.max() <= 1 < min(width, height)):
        raise CrowdpedError(
            f"The box {boxes[wrong.argmax()].tolist()} is not x1, y1, x2, y2 in the pixels of this {width}×{height} "
            "image. Is it x, y, w, h, or a share of the image?"
        )
    return inside, scores
