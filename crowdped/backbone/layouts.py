"""Stand-ins for timm's layers that compute the same in a memory layout that is faster."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class ChannelsLastGELU(nn.Module):
    """On a CPU torch has its fast kernel only for contiguous tensors, so this shows it such a view."""

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() != 4 or x.is_contiguous() or torch.jit.is_tracing():
            return F.gelu(x)
        return F.gelu(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class RowMlp(nn.Module):
    """An ``Mlp`` of 1×1 convolutions as matrix products. ONNX Runtime would reorder its widest maps twice."""

    def __init__(self, mlp: Any) -> None:
        super().__init__()
        self.layers = nn.Sequential(self._linear(mlp.fc1), mlp.act, self._linear(mlp.fc2))

    @staticmethod
    def _linear(conv: nn.Conv2d) -> nn.Linear:
        linear = nn.Linear(conv.in_channels, conv.out_channels, device="meta")
        linear.weight, linear.bias = nn.Parameter(conv.weight.flatten(1).clone()), conv.bias  # type: ignore[assignment]
        return linear

    def forward(self, x: Tensor) -> Tensor:
        x = x.permute(0, 2, 3, 1)
        return self.layers(x.flatten(0, 2)).view(*x.shape[:3], -1).permute(0, 3, 1, 2)
