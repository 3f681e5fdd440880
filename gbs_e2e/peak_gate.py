"""A 3D max filter on the scores themselves. Not in either paper."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .layers import OutputConv

_INITIAL_LOGIT = 3.0


def find_peaks(levels: list[Tensor]) -> list[Tensor]:
    """Which locations of (B, 1, H, W) maps top their neighbours, on their own and the adjacent levels.

    Being neighbours is mutual: a cell has eight on its level, four on the coarser and sixteen on the finer.
    """
    nearby = [F.max_pool2d(level, 3, stride=1, padding=1) for level in levels]
    peaks = []
    for number, level in enumerate(levels):
        best = nearby[number]
        if number > 0:
            best = torch.maximum(best, F.max_pool2d(nearby[number - 1], 2, ceil_mode=True))
        if number + 1 < len(levels):
            coarser = F.interpolate(levels[number + 1], scale_factor=2.0)[..., : level.shape[2], : level.shape[3]]
            best = torch.maximum(best, F.max_pool2d(coarser, 3, stride=1, padding=1))
        peaks.append(level >= best)
    return peaks


class PeakGate(nn.Module):
    """Tells each location whether its score is the local maximum, and learns what to make of that.

    DeFCN's filter must first learn to compare features, which takes a long schedule. The gate is
    part of the score that is matched and trained, sees no boxes and removes nothing: where two
    people stand close, it can learn to let both through.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.output = OutputConv(channels, 2)

    def forward(self, logits: list[Tensor], features: list[Tensor]) -> list[Tensor]:
        gates = [self.output(level) for level in features]
        return [
            torch.where(peak, gate[:, :1] + _INITIAL_LOGIT, gate[:, 1:] - _INITIAL_LOGIT)
            for peak, gate in zip(find_peaks([level.detach() for level in logits]), gates, strict=True)
        ]
