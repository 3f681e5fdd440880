"""The CrowdHuman and CityPersons protocols, shared by the evaluator, `crowdped score` and the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.records import Floats, ImageDetections, ImageTruth, Size, Truth
from ..errors import CrowdpedError
from .curves import Ranking
from .jaccard import best_jaccard
from .matching import MatchedImage, area, match_image

Paired = Sequence[ImageDetections | None]  # one entry for each image of the truth


class Subset(NamedTuple):
    heights: tuple[float, float]
    visibility: tuple[float, float]

    def __str__(self) -> str:
        spans = [f"≥ {low:g}" if high == np.inf else f"{low:g}–{high:g}" for low, high in self]
        return f"height {spans[0]}, visibility {spans[1]}"


SUBSETS = {
    "reasonable": Subset((50, np.inf), (0.65, np.inf)),
    "small": Subset((50, 75), (0.65, np.inf)),
    "heavy": Subset((50, np.inf), (0.2, 0.65)),
    "all": Subset((20, np.inf), (0.2, np.inf)),
}
_CITYPERSONS_DETECTIONS, _CITYPERSONS_HEIGHT_MARGIN = 1000, 1.25


@dataclass
class Scores:
    metrics: dict[str, float]  # in percent
    score_threshold: float | None = None  # where JI is best

    def __str__(self) -> str:
        notes = {f"MR_{name}": f"  ({subset})" for name, subset in SUBSETS.items()}
        if self.score_threshold is not None:
            notes["JI"] = f"  (at score > {self.score_threshold:g})"
        return "\n".join(f"{name:<14}{value:7.2f}{notes.get(name, '')}" for name, value in self.metrics.items())


def clip(boxes: Floats, size: Size | None) -> Floats:
    return boxes if size is None else np.clip(boxes, 0, (size[0] - 1, size[1] - 1, *size))


def visibility(truth: ImageTruth) -> Floats | None:
    """The share of each person that is seen, if the labels tell."""
    if truth.visible_boxes is not None:
        return area(truth.visible_boxes) / np.maximum(area(truth.boxes), 1e-12)
    return np.ones(len(truth.boxes)) if truth.ignore.all() else truth.visibility


def _wanted_boxes(truth: ImageTruth, visible: bool) -> Floats:
    kind = "visible" if visible else "full"
    if truth.known_boxes not in (kind, "both") and not truth.ignore.all():
        raise CrowdpedError(
            f"The truth has no {kind} boxes to score against: the people in {truth.file_name!r} have only "
            f"{truth.known_boxes} ones. If its boxes are {kind} ones, say so with --gt-boxes {kind}."
        )
    return truth.visible_boxes if visible and truth.visible_boxes is not None else truth.boxes


def _boxes_and_scores(truth: ImageTruth, found: ImageDetections | None, visible: bool) -> tuple[Floats, Floats]:
    if found is None or not len(found.scores):
        return np.zeros((0, 4)), np.zeros(0)
    if not visible or (found.visible_boxes is None and truth.only_visible):  # one box on both sides
        return found.boxes, found.scores
    if found.visible_boxes is None:
        raise CrowdpedError(f"The detections for {found.id!r} have no visible boxes (vbox or vis_bbox) to score.")
    return found.visible_boxes, found.scores


def _match_crowdhuman(truth: ImageTruth, found: ImageDetections | None, visible: bool, iou: float) -> MatchedImage:
    size = truth.size or (found.size if found else None)
    if found and found.size not in (None, size):
        raise CrowdpedError(
            f"The image {truth.id!r} has the size {size} in the truth but {found.size} in the detections."
        )
    boxes, scores = _boxes_and_scores(truth, found, visible)
    wanted = clip(_wanted_boxes(truth, visible), size)
    return match_image(clip(boxes, size), scores, wanted, truth.ignore, iou, inclusive=False)


def _match_citypersons(
    truth: ImageTruth, found: ImageDetections | None, visible: bool, iou: float, subset: Subset
) -> MatchedImage:
    boxes, scores = _boxes_and_scores(truth, found, visible)
    if found is not None and len(scores):
        keep = np.argsort(-scores, kind="stable")[:_CITYPERSONS_DETECTIONS]
        height = (found.boxes[keep, 3] - found.boxes[keep, 1]).round(9)
        low, high = subset.heights
        keep = keep[(height >= low / _CITYPERSONS_HEIGHT_MARGIN) & (height < high * _CITYPERSONS_HEIGHT_MARGIN)]
        boxes, scores = boxes[keep], scores[keep]
    ignore, seen = truth.ignore.copy(), visibility(truth)
    if seen is None:
        raise CrowdpedError(
            "The CityPersons protocol picks people by how much of them is visible, which the truth does not say for "
            f"{truth.file_name!r}. Use --protocol crowdhuman."
        )
    for values, (low, high) in zip((truth.boxes[:, 3] - truth.boxes[:, 1], seen), subset, strict=True):
        ignore |= (values < low) | (values > high)
    return match_image(boxes, scores, _wanted_boxes(truth, visible), ignore, iou, inclusive=True)


def match_dataset(
    truth: Truth, detections: Paired, protocol: str, visible: bool = False, iou: float = 0.5, subset: str = "reasonable"
) -> list[MatchedImage]:
    pairs = zip(truth.images, detections, strict=True)
    if protocol == "crowdhuman":
        return [_match_crowdhuman(*pair, visible, iou) for pair in pairs]
    return [_match_citypersons(*pair, visible, iou, SUBSETS[subset]) for pair in pairs]


def score(
    truth: Truth, detections: Paired, protocol: str | None = None, visible: bool = False, iou: float = 0.5
) -> Scores:
    """Score the full or the ``visible`` boxes, under the protocol that the truth's format implies by default."""
    protocol = protocol or truth.protocol
    if all(image.ignore.all() for image in truth.images):
        raise CrowdpedError("The truth has no people in it, so there is nothing to score.")
    if protocol == "citypersons":
        rankings = {name: Ranking(match_dataset(truth, detections, protocol, visible, iou, name)) for name in SUBSETS}
        curves = {name: ranking.curve() for name, ranking in rankings.items()}
        metrics = {f"MR_{name}": curve.miss_rate(protocol) for name, curve in curves.items()}
        return Scores(_percent(metrics | {"AP": curves["reasonable"].average_precision()}))
    images = match_dataset(truth, detections, protocol, visible, iou)
    curve = Ranking(images).curve()
    jaccard, recall_there, threshold = best_jaccard(images, iou)
    metrics = {
        "AP": curve.average_precision(),
        "MR": curve.miss_rate(protocol),
        "JI": jaccard,
        "Recall": curve.final_recall(),
        "RecallAtJI": recall_there,
    }
    return Scores(_percent(metrics), threshold)


def _percent(metrics: dict[str, float]) -> dict[str, float]:
    return {name: 100 * value for name, value in metrics.items()}
