"""The PD loss (§2.2), which pushes different people's matched points apart."""

from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from torch import Tensor, nn
from torch.nn import functional as F

from .grid import BatchBoxes

_K, _EPSILON = 0.5, 1.0  # Eq. 4; an epsilon of one pixel gives the paper's bound of 1 / k


def inverse_distance(distance: Tensor, clip: float) -> Tensor:
    """Eq. 4. A ``clip`` of 0 leaves the sigmoid out."""
    closeness = 1 / (_K * (distance + _EPSILON))
    return closeness * torch.sigmoid(clip - distance) if clip else closeness


class PDLoss(nn.Module):
    """Eq. 3 on soft points: a matched point is an argmax, and would give no gradient."""

    @configurable
    def __init__(self, *, weight: float, distance_clip: float = 20.0, topk: int = 9, temperature: float = 0.1) -> None:
        super().__init__()
        self.weight = weight
        self.distance_clip = distance_clip
        self.topk = topk
        self.temperature = temperature

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        pd = cfg.MODEL.GBS.PD_LOSS
        return {"weight": pd.WEIGHT, "distance_clip": pd.DISTANCE_CLIP, "topk": pd.TOPK, "temperature": pd.TEMPERATURE}

    def soft_points(self, quality: Tensor, logits: Tensor, points: Tensor, people: BatchBoxes, alpha: float) -> Tensor:
        """The (P, 2) quality-weighted mean of each person's best locations.

        The gradient goes through the score alone. Through the IoU it would move a point by spoiling its box.
        """
        value, location = quality.topk(min(self.topk, quality.shape[1]))
        log_score = F.logsigmoid(logits[people.image[:, None], location])
        log_quality = value.clamp(min=1e-12).log() + (1 - alpha) * (log_score - log_score.detach())
        return ((log_quality / self.temperature).softmax(dim=1)[..., None] * points[location]).sum(dim=1)

    def forward(self, soft_points: Tensor, people: BatchBoxes) -> Tensor:
        """The sum over ordered pairs of different people in one image."""
        # The constant keeps the root's gradient finite where two points coincide.
        distance = ((soft_points[:, None] - soft_points).square().sum(dim=2) + 1e-6).sqrt()
        pairs = people.same_image().fill_diagonal_(False)
        return self.weight * (inverse_distance(distance, self.distance_clip) * pairs).sum()
