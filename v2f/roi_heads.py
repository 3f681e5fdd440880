"""Faster R-CNN's second stage for one class, with ignore regions and no clipping."""

from collections.abc import Mapping
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_HEADS_REGISTRY, build_box_head
from detectron2.modeling.box_regression import Box2BoxTransform
from detectron2.modeling.roi_heads import FastRCNNConvFCHead
from detectron2.structures import Boxes, Instances
from torch import Tensor, nn
from torch.nn import functional as F

from .assignment import label_boxes, log_samples, sample_boxes
from .base import Candidates, Features, Losses
from .boxes import area, pad_boxes, regression_loss, take
from .pooler import PyramidPooler
from .ragged import RaggedBoxes, select

_FIELDS = {"bbox_pred": "pred_boxes", "visible_pred": "pred_visible_boxes"}


class OutputLayer(nn.Linear):
    """A linear layer that stays in fp32 under autocast, so that scores do not tie and boxes do not snap."""

    def __init__(self, in_features: int, out_features: int, std: float) -> None:
        super().__init__(in_features, out_features)
        nn.init.normal_(self.weight, std=std)
        nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.float())


def box_head_from_config(cfg: CfgNode, input_shape: Mapping[str, ShapeSpec]) -> dict[str, Any]:
    """The arguments that the R-CNN head and the FEN, which has its architecture, have in common."""
    head = cfg.MODEL.ROI_BOX_HEAD
    if head.BBOX_REG_LOSS_TYPE != "smooth_l1":
        raise ValueError(f"ROI_BOX_HEAD.BBOX_REG_LOSS_TYPE must be smooth_l1, not {head.BBOX_REG_LOSS_TYPE}.")
    channels = input_shape[cfg.MODEL.ROI_HEADS.IN_FEATURES[0]].channels
    pooled = ShapeSpec(channels=channels, height=head.POOLER_RESOLUTION, width=head.POOLER_RESOLUTION)
    return {
        "pooler": PyramidPooler(cfg, input_shape),
        "box_head": build_box_head(cfg, pooled),
        "box2box_transform": Box2BoxTransform(weights=head.BBOX_REG_WEIGHTS),
        "smooth_l1_beta": head.SMOOTH_L1_BETA,
    }


def flatten_boxes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    """(B, R, 4) boxes as the pooler takes them: (B × R, 4), and each one's image."""
    image = torch.arange(boxes.shape[0], device=boxes.device)[:, None].expand(-1, boxes.shape[1])
    return boxes.flatten(0, 1), image.flatten()


