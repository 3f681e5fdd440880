"""Runs a model in torch, on the fast path."""

from typing import Any

import torch
from torch import nn

from v2f.epm import part_boxes

from ..config.defaults import default_device
from ..data.mapper import image_tensor
from ..data.records import Floats, Pixels
from ..errors import CrowdpedError
from ..runtime.traits import ModelTraits
from ..runtime.tuning import autocast, checked_device, compute_dtype, copy_for_inference
from ..weights.card import ModelCard


class TorchBackend:
    def __init__(
        self,
        model: nn.Module,
        card: ModelCard,
        device: str | None = None,
        fp32: bool = False,
        part_scores: bool = False,
    ) -> None:
        self.card = card
        self.device = checked_device(device or default_device())
        self.dtype = compute_dtype(self.device, amp=not fp32)
        self.model: Any = copy_for_inference(model, self.device, self.dtype)
        if part_scores:
            if not ModelTraits.of(self.model).has_part_scores:
                raise CrowdpedError("Part scores come from V2F-Net's EPM, which this model does not have.")
            self.model.output_part_scores = True  # type: ignore[assignment]

    @torch.inference_mode()
    def __call__(self, pixels: Pixels) -> dict[str, Floats]:
        with autocast(self.device, self.dtype):
            found = self.model([{"image": image_tensor(pixels, self.card.image_format)}])[0]["instances"].to("cpu")
        fields = {"boxes": found.pred_boxes.tensor, "scores": found.scores}
        if found.has("pred_visible_boxes"):
            fields["visible_boxes"] = found.pred_visible_boxes.tensor
        if found.has("pred_part_scores"):
            fields |= {"part_boxes": part_boxes(found.pred_boxes.tensor), "part_scores": found.pred_part_scores}
        return {name: values.numpy() for name, values in fields.items()}
