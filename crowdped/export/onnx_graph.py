"""The whole detector, post-processing included, as one ONNX graph."""

import warnings
from io import BytesIO
from pathlib import Path
from typing import Any

import onnx
import torch
from detectron2.structures import Boxes, ImageList, Instances
from torch import Tensor, nn
from torch.nn import functional as F

from v2f import V2FNet

from ..errors import CrowdpedError
from ..files import write_bytes
from ..runtime.traits import ModelTraits, output_fields
from ..runtime.tuning import copy_for_inference
from ..weights.card import METADATA_KEY, ModelCard

OPSET = 17


def _with_spare_row(found: Instances) -> Instances:
    """Add an empty box, which affects no other, and mark it in the field ``spare``."""
    padded = Instances(found.image_size, spare=F.pad(torch.zeros_like(found.scores), (0, 1), value=1.0))
    for name, value in found.get_fields().items():
        rows = value.tensor if isinstance(value, Boxes) else value
        rows = F.pad(rows, (0, 0) * (rows.dim() - 1) + (0, 1))
        padded.set(name, Boxes(rows) if isinstance(value, Boxes) else rows)
    return padded


class _Graph(nn.Module):
    """From a (height, width, 3) uint8 RGB image to full boxes, scores and whatever else the model gives."""

    def __init__(self, model: nn.Module, image_format: str) -> None:
        super().__init__()
        self.model: Any = copy_for_inference(model, torch.device("cpu"), torch.float32)
        self.traits = ModelTraits.of(self.model)
        self.image_format = image_format
        if isinstance(self.model, V2FNet):
            # ONNX Runtime cannot run the FEN and the rescorer on an image with nobody in it.
            finish = self.model.finish
            self.model.finish = lambda features, found: finish(features, [*map(_with_spare_row, found)])  # type: ignore[method-assign]

    def fields(self, image: Tensor) -> dict[str, Tensor]:
        if self.traits.detect is None:
            raise CrowdpedError(
                f"{type(self.model).__name__} has no detect(images) method, so it cannot be traced for ONNX. "
                "Export it as .safetensors."
            )
        first_stage = self.traits.first_stage
        multiple = max(first_stage.backbone.size_divisibility, 1)
        height, width = image.shape[:2]
        pixels = image[:, :, [2, 1, 0]] if self.image_format == "BGR" else image
        pixels = (pixels.permute(2, 0, 1).float() - first_stage.pixel_mean) / first_stage.pixel_std
        padding = [(multiple - length % multiple) % multiple for length in (width, height)]
        (found,) = self.traits.detect(ImageList(F.pad(pixels[None], (0, padding[0], 0, padding[1])), [(height, width)]))
        if found.has("spare"):
            found = found[(found.spare == 0).nonzero()[:, 0]]
            found.remove("spare")
        return output_fields(found)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.fields(image).values())


def trace(model: nn.Module, card: ModelCard) -> onnx.ModelProto:
    graph = _Graph(model, card.image_format).eval()
    example = torch.randint(256, (150, 200, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    buffer = BytesIO()
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about length checks in Detectron2's containers, which need no tracing
        names = list(graph.fields(example))
        axes = {"image": {0: "height", 1: "width"}} | {name: {0: "people"} for name in names}
        torch.onnx.export(
            graph, (example,), buffer, input_names=["image"], output_names=names, dynamic_axes=axes,  # type: ignore[arg-type]
            opset_version=OPSET, dynamo=False,
        )  # fmt: skip
    return onnx.load_from_string(buffer.getvalue())


def with_card(graph: onnx.ModelProto, card: ModelCard) -> bytes:
    """The content of the file."""
    others = {entry.key: entry.value for entry in graph.metadata_props}
    onnx.helper.set_model_props(graph, others | {METADATA_KEY: card.to_json()})
    return graph.SerializeToString()


def save_onnx(graph: onnx.ModelProto, card: ModelCard, path: Path) -> None:
    write_bytes(path, with_card(graph, card))