@ROI_HEADS_REGISTRY.register()
class CrowdROIHeads(nn.Module):
    """Classifies and regresses proposals. Its weights have the names of ``StandardROIHeads``."""

    @configurable
    def __init__(
        self,
        *,
        pooler: PyramidPooler,
        box_head: FastRCNNConvFCHead,
        box2box_transform: Box2BoxTransform,
        smooth_l1_beta: float = 1.0,
        box_loss_weight: float = 1.0,
        batch_size_per_image: int = 512,
        positive_fraction: float = 0.5,
        iou_threshold: float = 0.5,
        score_threshold: float = 0.01,
        parallel_visible: bool = False,
    ) -> None:
        """With ``parallel_visible`` each RoI also regresses its person's visible box (the V&F pipeline)."""
        super().__init__()
        self.pooler = pooler
        self.box_head = box_head
        self.box2box_transform = box2box_transform
        self.smooth_l1_beta = smooth_l1_beta
        self.box_loss_weight = box_loss_weight
        self.batch_size_per_image = batch_size_per_image
        self.positive_fraction = positive_fraction
        self.iou_threshold = iou_threshold
        self.score_threshold = score_threshold
        self.parallel_visible = parallel_visible
        channels = box_head.output_shape.channels
        self.box_predictor = nn.ModuleDict(
            {"cls_score": OutputLayer(channels, 2, std=0.01), "bbox_pred": OutputLayer(channels, 4, std=0.001)}
        )
        if parallel_visible:
            self.box_predictor["visible_pred"] = OutputLayer(channels, 4, std=0.001)

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: Mapping[str, ShapeSpec]) -> dict[str, Any]:
        heads = cfg.MODEL.ROI_HEADS
        return box_head_from_config(cfg, input_shape) | {
            "box_loss_weight": cfg.MODEL.ROI_BOX_HEAD.BBOX_REG_LOSS_WEIGHT,
            "batch_size_per_image": heads.BATCH_SIZE_PER_IMAGE,
            "positive_fraction": heads.POSITIVE_FRACTION,
            "iou_threshold": heads.IOU_THRESHOLDS[0],
            "score_threshold": heads.SCORE_THRESH_TEST,
            "parallel_visible": cfg.MODEL.V2F.PARALLEL_VISIBLE,
        }

    def predict(self, features: Features, boxes: Tensor, image: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The (R,) person logits of (R, 4) RoIs, and the (R, 4) deltas of each regression layer."""
        hidden = self.box_head(self.pooler(features, boxes, image))
        outputs = {name: layer(hidden) for name, layer in self.box_predictor.items()}
        classes = outputs.pop("cls_score")  # person, background
        return classes[:, 0] - classes[:, 1], outputs

    def losses(
        self, features: Features, proposals: list[Instances], targets: list[Instances], ignore: list[Tensor]
    ) -> tuple[Losses, Candidates]:
        device = proposals[0].proposal_boxes.device
        people = pad_boxes([target.gt_boxes.tensor for target in targets], device)
        rois = torch.cat([pad_boxes([found.proposal_boxes.tensor for found in proposals], device), people], dim=1)
        person, positive, negative = label_boxes(rois, people, pad_boxes(ignore, device), self.iou_threshold)
        index, positive, used = sample_boxes(positive, negative, self.batch_size_per_image, self.positive_fraction)
        log_samples("roi_head", positive, used)
        rois, person = take(rois, index), person.gather(1, index)

        logits, deltas = self.predict(features, *flatten_boxes(rois))
        logits = logits.view_as(positive)

        def box_loss(layer: str, wanted: Tensor) -> Tensor:
            mask = positive & (area(wanted) > 0)
            loss = regression_loss(deltas[layer], rois, wanted, mask, self.box2box_transform, self.smooth_l1_beta)
            return self.box_loss_weight * loss

        losses = {
            "loss_cls": F.binary_cross_entropy_with_logits(logits, positive.float(), used.float(), reduction="sum"),
            "loss_box_reg": box_loss("bbox_pred", take(people, person)),
        }
        if self.parallel_visible:
            visible = pad_boxes([target.gt_visible_boxes.tensor for target in targets], device)
            losses["loss_visible_reg"] = box_loss("visible_pred", take(visible, person))

        boxes = self.box2box_transform.apply_deltas(deltas["bbox_pred"].detach(), rois.flatten(0, 1))
        samples = used.sum().clamp(min=1)
        candidates = boxes.view_as(rois) * used[..., None], logits.detach()
        return {name: loss / samples for name, loss in losses.items()}, candidates

    def forward(self, features: Features, proposals: list[Instances]) -> list[Instances]:
        """Each image's detections above the score threshold, before NMS."""
        rois = RaggedBoxes([proposed.proposal_boxes.tensor for proposed in proposals])
        logits, deltas = self.predict(features, rois.boxes, rois.image)
        scores = rois.split(logits.sigmoid())
        results = [
            Instances(proposed.image_size, scores=each) for proposed, each in zip(proposals, scores, strict=True)
        ]
        for layer, delta in deltas.items():
            for found, boxes in zip(
                results, rois.split(self.box2box_transform.apply_deltas(delta, rois.boxes)), strict=True
            ):
                found.set(_FIELDS[layer], Boxes(boxes))
        return select(results, [each > self.score_threshold for each in scores])
