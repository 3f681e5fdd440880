"""CrowdHuman's Jaccard index."""

from collections.abc import Sequence

import numpy as np

from ..data.records import Floats
from .matching import MatchedImage, most_covered, overlaps

SCORE_THRESHOLDS = np.arange(10) / 10


def _costs(iou: Floats, threshold: float) -> Floats:
    iou *= iou > threshold
    return np.negative(iou, out=iou)


def jaccard_counts(image: MatchedImage, iou_threshold: float, score_thresholds: Floats = SCORE_THRESHOLDS) -> Floats:
    """At each score threshold: the size of the best matching, the people and the detections that count."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and CityPersons' protocol needs none

    rows, hidden = image.candidates, most_covered(image.people, image.regions) > iou_threshold
    known = None if image.iou is None else _costs(image.iou.take(rows, axis=1), iou_threshold)
    covered = image.covered[rows]

    def solve(count: int) -> tuple[int, int, int]:
        # The largest images' costs fit in memory only once, so SciPy gets them in a form that it need not copy.
        costs = (
            _costs(overlaps(image.boxes[rows[:count]], image.people), iou_threshold).T
            if known is None
            else known[:, :count]
        )
        person, row = linear_sum_assignment(costs) if count > len(costs) else linear_sum_assignment(costs.T)[::-1]
        real = costs[person, row] < 0
        # Whatever lies in an ignore region counts only if it is matched.
        return tuple(map(np.count_nonzero, (real, real & hidden[person], real & covered[row])))  # type: ignore[return-value]

    kept = np.searchsorted(-image.scores, -score_thresholds, side="left")
    rows_kept = np.searchsorted(rows, kept).tolist()
    solved = {count: solve(count) if count else (0, 0, 0) for count in set(rows_kept)}
    counts = np.array([solved[count] for count in rows_kept], dtype=float)
    counts[:, 1] += len(hidden) - np.count_nonzero(hidden)
    counts[:, 2] += kept - np.searchsorted(np.flatnonzero(image.covered), kept)
    return counts


def best_jaccard(counts: Sequence[Floats], everyone: int) -> tuple[float, float, int]:
    """The best JI over the images' ``counts``, the recall there, and the position of its score threshold."""
    matched, people, detections = np.stack(counts).transpose(2, 0, 1)
    union = people + detections - matched
    jaccard = (matched / np.maximum(union, 1)).sum(axis=0) / np.maximum((union > 0).sum(axis=0), 1)
    best = int(jaccard.argmax())
    return float(jaccard[best]), float(matched[:, best].sum() / max(everyone, 1)), best
