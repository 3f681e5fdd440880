"""Score each row's runs, and compare the rows with the first."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...evaluation.curves import Ranking
from ...evaluation.inputs import read_inputs, result_file
from ...evaluation.protocols import Scorer
from ...formats.readers import read_detections
from ...formats.records import Truth
from ..analysis import Difference, Run, paired_bootstrap
from .rows import ResultRow, Row


@dataclass
class ScoredRow:
    row: Row
    metrics: list[dict[str, float]] = field(default_factory=list)  # of each run
    rankings: list[Ranking] = field(default_factory=list)
    protocol: str = ""
    task: object = None  # rows can be compared image by image only if this is equal
    differences: list[Difference] = field(default_factory=list)  # from the first row


def score_row(row: Row, results: Sequence[Path], truth: Truth | str) -> ScoredRow:
    """Against a test set that training has loaded, or the truth that `crowdped score --gt` would read."""
    if not results:
        return ScoredRow(row)
    categories, ids = ([row.category] if row.category else [], row.ids) if isinstance(row, ResultRow) else ([], "")
    if isinstance(truth, str):
        inputs = read_inputs(truth, results, boxes=row.boxes, iou=row.iou, result_categories=categories, result_ids=ids)
        truth, scorer, detections = inputs.truth, inputs.scorer, inputs.runs
    else:
        scorer = Scorer(truth, visible=row.boxes == "visible" if row.boxes else not truth.knows("full"), iou=row.iou)
        detections = [read_detections(result_file(path, truth.name), truth, categories, ids) for path in results]
    runs = [Run.of(row.name, each, scorer) for each in detections]
    people = [(image.id, image.boxes.tobytes(), image.ignore.tobytes()) for image in truth.images]
    task = people, scorer.protocol, scorer.visible, scorer.iou
    return ScoredRow(row, [run.scores.metrics for run in runs], [run.ranking for run in runs], scorer.protocol, task)


def compare_with_first(table: Sequence[ScoredRow], resamples: int) -> None:
    first = table[0]
    for scored in table[1:]:
        if first.rankings and scored.task == first.task:
            scored.differences = paired_bootstrap(first.rankings, scored.rankings, first.protocol, resamples)
