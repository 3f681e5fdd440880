"""A FEN that reads the pixels around a visible box, and so serves any detector. Not in the paper."""

from collections.abc import Sequence
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY, Backbone, build_backbone
from detectron2.structures import Boxes, Instances
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import roi_align

from .ops.boxes import iou
from .precision import OutputLayer

_CONTEXT = (1.8, 1.5)  # the crop's width and height over the box's
_LEAST_PROPORTION = 0.5  # a sliver of a person says little without more of its surroundings
_CHUNK = 128  # crops held at once
_OUTWARD = (-1.0, -1.0, 1.0, 1.0)


def _sizes(boxes: Tensor) -> Tensor:
    return (boxes[:, 2:] - boxes[:, :2]).clamp(min=1)


def windows(visible: Tensor) -> Tensor:
    """The (R, 4) regions that are cropped for (R, 4) boxes."""
    sizes, centres = _sizes(visible), (visible[:, :2] + visible[:, 2:]) / 2
    sizes = torch.maximum(sizes * sizes.new_tensor(_CONTEXT), _LEAST_PROPORTION * sizes.flip(1))
    return torch.cat([centres - sizes / 2, centres + sizes / 2], dim=1)


def _units(visible: Tensor) -> Tensor:
    sizes = _sizes(visible)
    return torch.maximum(sizes, _LEAST_PROPORTION / 2 * sizes.flip(1)).repeat(1, 2) * sizes.new_tensor(_OUTWARD)


def encode(visible: Tensor, full: Tensor) -> Tensor:
    """How far each side moves outward: linear for small moves, logarithmic for a body below a head."""
    return torch.asinh(2 * (full - visible) / _units(visible))


def decode(visible: Tensor, moves: Tensor) -> Tensor:
    return visible + torch.sinh(moves.clamp(-0.5, 4)) * _units(visible) / 2


@META_ARCH_REGISTRY.register()
class CropFEN(nn.Module):
    """Learns from the true visible boxes, jittered. At inference a sample gives its ``visible_boxes``.

    The output's ``scores`` estimate each full box's IoU with the true one.
    """

    gives_visible_boxes = True
    learns_from = ("both",)
    pixel_mean: Tensor
    pixel_std: Tensor

    @configurable
    def __init__(
        self,
        *,
        backbone: Backbone,
        pixel_mean: Sequence[float],
        pixel_std: Sequence[float],
        size: int = 96,
        dim: int = 256,
        jitter: float = 0.03,
        batch_size_per_image: int = 4,
    ) -> None:
        """``add_v2f_config`` describes the arguments."""
        super().__init__()
        self.backbone = backbone
        self.size = size
        self.jitter = jitter
        self.batch_size_per_image = batch_size_per_image
        self.in_feature, shape = list(backbone.output_shape().items())[-1]
        self.squeeze = nn.Sequential(nn.Conv2d(shape.channels, 64, 1), nn.GroupNorm(1, 64), nn.GELU(), nn.Flatten())
        self.embed = nn.Linear(64 * (size // shape.stride) ** 2, dim)
        self.embed_shape = nn.Linear(2, dim)
        self.hidden = nn.Sequential(nn.GELU(), nn.Linear(dim, dim), nn.GELU())
        self.output = OutputLayer(dim, 5, std=0.001)
        for name, values in (("pixel_mean", pixel_mean), ("pixel_std", pixel_std)):
            self.register_buffer(name, torch.tensor(list(values)).view(-1, 1, 1), persistent=False)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        fen = cfg.MODEL.V2F.CROP_FEN
        return {
            "backbone": build_backbone(cfg),
            "pixel_mean": cfg.MODEL.PIXEL_MEAN,
            "pixel_std": cfg.MODEL.PIXEL_STD,
            "size": fen.SIZE,
            "dim": fen.DIM,
            "jitter": fen.JITTER,
            "batch_size_per_image": fen.BATCH_SIZE_PER_IMAGE,
        }

    def forward(self, batched_inputs: Sequence[dict[str, Any]]) -> dict[str, Tensor] | list[dict[str, Instances]]:
        if self.training:
            return self._losses(batched_inputs)
        return [{"instances": self._complete(x["image"], x["visible_boxes"].tensor)} for x in batched_inputs]

    def _normalised(self, image: Tensor) -> Tensor:
        return image.to(self.pixel_mean.device).contiguous().float().sub_(self.pixel_mean).div_(self.pixel_std)

    def _crops(self, image: Tensor, visible: Tensor) -> Tensor:
        """What lies past the frame is a flat grey, by which the network knows that the frame hides someone."""
        with torch.autocast(image.device.type, enabled=False):
            return roi_align(image[None], [windows(visible)], self.size, aligned=True)

    def _estimate(self, crops: Tensor, visible: Tensor) -> tuple[Tensor, Tensor]:
        """The (R, 4) moves of the sides, and the (R,) logits of their quality."""
        features = self.backbone(crops.contiguous(memory_format=torch.channels_last))[self.in_feature]
        sizes = _sizes(visible)
        proportion = (sizes[:, 1] / sizes[:, 0]).log()  # the square crop has lost it
        shape = torch.stack([2 * proportion, (2 * proportion - 1.6).tanh() * 2], dim=1)
        output = self.output(self.hidden(self.embed(self.squeeze(features)) + self.embed_shape(shape)))
        return output[:, :4], output[:, 4]

    def _complete(self, image: Tensor, visible: Tensor) -> Instances:
        pixels, visible = self._normalised(image), visible.to(self.pixel_mean.device)
        moves, logits = visible.new_zeros(len(visible), 4), visible.new_zeros(len(visible))
        for first in range(0, len(visible), _CHUNK):
            rows = slice(first, first + _CHUNK)
            crops = self._crops(pixels, visible[rows])
            plain, mirrored = (self._estimate(each, visible[rows]) for each in (crops, crops.flip(3)))
            moves[rows], logits[rows] = (plain[0] + mirrored[0][:, [2, 1, 0, 3]]) / 2, (plain[1] + mirrored[1]) / 2
        full = Boxes(decode(visible, moves))
        return Instances(image.shape[1:], pred_boxes=full, pred_visible_boxes=Boxes(visible), scores=logits.sigmoid())

    def _losses(self, batched_inputs: Sequence[dict[str, Any]]) -> dict[str, Tensor]:
        device, crops, boxes, wanted = self.pixel_mean.device, [], [], []
        for sample in batched_inputs:
            people = sample["instances"]
            people = people[people.gt_visible_boxes.nonempty(threshold=3)]
            people = people[torch.randperm(len(people))[: self.batch_size_per_image]]
            seen = people.gt_visible_boxes.tensor
            noise = torch.randn(len(seen), 4) * 2 * self.jitter * torch.rand(len(seen), 1)
            jittered = Boxes(seen + noise * _sizes(seen).repeat(1, 2))
            jittered.clip(people.image_size)
            boxes.append(jittered.tensor.to(device))
            wanted.append(people.gt_boxes.tensor.to(device))
            crops.append(self._crops(self._normalised(sample["image"]), boxes[-1]))
        visible, full = torch.cat(boxes), torch.cat(wanted)
        if not len(visible):  # every rank must still give every weight a gradient
            return {"loss_fen": sum(each.sum() for each in self.parameters()) * 0, "loss_quality": visible.sum()}  # type: ignore[dict-item]
        moves, logits = self._estimate(torch.cat(crops), visible)
        quality = iou(decode(visible, moves.detach()), full)
        return {
            "loss_fen": F.l1_loss(moves, encode(visible, full)) * 4,
            "loss_quality": F.binary_cross_entropy_with_logits(logits, quality),
        }
