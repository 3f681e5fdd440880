"""The CrowdHuman and CityPersons protocols, shared by the evaluator, `crowdped score` and the report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..arrays import Flags, Floats, Size
from ..boxes import area
from ..errors import CrowdpedError
from ..formats.records import ImageDetections, ImageTruth, Truth
from .coco_ap import coco_ap, coco_outcomes
from .curves import Ranking
from .jaccard import SCORE_THRESHOLDS, best_jaccard, jaccard_counts
from .matching import IGNORED, MatchedImage, Outcomes, match_image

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
    left_out: list[str] = field(default_factory=list)  # why a usual metric is missing
    counting_threshold: float | None = None

    def __str__(self) -> str:
        notes = {f"MR_{name}": f"  ({subset})" for name, subset in SUBSETS.items()}
        if self.score_threshold is not None:
            notes["JI"] = f"  (at score > {self.score_threshold:g})"
        lines = [f"{name:<14}{value:7.2f}{notes.get(name, '')}" for name, value in self.metrics.items()]
        return "\n".join(lines + self.left_out)


def clip(boxes: Floats, size: Size | None) -> Floats:
    if size is None:
        return boxes
    return np.minimum(np.maximum(boxes.T, 0.0, order="C"), [[size[0] - 1], [size[1] - 1], [size[0]], [size[1]]]).T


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


def match_crowdhuman(
    truth: ImageTruth, found: ImageDetections | None, visible: bool = False, iou: float = 0.5
) -> MatchedImage:
    size = truth.size or (found.size if found else None)
    if found and found.size not in (None, size):
        raise CrowdpedError(
            f"The image {truth.id!r} has the size {size} in the truth but {found.size} in the detections."
        )
    boxes, scores = _boxes_and_scores(truth, found, visible)
    wanted = clip(_wanted_boxes(truth, visible), size)
    return match_image(clip(boxes, size), scores, wanted, truth.ignore, iou, inclusive=False)


def _members(truth: ImageTruth, subset: Subset) -> Flags:
    if (seen := visibility(truth)) is None:
        raise CrowdpedError(
            "The CityPersons protocol picks people by how much of them is visible, which the truth does not say for "
            f"{truth.file_name!r}. Use --protocol crowdhuman."
        )
    members = ~truth.ignore
    for values, (low, high) in zip((truth.boxes[:, 3] - truth.boxes[:, 1], seen), subset, strict=True):
        members &= (values >= low) & (values <= high)
    return members


def match_citypersons(
    truth: ImageTruth, found: ImageDetections | None, visible: bool, iou: float, subset: Subset
) -> MatchedImage:
    boxes, scores = _boxes_and_scores(truth, found, visible)
    if found is not None and len(scores):
        keep = np.argsort(-scores, kind="stable")[:_CITYPERSONS_DETECTIONS]
        height = (found.boxes[keep, 3] - found.boxes[keep, 1]).round(9)
        low, high = subset.heights
        keep = keep[(height >= low / _CITYPERSONS_HEIGHT_MARGIN) & (height < high * _CITYPERSONS_HEIGHT_MARGIN)]
        boxes, scores = boxes[keep], scores[keep]
    return match_image(boxes, scores, _wanted_boxes(truth, visible), ~_members(truth, subset), iou, inclusive=True)


@dataclass
class Tally:
    """All that the scores need of one image. Images can be tallied apart, on any rank."""

    outcomes: dict[str, Outcomes]  # by subset, and under "coco" for COCO's AP
    jaccard: Floats | None = None


class Scorer:
    """Scores the full or the ``visible`` boxes, under the protocol that the truth's format implies by default.

    Truth that cannot be scored so is refused at once.
    """

    def __init__(self, truth: Truth, protocol: str | None = None, visible: bool = False, iou: float = 0.5) -> None:
        self.truth = truth
        self.protocol, self.visible, self.iou = protocol or truth.protocol, visible, iou
        if not truth.labelled:
            raise CrowdpedError(f"{truth.name} lists images but has no labels, so there is nothing to score against.")
        if all(image.ignore.all() for image in truth.images):
            raise CrowdpedError(f"The truth {truth.name} has no people in it, so there is nothing to score.")
        for image in truth.images:
            _wanted_boxes(image, visible)
        self._with_coco = truth.format in ("coco", "yolo", "voc", "mot") and visible != truth.knows("full")
        self.subsets = ["everyone"]
        if self.protocol == "citypersons":
            counts = {name: sum(_members(each, SUBSETS[name]).sum() for each in truth.images) for name in SUBSETS}
            if not counts["reasonable"]:
                raise CrowdpedError(
                    f"Nobody in {truth.name} is in CityPersons' reasonable subset ({SUBSETS['reasonable']}), so that "
                    "protocol has nothing to score. Use --protocol crowdhuman."
                )
            self.subsets = [name for name in SUBSETS if counts[name]]

    def __call__(self, detections: Paired) -> Scores:
        return self.scores([self.tally(*pair) for pair in zip(self.truth.images, detections, strict=True)])

    def match(self, image: ImageTruth, found: ImageDetections | None, subset: str) -> MatchedImage:
        if self.protocol == "crowdhuman":
            return match_crowdhuman(image, found, self.visible, self.iou)
        return match_citypersons(image, found, self.visible, self.iou, SUBSETS[subset])

    def tally(self, image: ImageTruth, found: ImageDetections | None) -> Tally:
        matched = {name: self.match(image, found, name) for name in self.subsets}
        tally = Tally({name: Outcomes(each.scores, each.outcome, each.people_count) for name, each in matched.items()})
        if self.protocol == "crowdhuman":
            tally.jaccard = jaccard_counts(matched["everyone"], self.iou)
        if self._with_coco:
            detections = _boxes_and_scores(image, found, self.visible)
            tally.outcomes["coco"] = coco_outcomes(*detections, _wanted_boxes(image, self.visible), image.ignore)
        return tally

    def scores(self, tallies: Sequence[Tally]) -> Scores:
        """From a tally for each image of the truth, in its order."""
        outcomes = {name: [tally.outcomes[name] for tally in tallies] for name in tallies[0].outcomes}
        curves = {name: Ranking(outcomes[name]).curve() for name in self.subsets}
        curve, scores = curves[self.subsets[0]], Scores({})
        if self.protocol == "citypersons":
            metrics = {f"MR_{name}": each.miss_rate(self.protocol) for name, each in curves.items()}
            metrics["AP"] = curve.average_precision()
            empty = [name for name in SUBSETS if name not in curves]
            scores.left_out = [f"No MR_{name}: nobody in the truth has {SUBSETS[name]}." for name in empty]
        else:
            everyone = outcomes[self.subsets[0]]
            counts = [tally.jaccard for tally in tallies if tally.jaccard is not None]
            jaccard, recall_there, best = best_jaccard(counts, sum(each.people_count for each in everyone))
            metrics = {"AP": curve.average_precision(), "MR": curve.miss_rate(self.protocol), "JI": jaccard}
            metrics |= {"Recall": curve.final_recall(), "RecallAtJI": recall_there}
            if unusual := unusual_score_range(everyone):
                del metrics["JI"], metrics["RecallAtJI"]
                scores.left_out = [
                    f"No JI or RecallAtJI: the scores run from {unusual[0]:g} to {unusual[1]:g}, and JI's thresholds "
                    "are for scores from 0 to 1."
                ]
            else:
                scores.score_threshold = float(SCORE_THRESHOLDS[best])
                scores.counting_threshold = counting_threshold(everyone)
        metrics |= coco_ap(outcomes["coco"]) if self._with_coco else {}
        scores.metrics = {name: 100 * value for name, value in metrics.items()}
        return scores


def counting_threshold(images: Sequence[Outcomes]) -> float | None:
    """The score at which the false people make up for the missed ones. None if too few are detected at any score."""
    scores = np.concatenate([image.scores[image.outcome != IGNORED] for image in images])
    if not 0 < (people := sum(image.people_count for image in images)) < len(scores):
        return None
    return round(float(np.sort(scores)[-people - 1 :][:2].mean()), 3)


def unusual_score_range(images: Sequence[Outcomes]) -> tuple[float, float] | None:
    """The lowest and the highest score, if they are not within 0 to 1."""
    ends = [end for image in images if len(image.scores) for end in (image.scores[0], image.scores[-1])]
    return (min(ends), max(ends)) if ends and (min(ends) < 0 or max(ends) > 1 + 1e-6) else None
