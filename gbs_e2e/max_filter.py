"""DeFCN's 3D max filter."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .layers import GroupNorm, OutputConv


def max_over_neighbours(levels: list[Tensor]) -> list[Tensor]:
    """For each location and channel, the maximum over its 3×3 window on its own and the adjacent levels."""
    filtered = []
    for number, level in enumerate(levels):
        for other in levels[max(number - 1, 0) : number] + levels[number + 1 : number + 2]:
            resized = F.interpolate(other, size=level.shape[-2:], mode="bilinear", align_corners=False)
            level = torch.maximum(level, resized.to(level.dtype))
        filtered.append(F.max_pool2d(level, kernel_size=3, stride=1, padding=1))
    return filtered


class MaxFilter(nn.Module):
    """Lets a location compare itself with its rivals, and gives a logit for being the one that answers."""

    def __init__(self, channels: int, norm_groups: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels, channels, 3, padding=1)
        self.norm = GroupNorm(norm_groups, channels)
        self.output = OutputConv(channels, 1)

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        peaks = max_over_neighbours([self.conv(level) for level in levels])
        return [self.output(self.norm(level + peak).relu_()) for level, peak in zip(levels, peaks, strict=True)]
