"""The PD loss (§2.2), which pushes different people's matched points apart."""

from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from torch import Tensor, nn
from torch.nn import functional as F

from .assignment import Assignment
from .head import Predictions

_K, _EPSILON = 0.5, 1.0  # Eq. 4; an epsilon of one pixel gives the paper's bound of 1 / k


def inverse_distance(distance: Tensor, clip: float) -> Tensor:
    """Eq. 4. A ``clip`` of 0 leaves the sigmoid out."""
    closeness = 1 / (_K * (distance + _EPSILON))
    return closeness * torch.sigmoid(clip - distance) if clip else closeness


class PDLoss(nn.Module):
    """Eq. 3 as an expectation: a matched point is an argmax, and would give no gradient.

    Each person draws one of their ``topk`` best locations, with odds of quality^(1 / temperature), while the others
    stay on their matched points.
    """

    @configurable
    def __init__(self, *, weight: float, distance_clip: float = 20.0, topk: int = 9, temperature: float = 0.25) -> None:
        super().__init__()
        self.weight = weight
        self.distance_clip = distance_clip
        self.topk = topk
        self.temperature = temperature

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        pd = cfg.MODEL.GBS.PD_LOSS
        return {"weight": pd.WEIGHT, "distance_clip": pd.DISTANCE_CLIP, "topk": pd.TOPK, "temperature": pd.TEMPERATURE}

    def forward(self, predictions: Predictions, assignment: Assignment, quality_alpha: float) -> Tensor:
        """The sum over ordered pairs of different people in one image."""
        people, points = assignment.people, predictions.grid.points
        quality, candidates = assignment.quality.topk(min(self.topk, len(points)))
        distance = (points[candidates][:, :, None] - assignment.points).norm(dim=3)
        rivals = people.same_image().fill_diagonal_(False)
        cost = (inverse_distance(distance, self.distance_clip) * rivals[:, None]).sum(dim=2)

        # The gradient goes through the score alone: through the IoU it would move a point by spoiling its box.
        # It spares other people's positives, or a hidden person would mark down whoever stands in front.
        image = people.image[:, None]
        free = ~assignment.positive[image, candidates] | (candidates == assignment.location[:, None])
        log_score = F.logsigmoid(predictions.logits[image, candidates])
        log_quality = quality.clamp(min=1e-12).log() + (1 - quality_alpha) * (log_score - log_score.detach()) * free
        return self.weight * ((log_quality / self.temperature).softmax(dim=1) * cost).sum()
