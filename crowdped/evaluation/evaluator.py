"""The scoring protocols as a Detectron2 ``DatasetEvaluator``."""

import json
import logging
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from detectron2.evaluation import DatasetEvaluator
from detectron2.structures import Boxes
from detectron2.utils import comm

from .. import limits
from ..data import coco, odgt
from ..data.catalog import Dataset, load_dataset
from ..data.records import Floats, ImageDetections, detection_objects, image_detections
from ..files import replacing, write_text
from .coco_ap import coco_ap
from .protocols import score

logger = logging.getLogger(__name__)


def _number_if_possible(text: str) -> int | str:
    return int(text) if text.isdecimal() and str(int(text)) == text else text


def _writable(boxes: Boxes) -> Floats:
    """A wild box early in training is a false positive, and no reason to end the run."""
    return boxes.tensor.nan_to_num().clamp(-limits.MAX_COORDINATE / 2, limits.MAX_COORDINATE / 2).numpy()


class CrowdEvaluator(DatasetEvaluator):
    """Gives the full boxes' scores under ``bbox`` and the visible boxes' under ``visible``, where the labels have them.

    Writes ``detections.odgt`` and ``scores.json`` into ``output_dir``, and for CityPersons and
    COCO truth also their own result format, ``detections.json``.
    """

    def __init__(
        self,
        dataset: str | Dataset,
        output_dir: str | PathLike[str] | None = None,
        about: Mapping[str, Any] | None = None,
    ) -> None:
        """``about`` goes into ``scores.json``, under ``scored``, beside the data set."""
        dataset = load_dataset(dataset) if isinstance(dataset, str) else dataset
        self._name, self._truth = dataset.name, dataset.truth()
        self._about = {"dataset": dataset.arguments, **(about or {})}
        self._output_dir = None if output_dir is None else Path(output_dir)
        self.score_threshold: float | None = None  # where JI was best
        self.reset()

    def reset(self) -> None:
        self._found: dict[str, ImageDetections] = {}

    def process(self, inputs: Sequence[dict[str, Any]], outputs: Sequence[dict[str, Any]]) -> None:
        for sample, output in zip(inputs, outputs, strict=True):
            people = output["instances"].to("cpu")
            if people.has("pred_classes"):  # a model of several classes has the person first
                people = people[people.pred_classes == 0]
            image_id = str(sample.get("image_id", sample["file_name"]))
            found = ImageDetections(image_id, _writable(people.pred_boxes), people.scores.nan_to_num().numpy())
            if people.has("pred_visible_boxes"):
                found.visible_boxes = _writable(people.pred_visible_boxes)
            # Rounded as in the file, so that `crowdped score` gives the same figures.
            rounded = image_detections(image_id, detection_objects(found, "box", "vbox"), "box", "vbox")
            rounded.size = people.image_size[::-1]
            rounded.visible_boxes = None if found.visible_boxes is None else rounded.visible_boxes
            self._found[image_id] = rounded

    def evaluate(self) -> dict[str, dict[str, float]]:
        shards = comm.gather(self._found)
        if not comm.is_main_process():
            return {}
        by_id = {image_id: found for shard in shards for image_id, found in shard.items()}
        detections = [by_id.get(image.id) for image in self._truth.images]
        present = [found for found in detections if found is not None]
        if self._output_dir is not None:
            self._write_detections(self._output_dir, present)

        scores = {"bbox": score(self._truth, detections)} if self._truth.knows("full") else {}
        if scores and self._truth.format == "coco":
            scores["bbox"].metrics |= coco_ap(self._truth, detections)
        if not scores or (self._truth.knows("visible") and present and present[0].visible_boxes is not None):
            scores["visible"] = score(self._truth, detections, visible=True)
        for kind, result in scores.items():
            logger.info("Scores on %s, %s boxes:\n%s", self._name, "full" if kind == "bbox" else kind, result)
        self.score_threshold = next(iter(scores.values())).score_threshold
        results = {kind: result.metrics for kind, result in scores.items()}
        if self._output_dir is not None:
            write_text(self._output_dir / "scores.json", json.dumps(results | {"scored": self._about}, indent=2) + "\n")
        return results

    def _write_detections(self, folder: Path, detections: list[ImageDetections]) -> None:
        with replacing(folder / "detections.odgt") as scratch, scratch.open("w", encoding="utf-8") as file:
            file.writelines(map(odgt.detection_line, detections))
        if self._truth.format != "odgt":
            category = _number_if_possible((self._truth.person_categories or ["1"])[0])
            objects = (coco.result_objects(found, _number_if_possible(found.id), category) for found in detections)
            write_text(folder / "detections.json", json.dumps([entry for entries in objects for entry in entries]))
