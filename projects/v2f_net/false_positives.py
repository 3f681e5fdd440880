"""Which false positives count against V2F-Net's MR that its baseline does not have?

MR reads a detector's curve up to one false positive an image, so only a run's most confident ones count, as many as
there are images. This sorts them by kind, and says what MR would be without each kind.
"""

import argparse
import math
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from crowdped.arrays import Floats
from crowdped.boxes import overlaps
from crowdped.errors import CrowdpedError
from crowdped.evaluation.curves import Ranking
from crowdped.evaluation.inputs import Inputs, read_inputs
from crowdped.evaluation.matching import FALSE_POSITIVE, IGNORED, MatchedImage
from crowdped.report.analysis import FALSE_POSITIVE_KINDS, Run, false_positive_kinds

PIECE, WRONG_BODY = "piece of a person already found", "right visible box, wrong full box"
KINDS = (PIECE, WRONG_BODY, *FALSE_POSITIVE_KINDS)
PIECE_SHARE = 0.7  # of a detection's visible box that lies inside the person's
SAME_IOU = 0.5


@dataclass
class Mistake:
    image: int
    rank: int  # among the image's detections, by falling score
    score: float
    box: Floats
    kind: str


def kind_of(image: MatchedImage, rank: int, visible: Floats | None, true_visible: Floats) -> str:
    """By the detection's ``visible`` box where that tells more, and otherwise as in the error report."""
    if visible is not None and len(true_visible):
        fit = overlaps(visible[None], true_visible)[0]
        person = fit.argmax()
        already_found = person in image.outcome[:rank]
        if already_found and overlaps(visible[None], true_visible, over_union=False)[0, person] >= PIECE_SHARE:
            return PIECE
        if not already_found and fit[person] > SAME_IOU:
            return WRONG_BODY
    return FALSE_POSITIVE_KINDS[false_positive_kinds(image.boxes[rank : rank + 1], image.people, SAME_IOU)[0]]


def mistakes_of(run: Run, inputs: Inputs) -> list[Mistake]:
    """All of the run's false positives, the most confident first."""
    mistakes = []
    for position, (truth, found, image) in enumerate(zip(inputs.truth.images, run.detections, run.images, strict=True)):
        if found is None:
            continue
        if truth.visible_boxes is None and len(image.people):
            raise CrowdpedError("This needs truth with both boxes of each person.")
        true_visible = np.zeros((0, 4)) if truth.visible_boxes is None else truth.visible_boxes[image.person_rows]
        order = np.argsort(-found.scores, kind="stable")
        for rank in np.flatnonzero(image.outcome == FALSE_POSITIVE).tolist():
            visible = None if found.visible_boxes is None else found.visible_boxes[order[rank]]
            kind = kind_of(image, rank, visible, true_visible)
            mistakes.append(Mistake(position, rank, image.scores[rank], image.boxes[rank], kind))
    return sorted(mistakes, key=lambda mistake: -mistake.score)


def until_recall(run: Run, mistakes: list[Mistake], percent: float) -> list[Mistake]:
    """Those that are more confident than the detection with which the run has found this share of the people."""
    hits = np.sort(np.concatenate([image.scores[image.outcome >= 0] for image in run.images]))[::-1]
    needed = math.ceil(percent * sum(image.people_count for image in run.images) / 100)
    if not 0 < needed <= len(hits):
        raise CrowdpedError(f"--recall must be above 0, and no more than each run reaches, not {percent:g}.")
    return [each for each in mistakes if each.score > hits[needed - 1]]


def not_among(mistakes: list[Mistake], others: list[Mistake]) -> list[Mistake]:
    """Those that none of the ``others`` overlaps."""
    boxes: dict[int, list[Floats]] = {}
    for other in others:
        boxes.setdefault(other.image, []).append(other.box)
    return [
        each
        for each in mistakes
        if each.image not in boxes or overlaps(each.box[None], np.array(boxes[each.image])).max() <= SAME_IOU
    ]


def miss_rate_without(run: Run, mistakes: list[Mistake]) -> float:
    images = [replace(image, outcome=image.outcome.copy()) for image in run.images]
    for each in mistakes:
        images[each.image].outcome[each.rank] = IGNORED
    return 100 * Ranking(images).curve().miss_rate("crowdhuman")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=Path, help="a run's folder or a result file")
    parser.add_argument("model", type=Path, help="the same for a model that gives visible boxes")
    parser.add_argument("--gt", help="the truth (default: what the baseline was scored against)")
    parser.add_argument("--recall", type=float, metavar="PERCENT", help="count until each run has found this share")
    parser.add_argument("--list", type=int, default=10, metavar="N", help="name the N most confident new ones")
    args = parser.parse_args()

    inputs = read_inputs(args.gt, [args.baseline, args.model], protocol="crowdhuman")
    baseline, model = (Run.of("", detections, inputs.scorer) for detections in inputs.runs)
    everything = mistakes_of(model, inputs)
    theirs, ours = (
        mistakes[: len(inputs.truth.images)] if args.recall is None else until_recall(run, mistakes, args.recall)
        for run, mistakes in ((baseline, mistakes_of(baseline, inputs)), (model, everything))
    )
    new = not_among(ours, theirs)

    print(f"MR: baseline {baseline.scores.metrics['MR']:.1f}, model {model.scores.metrics['MR']:.1f}\n")
    print("| Kind | Baseline | Model | Of those, not in the baseline | The model's MR without this kind |")
    print("|---|---|---|---|---|")
    for kind in KINDS:
        counts = [str(sum(each.kind == kind for each in group)) for group in (theirs, ours, new)]
        without = miss_rate_without(model, [each for each in everything if each.kind == kind])
        print(f"| {kind} | {' | '.join(counts)} | {without:.1f} |")
    print("\nThe first two kinds need visible boxes. A run without them has such errors among the other kinds.\n")
    for each in new[: args.list]:
        print(f"{inputs.truth.images[each.image].id}  {each.score:.3f}  {each.box.round().tolist()}  {each.kind}")


if __name__ == "__main__":
    try:
        main()
    except CrowdpedError as error:
        sys.exit(f"Error: {error}")
