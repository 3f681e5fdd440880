"""V2F-Net: detect the visible box, suppress on it, then estimate the full body."""

from collections.abc import Sequence
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import cat
from detectron2.modeling import META_ARCH_REGISTRY, Backbone
from detectron2.structures import Boxes, ImageList, Instances
from torch import Tensor, nn
from torch.nn import functional as F

from .base import (
    Batch,
    Candidates,
    Features,
    FirstStage,
    Losses,
    check_box_kind,
    original_size,
    read_targets,
    scaled,
    to_original_size,
)
from .boxes import pad_boxes
from .fen import FullBodyEstimator
from .oracle import ORACLES, detect_with_oracle
from .pyramid import Pyramid
from .ragged import RaggedBoxes
from .rescorer import NeighbourRescorer
from .roi_heads import flatten_boxes

_LEAST_SCORE = 1e-6


@META_ARCH_REGISTRY.register()
class V2FNet(nn.Module):
    """Any :class:`FirstStage` as the VDN, followed by the FEN.

    A training sample has ``image``, ``instances`` with ``gt_boxes`` (full) and
    ``gt_visible_boxes``, and optionally ``ignore_boxes``. The output's ``instances`` have
    ``pred_boxes`` (full, never clipped), ``pred_visible_boxes``, ``scores`` and ``pred_classes``.
    """

    @configurable
    def __init__(
        self,
        *,
        detector: FirstStage,
        fen: FullBodyEstimator,
        rescorer: NeighbourRescorer | None = None,
        detect: str = "visible",
        nms_on: str = "visible",
        oracle: str = "",
        output_part_scores: bool = False,
    ) -> None:
        """``add_v2f_config`` describes the arguments."""
        super().__init__()
        self.gives_visible_boxes = check_box_kind("DETECT", detect) == "visible"
        self.nms_after_fen = check_box_kind("NMS_ON", nms_on) == "full" and self.gives_visible_boxes
        if oracle and (oracle not in ORACLES or not self.gives_visible_boxes):
            raise ValueError(f"ORACLE must be one of {', '.join(ORACLES)}, on a model that detects visible boxes.")
        if rescorer is not None and self.nms_after_fen:
            raise ValueError("The rescorer learns from the boxes that NMS leaves, so NMS_ON must be visible.")
        if output_part_scores and fen.epm is None:
            raise ValueError("Part scores come from the EPM, which this model does not have.")
        self.detector = detector
        self.fen = fen
        self.rescorer = rescorer
        self.oracle = oracle
        self.has_part_scores = self.gives_visible_boxes and fen.epm is not None
        self.output_part_scores = output_part_scores

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        v2f = cfg.MODEL.V2F
        detector = META_ARCH_REGISTRY.get(v2f.DETECTOR)(cfg)
        fen = FullBodyEstimator(cfg, detector.backbone.output_shape())
        rescorer = {key.lower(): value for key, value in v2f.RESCORER.items()}
        return {
            "detector": detector,
            "fen": fen,
            "rescorer": NeighbourRescorer(in_dim=fen.dim, **rescorer) if rescorer.pop("enabled") else None,
            "detect": v2f.DETECT,
            "nms_on": v2f.NMS_ON,
            "oracle": v2f.ORACLE,
            "output_part_scores": v2f.EPM.OUTPUT_SCORES,
        }

    @property
    def first_stage(self) -> FirstStage:
        return self.detector

    @property
    def backbone(self) -> Backbone:
        return self.detector.backbone

    def forward(self, batched_inputs: Batch) -> Losses | list[dict[str, Instances]]:
        images = self.detector.preprocess_image(batched_inputs)
        if self.training:
            return self._losses(images, *self._detector_targets(batched_inputs))
        if self.oracle:
            found = detect_with_oracle(self, images, self._detector_targets(batched_inputs)[0])
            return to_original_size(found, batched_inputs)
        return to_original_size(self.detect(images), batched_inputs)

    def _detector_targets(self, batched_inputs: Batch) -> tuple[list[Instances], list[Tensor]]:
        """Put the box to detect in ``gt_boxes``. A person with an empty one becomes an ignore region."""
        targets, regions = [], []
        for people, ignore in zip(*read_targets(batched_inputs), strict=True):
            boxes = people.gt_visible_boxes if self.gives_visible_boxes else people.gt_boxes
            seen = boxes.nonempty()
            targets.append(Instances(people.image_size, gt_boxes=boxes[seen], gt_full_boxes=people.gt_boxes[seen]))
            regions.append(torch.cat([ignore.to(seen.device), people.gt_boxes.tensor[~seen]]))
        return targets, regions

    def _losses(self, images: ImageList, targets: list[Instances], ignore: list[Tensor]) -> Losses:
        features = Pyramid(self.backbone(images.tensor))
        losses, (boxes, logits) = self.detector.losses(images, features, targets, ignore)
        truth = (
            pad_boxes([target.gt_boxes.tensor for target in targets], boxes.device),
            pad_boxes([target.gt_full_boxes.tensor for target in targets], boxes.device),
            pad_boxes(ignore, boxes.device),
        )
        losses |= self.fen.losses(features, boxes, *truth)
        if self.rescorer is not None:
            if self.detector.uses_nms:
                boxes, logits = self._survivors(images, features)
            boxes, logits = (each[:, : self.rescorer.candidates_per_image] for each in (boxes, logits))
            full, hidden = self.fen(features, *flatten_boxes(boxes))
            full = full.detach().view_as(boxes)
            logits = self.rescorer(hidden.unflatten(0, logits.shape), logits, boxes, full)
            losses["loss_rescore"] = self.rescorer.loss(logits, boxes, full, *truth)
        return losses

    @torch.no_grad()
    def _survivors(self, images: ImageList, features: Features) -> Candidates:
        """What the FEN would be given at inference, padded with empty boxes."""
        kept = [
            self.detector.suppress(found, found.pred_boxes.tensor) for found in self.detector.propose(images, features)
        ]
        boxes = pad_boxes([found.pred_boxes.tensor for found in kept], kept[0].scores.device)
        scores = torch.stack([F.pad(found.scores, (0, boxes.shape[1] - len(found))) for found in kept])
        return boxes, torch.logit(scores, _LEAST_SCORE)

    def detect(self, images: ImageList) -> list[Instances]:
        """The people in each normalised image, in its own pixels."""
        features = Pyramid(self.backbone(images.tensor))
        return self.finish(features, self.detector.propose(images, features))

    def finish(self, features: Features, found: list[Instances]) -> list[Instances]:
        """From the VDN's detections before NMS to the result."""
        if self.nms_after_fen:
            return self._suppress(self.estimate(features, found))
        return self.estimate(features, self._suppress(found))

    def _suppress(self, found: list[Instances]) -> list[Instances]:
        return [self.detector.suppress(each, each.pred_boxes.tensor) for each in found]

    def estimate(self, features: Features, found: list[Instances], rescore: bool = True) -> list[Instances]:
        """Give each of the VDN's detections its full box and its final score. Other fields stay with their rows."""
        rois = RaggedBoxes([each.pred_boxes.tensor for each in found])
        full, hidden = self.fen(features, rois.boxes, rois.image)
        results = [Instances(each.image_size, **each.get_fields()) for each in found]
        for result, boxes in zip(results, rois.split(full), strict=True):
            if self.gives_visible_boxes:
                result.pred_visible_boxes = result.pred_boxes
            result.pred_boxes = Boxes(boxes)
        if self.output_part_scores and self.fen.epm is not None:
            for result, parts in zip(results, rois.split(self.fen.epm(hidden).sigmoid()), strict=True):
                result.pred_part_scores = parts
        if self.rescorer is None or not rescore:
            return results
        logits = torch.logit(cat([each.scores for each in found]), _LEAST_SCORE)
        logits = self.rescorer(*map(rois.pad, (hidden, logits, rois.boxes, full)))
        for result, scores in zip(results, rois.unpad(logits.sigmoid()), strict=True):
            result.scores = scores
        return [result[result.scores.argsort(descending=True)] for result in results]

    def complete(self, batched_inputs: Batch, visible_boxes: Sequence[Tensor]) -> list[dict[str, Instances]]:
        """The output for given people, in their order and with a score of 1.

        Args:
            visible_boxes: (N, 4) for each sample, in the pixels of its ``height`` and ``width``.
        """
        images = self.detector.preprocess_image(batched_inputs)
        given = []
        for boxes, sample, size in zip(visible_boxes, batched_inputs, images.image_sizes, strict=True):
            resized = scaled(Boxes(boxes.to(images.device)), original_size(sample, size), size)
            given.append(Instances(size, pred_boxes=resized, scores=resized.tensor.new_ones(len(resized))))
        found = self.estimate(Pyramid(self.backbone(images.tensor)), given, rescore=False)
        return to_original_size(found, batched_inputs)
