"""The scoring protocols as a Detectron2 ``DatasetEvaluator``."""

import json
import logging
from collections.abc import Iterable, Sequence
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2.evaluation import DatasetEvaluator
from detectron2.structures import Instances
from detectron2.utils import comm

from .. import limits
from ..arrays import Floats
from ..data.catalog import Dataset, load_dataset
from ..files import replacing, write_text
from ..formats import coco, odgt
from ..formats.records import ImageDetections, as_written
from .protocols import Scorer, Tally

logger = logging.getLogger(__name__)


def _writable(values: torch.Tensor) -> Floats:
    """A wild box early in training is a false positive, and no reason to end the run."""
    largest = limits.MAX_COORDINATE / 2
    return values.detach().float().nan_to_num().clamp_(-largest, largest).cpu().numpy()


def _detections(image_id: str, people: Instances) -> ImageDetections:
    if people.has("pred_classes") and people.pred_classes.any():  # a model of several classes has the person first
        people = people[people.pred_classes == 0]
    found = ImageDetections(image_id, _writable(people.pred_boxes.tensor), _writable(people.scores))
    found.visible_boxes = _writable(people.pred_visible_boxes.tensor) if people.has("pred_visible_boxes") else None
    for boxes in (each for each in (found.boxes, found.visible_boxes) if each is not None):
        for start in (0, 1):  # a box that is inside out could not be read back
            np.maximum(boxes[:, start], boxes[:, start + 2], out=boxes[:, start + 2])
    found.size = people.image_size[::-1]
    return found


def _write(path: Path, pieces: Iterable[str]) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(pieces)


class CrowdEvaluator(DatasetEvaluator):
    """Gives the full boxes' scores under ``bbox`` and the visible boxes' under ``visible``, where the labels have them.

    Writes ``detections.odgt`` and ``scores.json`` into ``output_dir`` and, unless the truth is an ``.odgt`` file, also
    a COCO result list, ``detections.json``. A data set with no labels gets the files and no scores.
    """

    def __init__(self, dataset: str | Dataset, output_dir: str | PathLike[str] | None = None) -> None:
        dataset = load_dataset(dataset) if isinstance(dataset, str) else dataset
        self._truth = truth = dataset.truth
        self._images = {image.id: image for image in truth.images}
        self._about = {"dataset": dataset.arguments}
        kinds = [kind for kind in ("full", "visible") if truth.knows(kind)] if truth.labelled else []
        self._scorers = {"bbox" if kind == "full" else kind: Scorer(truth, visible=kind == "visible") for kind in kinds}
        self.output_dir = None if output_dir is None else Path(output_dir)
        self.score_threshold: float | None = None  # where JI was best
        self.counting_threshold: float | None = None  # where the count was right
        self.reset()

    def reset(self) -> None:
        self._done: dict[str, tuple[ImageDetections, dict[str, Tally]]] = {}

    def process(self, inputs: Sequence[dict[str, Any]], outputs: Sequence[dict[str, Any]]) -> None:
        """Each rank matches its own images, which leaves the first little to do while the others wait."""
        for sample, output in zip(inputs, outputs, strict=True):
            found = _detections(str(sample.get("image_id", sample["file_name"])), output["instances"])
            rounded = as_written(found)  # so that `crowdped score` gives the same figures
            kinds = list(self._scorers)[: 1 if found.visible_boxes is None else 2]
            tallies = {kind: self._scorers[kind].tally(self._images[found.id], rounded) for kind in kinds}
            if self._truth.format != "odgt":  # IDs such as 1, 2, 3 would also fit another data set
                found.file_name = self._images[found.id].file_name
            self._done[found.id] = found, tallies

    def evaluate(self) -> dict[str, dict[str, float]]:
        shards = comm.gather(self._done)
        if not comm.is_main_process():
            return {}
        done = {image_id: each for shard in shards for image_id, each in shard.items()}
        if self.output_dir is not None:
            self._write_detections(self.output_dir, [done[key][0] for key in self._images if key in done])

        results: dict[str, dict[str, float]] = {}
        for kind, scorer in self._scorers.items():
            if results and not (done and all(kind in tallies for _, tallies in done.values())):
                continue
            scores = scorer.scores(
                [done[key][1][kind] if key in done else scorer.tally(each, None) for key, each in self._images.items()]
            )
            logger.info("Scores on %s, %s boxes:\n%s", self._truth.name, "full" if kind == "bbox" else kind, scores)
            if not results:
                self.score_threshold, self.counting_threshold = scores.score_threshold, scores.counting_threshold
            results[kind] = scores.metrics
        if not results:
            logger.info(
                "%s has no labels to score against. Its detections are in %s", self._truth.name, self.output_dir
            )
        if self.output_dir is not None:
            write_text(self.output_dir / "scores.json", json.dumps(results | {"scored": self._about}, indent=2) + "\n")
        return results

    def _write_detections(self, folder: Path, detections: list[ImageDetections]) -> None:
        _write(folder / "detections.odgt", map(odgt.detection_line, detections))
        if self._truth.format != "odgt":
            category = (self._truth.person_categories or ["1"])[0]
            texts = (coco.results_text(found, category) for found in detections if len(found.scores))
            _write(
                folder / "detections.json", chain("[", (",\n" * (at > 0) + text for at, text in enumerate(texts)), "]")
            )
