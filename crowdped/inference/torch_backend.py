"""Runs a model in torch, on the fast path."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import nn

from gbs_e2e import OnePassDetector
from v2f.epm import part_boxes

from ..arrays import Floats, Pixels
from ..config.defaults import default_device
from ..config.trained import read_model
from ..data.mapper import image_tensor
from ..errors import CrowdpedError
from ..media.resizing import resize_shortest_edge
from ..runtime.traits import ModelTraits, output_fields
from ..runtime.tuning import autocast, checked_device, compute_dtype, copy_for_inference
from ..shipped import FEN
from ..weights.card import ModelCard
from .backend import GPU_BATCH_SIZE, Backend, Fields
from .completion import CropCompleter


class TorchBackend(Backend):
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
        self.resizes_quickly = ModelTraits.of(model).resizes_quickly
        self.model: Any = copy_for_inference(model, self.device, self.dtype)
        if part_scores:
            if not ModelTraits.of(self.model).has_part_scores:
                raise CrowdpedError("Part scores come from V2F-Net's EPM, which this model does not have.")
            self.model.output_part_scores = True  # type: ignore[assignment]
        self.batch_size = 1 if self.device.type == "cpu" else GPU_BATCH_SIZE

    def __call__(self, images: Sequence[Pixels]) -> list[Fields]:
        return self._run(self.model, [{"image": image_tensor(image, self.card.image_format)} for image in images])

    def complete(self, image: Pixels, visible: Floats, card: ModelCard) -> Fields:
        if isinstance(self.model, OnePassDetector):  # it completes only the people whom it finds itself
            return {"boxes": self._crop_completer(image, visible)[0]}
        if (complete := ModelTraits.of(self.model).complete) is None:
            return super().complete(image, visible, card)
        resized = resize_shortest_edge(image, card.min_size, card.max_size, self.resizes_quickly)
        pixels = image_tensor(resized, card.image_format)
        sample = {"image": pixels, "height": image.shape[0], "width": image.shape[1]}
        return self._run(complete, [sample], [torch.from_numpy(visible)])[0]

    @cached_property
    def _crop_completer(self) -> CropCompleter:
        fen, card = read_model(FEN)
        return CropCompleter(fen, card.image_format, self.device, self.dtype)

    @torch.inference_mode()
    def _run(self, method: Callable[..., Any], *arguments: Any) -> list[Fields]:
        with autocast(self.device, self.dtype):
            outputs = [output_fields(output["instances"].to("cpu")) for output in method(*arguments)]
        for fields in outputs:
            if "part_scores" in fields:
                fields["part_boxes"] = part_boxes(fields["boxes"])
        return [{name: _as_numpy(values) for name, values in fields.items()} for fields in outputs]


def _as_numpy(values: torch.Tensor) -> Floats:
    return (values.float() if values.is_floating_point() else values).numpy()
