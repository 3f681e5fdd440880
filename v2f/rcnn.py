"""Faster R-CNN for crowds: the paper's baseline, and its VDN."""

from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY, build_backbone, build_proposal_generator, build_roi_heads
from detectron2.structures import ImageList, Instances
from torch import Tensor

from .base import Candidates, Features, Losses, NMSDetector
from .roi_heads import CrowdROIHeads
from .rpn import CrowdRPN


@META_ARCH_REGISTRY.register()
class CrowdRCNN(NMSDetector):
    """Learns ``gt_boxes``, leaves ``ignore_boxes`` out of the second stage's loss and clips no box."""

    @configurable
    def __init__(self, *, proposal_generator: CrowdRPN, roi_heads: CrowdROIHeads, **kwargs: Any) -> None:
        """The other arguments are those of :class:`NMSDetector`."""
        super().__init__(**kwargs)
        self.proposal_generator = proposal_generator
        self.roi_heads = roi_heads
        self.gives_visible_boxes = roi_heads.parallel_visible

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        backbone = build_backbone(cfg)
        return {
            "backbone": backbone,
            "proposal_generator": build_proposal_generator(cfg, backbone.output_shape()),
            "roi_heads": build_roi_heads(cfg, backbone.output_shape()),
            "pixel_mean": cfg.MODEL.PIXEL_MEAN,
            "pixel_std": cfg.MODEL.PIXEL_STD,
            "nms_threshold": cfg.MODEL.ROI_HEADS.NMS_THRESH_TEST,
            "max_detections": cfg.TEST.DETECTIONS_PER_IMAGE,
            "nms_on": cfg.MODEL.V2F.NMS_ON,
        }

    def losses(
        self, images: ImageList, features: Features, targets: list[Instances], ignore: list[Tensor]
    ) -> tuple[Losses, Candidates]:
        proposals, proposal_losses = self.proposal_generator(images, features, targets)
        losses, candidates = self.roi_heads.losses(features, proposals, targets, ignore)
        return proposal_losses | losses, candidates

    def propose(self, images: ImageList, features: Features) -> list[Instances]:
        return self.roi_heads(features, self.proposal_generator(images, features)[0])

    def score_boxes(self, features: Features, boxes: Tensor, image: int) -> Tensor:
        """The score that the second stage gives each of one image's (R, 4) boxes."""
        index = torch.full((len(boxes),), image, device=boxes.device)
        return self.roi_heads.predict(features, boxes, index)[0].sigmoid()
