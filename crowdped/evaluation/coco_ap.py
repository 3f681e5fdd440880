"""COCO's AP through pycocotools."""

import io
from contextlib import redirect_stdout
from typing import Any

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from .. import limits
from ..data.records import Floats, Truth, as_xywh
from .protocols import Paired


def _index(images: int, groups: list[tuple[int, Floats, str, list[Any]]]) -> COCO:
    annotations: list[dict[str, Any]] = []
    for image, boxes, key, values in groups:
        for box, value in zip(as_xywh(boxes).tolist(), values, strict=True):
            shared = {"id": len(annotations) + 1, "image_id": image, "category_id": 1, "area": box[2] * box[3]}
            annotations.append(shared | {"bbox": box, key: value})
    index = COCO()
    index.dataset = {
        "images": [{"id": i} for i in range(images)],
        "categories": [{"id": 1}],
        "annotations": annotations,
    }
    index.createIndex()
    return index


def coco_ap(truth: Truth, detections: Paired) -> dict[str, float]:
    """AP over IoU 0.5 to 0.95, at 0.5 and at 0.75, in percent, without the cap of 100 detections an image."""
    wanted = [(i, image.boxes, "iscrowd", image.ignore.tolist()) for i, image in enumerate(truth.images)]
    found = [(i, image.boxes, "score", image.scores.tolist()) for i, image in enumerate(detections) if image]
    with redirect_stdout(io.StringIO()):
        evaluation = COCOeval(_index(len(wanted), wanted), _index(len(wanted), found), "bbox")
        evaluation.params.maxDets = [limits.MAX_DETECTIONS_PER_IMAGE]
        evaluation.params.areaRng, evaluation.params.areaRngLbl = [[0, float("inf")]], ["all"]
        evaluation.evaluate()
        evaluation.accumulate()
    by_iou = 100 * evaluation.eval["precision"][:, :, 0, 0, 0].mean(axis=1)
    return {"COCO_AP": float(by_iou.mean()), "COCO_AP50": float(by_iou[0]), "COCO_AP75": float(by_iou[5])}
