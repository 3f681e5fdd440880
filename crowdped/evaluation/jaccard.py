"""CrowdHuman's Jaccard index."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..data.records import Floats
from .matching import MatchedImage, overlaps

SCORE_THRESHOLDS = np.arange(10) / 10


def _counts(image: MatchedImage, iou_threshold: float) -> Floats:
    """At each score threshold: the size of the best matching, the people and the detections that count."""
    detection, person, iou = image.edges
    rows, row_of_edge = np.unique(detection, return_inverse=True)  # only these detections can match
    weights = np.zeros((len(rows), len(image.people)))
    weights[row_of_edge, person] = iou
    person_counts = ~(overlaps(image.people, image.regions, over_union=False) > iou_threshold).any(axis=1)

    kept = np.searchsorted(-image.scores, -SCORE_THRESHOLDS, side="left")
    solved = {0: (0, 0, 0)}
    rows_kept = np.searchsorted(rows, kept).tolist()
    for count in set(rows_kept) - {0}:
        row, column = linear_sum_assignment(weights[:count], maximize=True)
        real = weights[row, column] > 0
        # Whatever lies in an ignore region counts only if it is matched.
        solved[count] = (
            int(np.count_nonzero(real)),
            int(np.count_nonzero(real & ~person_counts[column])),
            int(np.count_nonzero(real & image.covered[rows[row]])),
        )
    counts = np.array([solved[count] for count in rows_kept], dtype=float)
    counts[:, 1] += person_counts.sum()
    counts[:, 2] += np.concatenate([[0], np.cumsum(~image.covered)])[kept]
    return counts


def best_jaccard(images: Sequence[MatchedImage], iou_threshold: float) -> tuple[float, float, float]:
    """The best JI, the recall there, and its score threshold."""
    matched, people, detections = np.stack([_counts(image, iou_threshold) for image in images]).transpose(2, 0, 1)
    union = people + detections - matched
    jaccard = (matched / np.maximum(union, 1)).sum(axis=0) / np.maximum((union > 0).sum(axis=0), 1)
    best = int(jaccard.argmax())
    recall = matched[:, best].sum() / max(sum(len(image.people) for image in images), 1)
    return float(jaccard[best]), float(recall), float(SCORE_THRESHOLDS[best])
