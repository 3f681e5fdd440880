"""The one-pass detector: both boxes of each person from one dense head."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY, build_backbone
from detectron2.structures import Boxes, ImageList, Instances
from torch import Tensor, nn
from torchvision.ops import box_iou, nms

from ..criterion import OneToOneCriterion
from ..dense import Batch, DenseDetector, ignore_regions
from ..grid import BatchBoxes
from .criterion import OneToManyCriterion, Targets
from .head import BothBoxes, OnePassHead
from .teacher import Teacher, score_loss

_KNOWN = {"both": (1.0, 1.0), "visible": (1.0, 0.0), "full": (0.0, 1.0)}


def _kind(sample: Mapping[str, Any]) -> str:
    return sample.get("known_boxes", "both" if sample["instances"].has("gt_visible_boxes") else "full")


@META_ARCH_REGISTRY.register()
class OnePassDetector(DenseDetector):
    """A training sample's ``instances`` have ``gt_boxes`` and, if both are known, ``gt_visible_boxes``.

    The output's have ``pred_boxes`` (never clipped), ``pred_visible_boxes``, ``scores`` and ``pred_classes``.
    """

    gives_visible_boxes = True
    resizes_quickly = True

    @configurable
    def __init__(
        self,
        *,
        criterion: OneToManyCriterion,
        one_to_one_criterion: OneToOneCriterion | None = None,
        use_nms: bool = True,
        nms_threshold: float = 0.55,
        vote_threshold: float = 0.6,
        max_candidates: int = 6000,
        **dense: Any,
    ) -> None:
        """``add_gbs_config`` describes the arguments. The rest are those of :class:`DenseDetector`."""
        super().__init__(**dense)
        if (one_to_one_criterion is None) != (self.head.one_to_one is None):
            raise ValueError("The one-to-one score needs both its layers in the head and its criterion.")
        if not use_nms and one_to_one_criterion is None:
            raise ValueError("Without NMS the model needs a one-to-one score: set ONE_TO_ONE_WIDTH above 0.")
        self.criterion = criterion
        self.one_to_one_criterion = one_to_one_criterion
        self.use_nms = use_nms
        self.nms_threshold = nms_threshold
        self.vote_threshold = vote_threshold
        self.max_candidates = max_candidates
        self.teacher: Teacher | None = None

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        own, backbone = cfg.MODEL.ONE_PASS, build_backbone(cfg)
        shapes = backbone.output_shape()
        return {
            "backbone": backbone,
            "head": OnePassHead(
                shapes=list(shapes.values()), num_convs=own.NUM_CONVS, one_to_one_width=own.ONE_TO_ONE_WIDTH
            ),
            "criterion": OneToManyCriterion(topk=own.TOPK, box_weight=own.BOX_WEIGHT),
            "one_to_one_criterion": OneToOneCriterion(cfg) if own.ONE_TO_ONE_WIDTH else None,
            "in_features": list(shapes),
            "pixel_mean": cfg.MODEL.PIXEL_MEAN,
            "pixel_std": cfg.MODEL.PIXEL_STD,
            "use_nms": own.NMS,
            "nms_threshold": own.NMS_THRESH_TEST,
            "vote_threshold": own.VOTE_THRESH_TEST,
            "max_candidates": own.TOPK_CANDIDATES_TEST,
            "score_threshold": own.SCORE_THRESH_TEST,
            "max_detections": cfg.TEST.DETECTIONS_PER_IMAGE,
        }

    def hold_start(self, score_weight: float = 0.0) -> nn.Module:
        """From now on a frozen copy of this trained model, which is returned, teaches the box that labels leave out.

        With a ``score_weight`` it teaches its scores too, so that a few pictures do not undo what it knows.
        """
        self.teacher = Teacher(self.backbone, self.head, score_weight)
        return self.teacher.network

    def read_targets(self, batched_inputs: Batch, images: ImageList) -> Targets:
        visible, full, known = [], [], []
        for sample in batched_inputs:
            people, kind = sample["instances"], _kind(sample)
            seen = people.gt_visible_boxes if kind == "both" else people.gt_boxes
            in_sight = seen.nonempty()
            visible.append(seen.tensor[in_sight])
            full.append(people.gt_boxes.tensor[in_sight])
            known.append(torch.tensor(_KNOWN[kind]).expand(len(full[-1]), 2))
        return Targets(
            BatchBoxes.join(visible, self.device),
            torch.cat(full).to(self.device, non_blocking=True),
            torch.cat(known).to(self.device, non_blocking=True),
            BatchBoxes.join(ignore_regions(batched_inputs), self.device),
            images.image_sizes,
        )

    def training_losses(self, batched_inputs: Batch, images: ImageList) -> dict[str, Tensor]:
        predictions, targets = self.predict(self.backbone(images.tensor)), self.read_targets(batched_inputs, images)
        teacher, taught = self.teacher, None
        if teacher and (teacher.score_weight or any(_kind(sample) != "both" for sample in batched_inputs)):
            taught = teacher(images.tensor, self.in_features)
        with torch.autocast(self.device.type, enabled=False):
            losses = self.criterion(predictions, targets, taught)
            if teacher and taught and teacher.score_weight:
                losses["loss_teacher"] = teacher.score_weight * score_loss(predictions, taught)
        if (one_to_one := self.one_to_one_criterion) is not None:
            fixed = replace(predictions, boxes=predictions.boxes.detach())
            people, regions = (each.boxes.split(each.counts) for each in (targets.visible, targets.regions))
            own = one_to_one(fixed, one_to_one.assign(fixed, people, regions, images.image_sizes))
            losses |= {name: loss for name, loss in own.items() if loss.requires_grad}
        return losses

    def candidates(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Every location's (B, L) score, (B, L, 4) visible box and (B, L, 4) full box. No shape depends on the data."""
        predictions: BothBoxes = self.predict(self.backbone(images))
        logits = predictions.unfiltered_logits if self.use_nms else predictions.logits
        return logits.sigmoid(), predictions.boxes, predictions.full_boxes

    def detect(self, images: ImageList) -> list[Instances]:
        """The people in each normalised image, in its own pixels."""
        found = self.candidates(images.tensor)
        return [self._choose(*of_one_image) for of_one_image in zip(*found, images.image_sizes, strict=True)]

    def _choose(self, scores: Tensor, visible: Tensor, full: Tensor, size: Sequence[int]) -> Instances:
        rows = (scores > self.score_threshold).nonzero()[:, 0]
        rows = rows[scores[rows].argsort(descending=True)[: self.max_candidates]]
        scores, boxes = scores[rows], torch.cat([visible[rows], full[rows]], dim=1)
        if self.use_nms:
            kept = nms(boxes[:, :4], scores, self.nms_threshold)[: self.max_detections]
            with torch.autocast(self.device.type, enabled=False):
                is_itself = kept[:, None] == torch.arange(scores.shape[0], device=self.device)  # even if it is empty
                votes = ((box_iou(boxes[kept, :4], boxes[:, :4]) > self.vote_threshold) | is_itself) * scores
                scores, boxes = scores[kept], votes @ boxes / votes.sum(dim=1, keepdim=True)
        best = slice(self.max_detections)
        seen = Boxes(boxes[best, :4])
        seen.clip(size)
        return Instances(size, pred_boxes=Boxes(boxes[best, 4:]), pred_visible_boxes=seen, scores=scores[best])
