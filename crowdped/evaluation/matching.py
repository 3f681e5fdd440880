"""Match one image's detections to its people."""

from dataclasses import dataclass

import numpy as np

from ..data.records import Flags, Floats, Indices

FALSE_POSITIVE, IGNORED = -1, -2
_BLOCK = 2**20  # overlaps held at once


def area(boxes: Floats) -> Floats:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(a: Floats, b: Floats) -> Floats:
    """The area shared by boxes whose leading dimensions broadcast."""
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def overlaps(boxes: Floats, others: Floats, over_union: bool = True) -> Floats:
    """The (N, M) IoU or, without ``over_union``, the share of each of ``boxes`` that the other covers."""
    result = np.empty((len(boxes), len(others)))
    rows = max(1, _BLOCK // max(1, len(others)))
    for start in range(0, len(boxes), rows):
        block = boxes[start : start + rows, None]
        shared = intersection(block, others)
        whole = area(block) + area(others) - shared if over_union else area(block)
        np.divide(shared, np.maximum(whole, 1e-12), out=result[start : start + rows])
    return result


@dataclass
class MatchedImage:
    """An image as a protocol sees it. Its D detections are sorted by falling score."""

    boxes: Floats  # (D, 4)
    scores: Floats  # (D,)
    people: Floats  # (P, 4)
    regions: Floats  # (M, 4)
    person_rows: Indices  # (P,), each person's row in the truth
    edges: tuple[Indices, Indices, Floats]  # the detection, person and IoU of each pair that may match
    covered: Flags  # (D,), inside an ignore region
    outcome: Indices  # (D,), the person matched, FALSE_POSITIVE or IGNORED


def match_image(
    boxes: Floats, scores: Floats, truth: Floats, ignore: Flags, threshold: float, inclusive: bool
) -> MatchedImage:
    """By falling score, a detection takes the free person with the highest IoU over ``threshold``.

    Failing that it is dropped if an ignore region covers that share of it, and is otherwise false.
    """
    order = np.argsort(-scores, kind="stable")
    boxes, people, regions = boxes[order], truth[~ignore], truth[ignore]
    reaches = np.greater_equal if inclusive else np.greater
    iou = overlaps(boxes, people)
    detection, person = np.nonzero(reaches(iou, threshold))
    edges = detection, person, iou[detection, person]
    covered = reaches(overlaps(boxes, regions, over_union=False), threshold).any(axis=1)

    outcome = np.where(covered, IGNORED, FALSE_POSITIVE)
    # Of two people who fit equally well, CrowdDet's evaluator takes the first and CityPersons' the last.
    by_preference = np.lexsort((-person if inclusive else person, -edges[2], detection))
    finder: dict[int, int] = {}
    last = -1
    for candidate, wanted in zip(detection[by_preference].tolist(), person[by_preference].tolist(), strict=True):
        if candidate != last and wanted not in finder:
            finder[wanted] = last = candidate
    outcome[list(finder.values())] = list(finder)
    return MatchedImage(boxes, scores[order], people, regions, np.flatnonzero(~ignore), edges, covered, outcome)
