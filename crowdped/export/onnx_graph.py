"""The whole detector, post-processing included, as one ONNX graph."""

import warnings
from io import BytesIO
from pathlib import Path
from typing import Any

import onnx
import torch
from detectron2.structures import ImageList
from torch import Tensor, nn
from torch.nn import functional as F

from ..files import replacing
from ..runtime.tuning import copy_for_inference
from ..weights.card import METADATA_KEY, ModelCard

OPSET = 17


class _Graph(nn.Module):
    """From a (height, width, 3) uint8 RGB image to full boxes, scores and, if there are any, visible boxes."""

    def __init__(self, model: nn.Module, image_format: str) -> None:
        super().__init__()
        self.model: Any = copy_for_inference(model, torch.device("cpu"), torch.float32)
        self.image_format = image_format

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        detector, multiple = getattr(self.model, "detector", self.model), self.model.backbone.size_divisibility
        height, width = image.shape[:2]
        pixels = image[:, :, [2, 1, 0]] if self.image_format == "BGR" else image
        pixels = (pixels.permute(2, 0, 1).float() - detector.pixel_mean) / detector.pixel_std
        padding = [(multiple - length % multiple) % multiple for length in (width, height)]
        (found,) = self.model.detect(ImageList(F.pad(pixels[None], (0, padding[0], 0, padding[1])), [(height, width)]))
        visible = (found.pred_visible_boxes.tensor,) if found.has("pred_visible_boxes") else ()
        return found.pred_boxes.tensor, found.scores, *visible


def trace(model: nn.Module, card: ModelCard) -> onnx.ModelProto:
    graph = _Graph(model, card.image_format).eval()
    example = torch.randint(256, (150, 200, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    buffer = BytesIO()
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about length checks in Detectron2's containers, which need no tracing
        names = ["boxes", "scores", "visible_boxes"][: len(graph(example))]
        axes = {"image": {0: "height", 1: "width"}} | {name: {0: "people"} for name in names}
        torch.onnx.export(
            graph, (example,), buffer, input_names=["image"], output_names=names, dynamic_axes=axes,  # type: ignore[arg-type]
            opset_version=OPSET, dynamo=False,
        )  # fmt: skip
    return onnx.load_from_string(buffer.getvalue())


def save_onnx(graph: onnx.ModelProto, card: ModelCard, path: Path) -> None:
    onnx.helper.set_model_props(graph, {METADATA_KEY: card.to_json()})
    with replacing(path) as scratch:
        scratch.write_bytes(graph.SerializeToString())
