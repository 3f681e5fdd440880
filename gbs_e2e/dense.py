"""What the detectors with a dense head share: their input and their output."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from detectron2.modeling import Backbone
from detectron2.structures import Boxes, ImageList, Instances
from torch import Tensor, nn

Batch = Sequence[Mapping[str, Any]]


def ignore_regions(batched_inputs: Batch) -> list[Tensor]:
    return [x["ignore_boxes"].tensor if "ignore_boxes" in x else torch.zeros(0, 4) for x in batched_inputs]


class DenseDetector(nn.Module, ABC):
    """A training sample has ``image``, ``instances`` with ``gt_boxes``, and optionally ``ignore_boxes``."""

    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(
        self,
        *,
        backbone: Backbone,
        head: nn.Module,
        in_features: Sequence[str],
        pixel_mean: Sequence[float],
        pixel_std: Sequence[float],
        score_threshold: float = 0.05,
        max_detections: int = 1000,
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = head
        self.in_features = list(in_features)
        self.score_threshold = score_threshold
        self.max_detections = max_detections
        for name, values in (("pixel_mean", pixel_mean), ("pixel_std", pixel_std)):
            self.register_buffer(name, torch.tensor(list(values)).view(-1, 1, 1), persistent=False)

    @property
    def device(self) -> torch.device:
        return self.pixel_mean.device

    def forward(self, batched_inputs: Batch) -> dict[str, Tensor] | list[dict[str, Instances]]:
        images = self.preprocess_image(batched_inputs)
        if self.training:
            return self.training_losses(batched_inputs, images)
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
        """Row by row of pixels, in their stored order. Channel by channel is slower, with only three in a run."""
        sizes, multiple = [x["image"].shape[1:] for x in batched_inputs], max(self.backbone.size_divisibility, 1)
        least = getattr(self.backbone, "padding_constraints", {}).get("square_size", 0)  # not in Detectron2 0.6
        height, width = (math.ceil(max(least, *sides) / multiple) * multiple for sides in zip(*sizes, strict=True))
        batch = torch.zeros(len(sizes), height, width * 3, device=self.device)
        for sample, (rows, columns), place in zip(batched_inputs, sizes, batch, strict=True):
            mean, std = (each.flatten().repeat(columns) for each in (self.pixel_mean, self.pixel_std))
            pixels = sample["image"].to(self.device, non_blocking=True).permute(1, 2, 0).flatten(1)
            place[:rows, : columns * 3].copy_(pixels).sub_(mean).div_(std)
        return ImageList(batch.view(-1, height, width, 3).permute(0, 3, 1, 2), [tuple(size) for size in sizes])

    def predict(self, features: Mapping[str, Tensor]) -> Any:
        """What the head says at every location."""
        return self.head([features[name] for name in self.in_features])

    @abstractmethod
    def training_losses(self, batched_inputs: Batch, images: ImageList) -> dict[str, Tensor]: ...

    @abstractmethod
    def detect(self, images: ImageList) -> list[Instances]:
        """The people in each normalised image, in its own pixels."""
