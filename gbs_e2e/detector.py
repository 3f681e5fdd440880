"""The one-to-one detector: one location answers for each person, so there is no NMS."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY, Backbone, build_backbone
from detectron2.structures import Boxes, ImageList, Instances
from torch import Tensor, nn

from .assignment import Assignment
from .criterion import OneToOneCriterion
from .head import OneToOneHead, Predictions
from .sampler import ScoreWeighting

Batch = Sequence[Mapping[str, Any]]


def _ignore_regions(batched_inputs: Batch) -> list[Tensor]:
    return [x["ignore_boxes"].tensor if "ignore_boxes" in x else torch.zeros(0, 4) for x in batched_inputs]


@META_ARCH_REGISTRY.register()
class OneToOneDetector(nn.Module):
    """A training sample has ``image``, ``instances`` with ``gt_boxes``, and optionally ``ignore_boxes``.

    The output's ``instances`` have ``pred_boxes`` (never clipped), ``scores`` and ``pred_classes``.
    ``losses``, ``propose`` and ``suppress`` let a second stage build on it.
    """

    uses_nms = False
    pixel_mean: Tensor
    pixel_std: Tensor

    @configurable
    def __init__(
        self,
        *,
        backbone: Backbone,
        head: OneToOneHead,
        criterion: OneToOneCriterion,
        in_features: Sequence[str],
        pixel_mean: Sequence[float],
        pixel_std: Sequence[float],
        score_weighting: ScoreWeighting | None = None,
        score_threshold: float = 0.05,
        max_detections: int = 1000,
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = head
        self.criterion = criterion
        self.in_features = list(in_features)
        self.score_weighting = score_weighting
        self.score_threshold = score_threshold
        self.max_detections = max_detections
        for name, values in (("pixel_mean", pixel_mean), ("pixel_std", pixel_std)):
            self.register_buffer(name, torch.tensor(list(values)).view(-1, 1, 1), persistent=False)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        base, gbs = cfg.MODEL.ONE_TO_ONE, cfg.MODEL.GBS
        backbone = build_backbone(cfg)
        shapes = [backbone.output_shape()[name] for name in base.IN_FEATURES]
        head = OneToOneHead(
            channels=shapes[0].channels,
            strides=[shape.stride for shape in shapes],
            num_convs=base.NUM_CONVS,
            norm_groups=base.NORM_GROUPS,
            max_filter=base.MAX_FILTER,
            peak_gate=base.PEAK_GATE,
        )
        weighting = None
        if gbs.SCORE_WEIGHTING.ENABLED:
            weighting = ScoreWeighting(
                confident=gbs.SCORE_WEIGHTING.CONFIDENT, radius=gbs.SAMPLER.RADIUS, min_weight=gbs.SAMPLER.MIN_WEIGHT
            )
        return {
            "backbone": backbone,
            "head": head,
            "criterion": OneToOneCriterion(cfg),
            "in_features": base.IN_FEATURES,
            "pixel_mean": cfg.MODEL.PIXEL_MEAN,
            "pixel_std": cfg.MODEL.PIXEL_STD,
            "score_weighting": weighting,
            "score_threshold": base.SCORE_THRESH_TEST,
            "max_detections": cfg.TEST.DETECTIONS_PER_IMAGE,
        }

    @property
    def device(self) -> torch.device:
        return self.pixel_mean.device

    def forward(self, batched_inputs: Batch) -> dict[str, Tensor] | list[dict[str, Instances]]:
        images = self.preprocess_image(batched_inputs)
        if self.training:
            targets = [x["instances"] for x in batched_inputs]
            return self.losses(images, self.backbone(images.tensor), targets, _ignore_regions(batched_inputs))[0]
        outputs = []
        for found, sample in zip(self.detect(images), batched_inputs, strict=True):
            height, width = found.image_size
            size = (sample.get("height", height), sample.get("width", width))
            output = Instances(size, pred_classes=torch.zeros_like(found.scores, dtype=torch.long))
            for name, value in found.get_fields().items():
                if isinstance(value, Boxes):
                    value = value.clone()
                    value.scale(size[1] / width, size[0] / height)
                output.set(name, value)
            outputs.append({"instances": output})
        return outputs

    def preprocess_image(self, batched_inputs: Batch) -> ImageList:
        pixels = [
            (x["image"].to(self.device, non_blocking=True) - self.pixel_mean) / self.pixel_std for x in batched_inputs
        ]
        constraints = getattr(self.backbone, "padding_constraints", None)  # not in Detectron2 0.6
        options = {"padding_constraints": constraints} if constraints else {}
        return ImageList.from_tensors(pixels, self.backbone.size_divisibility, **options).to(
            memory_format=torch.channels_last
        )

    def predict(self, features: Mapping[str, Tensor]) -> Predictions:
        return self.head([features[name] for name in self.in_features])

    def assign(self, batched_inputs: Batch) -> tuple[Predictions, Assignment]:
        """The labels that a training step would give these samples, for inspection."""
        images = self.preprocess_image(batched_inputs)
        predictions = self.predict(self.backbone(images.tensor))
        boxes = [x["instances"].gt_boxes.tensor for x in batched_inputs]
        return predictions, self.criterion.assign(
            predictions, boxes, _ignore_regions(batched_inputs), images.image_sizes
        )

    def losses(
        self, images: ImageList, features: Mapping[str, Tensor], targets: list[Instances], ignore: list[Tensor]
    ) -> tuple[dict[str, Tensor], tuple[Tensor, Tensor]]:
        """The losses, and the best (B, K, 4) boxes with their (B, K) logits, detached and by falling score."""
        predictions = self.predict(features)
        boxes = [target.gt_boxes.tensor for target in targets]
        losses = self.criterion(predictions, self.criterion.assign(predictions, boxes, ignore, images.image_sizes))
        logits, location = self._best(predictions.logits.detach())
        return losses, (predictions.boxes.detach().gather(1, location[..., None].expand(-1, -1, 4)), logits)

    def _best(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        length, limit = logits.shape[1], self.max_detections
        # Under tracing a size is a tensor, and min() would freeze it.
        return logits.topk(length.clamp(max=limit) if isinstance(length, Tensor) else min(length, limit))  # type: ignore[arg-type]

    def propose(self, images: ImageList, features: Mapping[str, Tensor]) -> list[Instances]:
        predictions = self.predict(features)
        logits, locations = self._best(predictions.logits)
        confident = (logits.sigmoid() > self.score_threshold).cpu()  # one wait for the device, whatever the batch
        results = []
        for image, size in enumerate(images.image_sizes):
            scores, boxes = logits[image].sigmoid(), predictions.boxes[image][locations[image]]
            rows = confident[image].nonzero()[:, 0].to(scores.device, non_blocking=True)
            if self.score_weighting is not None:
                scores = self.score_weighting(scores, boxes, predictions.grid.points[locations[image]])
                rows = rows[scores[rows].argsort(descending=True)]
            results.append(Instances(size, pred_boxes=Boxes(boxes[rows]), scores=scores[rows]))
        return results

    def suppress(self, found: Instances, boxes: Tensor) -> Instances:
        """Training has already left one detection for each person."""
        return found

    def detect(self, images: ImageList) -> list[Instances]:
        """The people in each normalised image, in its own pixels."""
        return self.propose(images, self.backbone(images.tensor))
