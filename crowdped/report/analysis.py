"""Where a detector's errors come from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Flags, Floats, Indices
from ..boxes import overlaps
from ..evaluation.curves import Ranking
from ..evaluation.jaccard import SCORE_THRESHOLDS, best_jaccard, jaccard_counts
from ..evaluation.matching import FALSE_POSITIVE, MatchedImage
from ..evaluation.protocols import Paired, Scorer, Scores, unusual_score_range, visibility
from ..formats.records import Truth

FALSE_POSITIVE_KINDS = ("duplicate", "badly placed", "between two people", "background")
NEAR_IOU, BETWEEN_IOU = 0.1, 0.25
# Where each range starts, after the first.
BINS = {"visibility": (0.2, 0.4, 0.65, 0.9), "height": (50, 75, 150, 300), "crowding": (0.1, 0.3, 0.5, 0.7)}


def _two_best_overlaps(boxes: Floats, people: Floats) -> Floats:
    """(2, N): each box's highest IoU, and its next highest."""
    iou = overlaps(boxes, np.vstack([people, np.zeros((2, 4))]))  # the empty boxes stand in for missing people
    iou.sort(axis=1)
    return iou[:, [-1, -2]].T


def false_positive_kinds(boxes: Floats, people: Floats, iou: float) -> Indices:
    """An index into ``FALSE_POSITIVE_KINDS`` for each box that matched nobody."""
    best, second = _two_best_overlaps(boxes, people)
    return np.select([best > iou, second >= BETWEEN_IOU, best >= NEAR_IOU], [0, 2, 1], default=3)


def found_people(image: MatchedImage, threshold: float) -> Flags:
    found = np.zeros(len(image.people), bool)
    found[image.outcome[(image.outcome >= 0) & (image.scores > threshold)]] = True
    return found


def false_positives(image: MatchedImage, threshold: float) -> Floats:
    return image.boxes[(image.outcome == FALSE_POSITIVE) & (image.scores > threshold)]


@dataclass
class Run:
    """One result file. Errors are counted at ``threshold``, the score where its JI is best."""

    name: str
    detections: Paired
    scores: Scores
    images: list[MatchedImage]
    ranking: Ranking
    threshold: float

    @classmethod
    def of(cls, name: str, detections: Paired, scorer: Scorer) -> "Run":
        scores = scorer(detections)
        images = [scorer.match(*pair, scorer.subsets[0]) for pair in zip(scorer.truth.images, detections, strict=True)]
        if (threshold := scores.score_threshold) is None:
            low, high = unusual_score_range(images) or (0, 1)
            thresholds = low + (high - low) * SCORE_THRESHOLDS
            thresholds[0] -= 1e-9 * abs(low)
            best = best_jaccard([jaccard_counts(image, scorer.iou, thresholds) for image in images], 1)[2]
            threshold = float(thresholds[best])
        return cls(name, detections, scores, images, Ranking(images), threshold)

    def false_positive_counts(self, iou: float) -> list[int]:
        kinds = [
            false_positive_kinds(false_positives(image, self.threshold), image.people, iou) for image in self.images
        ]
        return np.bincount(np.concatenate(kinds), minlength=len(FALSE_POSITIVE_KINDS)).tolist()

    def recall_by(self, truth: Truth, trait: str) -> tuple[Indices, Indices] | None:
        """The people found, and the people there are, in each range of ``BINS[trait]``; None if the truth lacks it."""
        values = []
        for image, matched in zip(truth.images, self.images, strict=True):
            boxes = image.boxes[matched.person_rows]
            if trait == "visibility":
                if (seen := visibility(image)) is None:
                    return None
                values.append(seen[matched.person_rows])
            elif trait == "height":
                values.append(boxes[:, 3] - boxes[:, 1])
            else:  # the best is the box itself
                values.append(_two_best_overlaps(boxes, boxes)[1])
        bins, ranges = np.digitize(np.concatenate(values), BINS[trait]), len(BINS[trait]) + 1
        found = np.concatenate([found_people(image, self.threshold) for image in self.images])
        return np.bincount(bins[found], minlength=ranges), np.bincount(bins, minlength=ranges)

    def worst_images(self, count: int) -> list[tuple[int, int, int]]:
        """The position, misses and false positives of the images with most errors."""
        errors = [
            (position, int((~found_people(image, self.threshold)).sum()), len(false_positives(image, self.threshold)))
            for position, image in enumerate(self.images)
        ]
        return sorted((each for each in errors if each[1] + each[2]), key=lambda each: -each[1] - each[2])[:count]


@dataclass
class Difference:
    metric: str
    value: float  # the second run's minus the first's, in points
    low: float
    high: float

    @property
    def is_clear(self) -> bool:
        return self.low > 0 or self.high < 0


def paired_bootstrap(
    first: Sequence[Ranking], second: Sequence[Ranking], protocol: str, resamples: int
) -> list[Difference]:
    """95% intervals for how two groups of runs, such as two methods' seeds, differ in mean AP and MR.

    Each resample draws the same images for all runs.
    """

    def mean_scores(rankings: Sequence[Ranking], repeats: Indices | None) -> Floats:
        curves = [ranking.curve(repeats) for ranking in rankings]
        return 100 * np.mean([[curve.average_precision(), curve.miss_rate(protocol)] for curve in curves], axis=0)

    def differences(repeats: Indices | None) -> Floats:
        return mean_scores(second, repeats) - mean_scores(first, repeats)

    images, rng = len(first[0].people_per_image), np.random.default_rng(0)
    samples = [differences(np.bincount(rng.integers(images, size=images), minlength=images)) for _ in range(resamples)]
    rows = zip(("AP", "MR"), differences(None), *np.percentile(samples, [2.5, 97.5], axis=0), strict=True)
    return [Difference(*row) for row in rows]
