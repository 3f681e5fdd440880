"""AP, MR and recall from matched detections."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..data.records import Floats, Indices
from .matching import IGNORED, MatchedImage

REFERENCE_FPPI = np.array([0.01, 0.0178, 0.0316, 0.0562, 0.1, 0.1778, 0.3162, 0.5623, 1.0])


@dataclass
class Curve:
    """One point for each detection, by falling score."""

    recall: Floats
    precision: Floats
    fppi: Floats

    def final_recall(self) -> float:
        return float(self.recall[-1]) if len(self.recall) else 0.0

    def average_precision(self) -> float:
        """Trapezoids under the raw points, from the first one on."""
        return float((np.diff(self.recall) * (self.precision[1:] + self.precision[:-1])).sum() / 2)

    def miss_rate(self, protocol: str) -> float:
        """The geometric mean of the miss rate at nine rates of false positives per image."""
        if protocol == "crowdhuman":  # the first point at or past the reference, else the last
            point = np.minimum(np.searchsorted(self.fppi, REFERENCE_FPPI, side="left") + 1, len(self.fppi))
        else:  # the last point at or before it, else nothing found
            point = np.searchsorted(self.fppi, REFERENCE_FPPI, side="right")
        missed = 1 - np.concatenate([[0.0], self.recall])[point]
        return float(missed.prod() ** (1 / len(missed)))


class Ranking:
    """All the detections of a data set that count, by falling score."""

    def __init__(self, images: Sequence[MatchedImage]) -> None:
        outcome = np.concatenate([image.outcome for image in images])
        order = np.argsort(-np.concatenate([image.scores for image in images]), kind="stable")
        order = order[outcome[order] != IGNORED]
        self._correct = outcome[order] >= 0
        self._image = np.repeat(np.arange(len(images)), [len(image.scores) for image in images])[order]
        self.people_per_image = np.array([len(image.people) for image in images])

    def curve(self, repeats: Indices | None = None) -> Curve:
        """``repeats`` counts each image that many times, as a bootstrap sample does."""
        repeats = np.ones_like(self.people_per_image) if repeats is None else repeats
        correct = np.repeat(self._correct, repeats[self._image])
        found, seen = np.cumsum(correct), np.arange(1, len(correct) + 1)
        return Curve(found / max(int(repeats @ self.people_per_image), 1), found / seen, (seen - found) / repeats.sum())
