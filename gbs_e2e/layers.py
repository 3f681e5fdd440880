"""Layers that choose their own precision under autocast."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class OutputConv(nn.Conv2d):
    """A 3×3 convolution that stays in fp32. In 16 bits, neighbouring locations would tie and boxes would snap."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 3, padding=1)

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.float())


class GroupNorm(nn.GroupNorm):
    """Keeps its input's type and layout on a GPU too, where autocast would give fp32 with channels first.

    The kernel still sums in fp32.
    """

    def forward(self, input: Tensor) -> Tensor:
        if not input.is_cuda:
            return super().forward(input)
        with torch.autocast("cuda", enabled=False):
            output = F.group_norm(
                input, self.num_groups, self.weight.to(input.dtype), self.bias.to(input.dtype), self.eps
            )
        return output if input.is_contiguous() else output.contiguous(memory_format=torch.channels_last)
