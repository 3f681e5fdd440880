"""The ResNet with its frozen norms folded into the convolutions. It computes the same, and keeps the same weights."""

import torch
from detectron2.layers import FrozenBatchNorm2d
from detectron2.modeling.backbone.resnet import BasicBlock, BasicStem, BottleneckBlock
from torch import Tensor, nn
from torch.nn import functional as F


class FoldedConv(nn.Module):
    """Scales the weights, where a norm would scale the far larger activations and keep a copy for backward."""

    scale: Tensor | None
    shift: Tensor

    def __init__(self, conv: nn.Conv2d, norm: FrozenBatchNorm2d) -> None:
        super().__init__()
        self.weight, self.norm = conv.weight, norm
        self.stride, self.padding, self.dilation, self.groups = conv.stride, conv.padding, conv.dilation, conv.groups
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        self.register_buffer("scale", scale.view(-1, 1, 1, 1), persistent=False)
        self.register_buffer("shift", norm.bias - norm.running_mean * scale, persistent=False)

    def bake(self, dtype: torch.dtype) -> None:
        """Scale the weights once and for all. The module can no longer be trained or saved."""
        self.weight = nn.Parameter(self._folded_weight().to(dtype), requires_grad=False)
        self.scale, self.shift = None, self.shift.to(dtype)

    def _folded_weight(self) -> Tensor:
        return self.weight if self.scale is None else self.weight * self.scale

    def forward(self, x: Tensor, relu: bool = True, residual: Tensor | None = None) -> Tensor:
        weight = self._folded_weight()
        if relu and not (weight.requires_grad or x.requires_grad) and _can_fuse(x):
            return self._fused(x, weight, residual)
        x = F.conv2d(x, weight, self.shift, self.stride, self.padding, self.dilation, self.groups)
        if residual is not None:
            x += residual
        return x.relu_() if relu else x

    def _fused(self, x: Tensor, weight: Tensor, residual: Tensor | None) -> Tensor:
        """oneDNN adds and rectifies while the result is still in registers."""
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
        operands = (weight.to(dtype), self.shift.to(dtype), self.padding, self.stride, self.dilation, self.groups)
        if residual is None:
            return torch.ops.mkldnn._convolution_pointwise(x.to(dtype), *operands, "relu", [], None)
        return torch.ops.mkldnn._convolution_pointwise.binary(x, residual, *operands, "add", None, "relu", [], None)


def _can_fuse(x: Tensor) -> bool:
    return x.is_cpu and torch.backends.cpu.get_cpu_capability().startswith("AVX") and not torch.jit.is_tracing()


class FoldedBlock(nn.Module):
    """A stem, a basic block or a bottleneck, under the original's parameter names."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.is_stem = isinstance(block, BasicStem)
        self.shortcut = None
        self.path = [name for name, _ in block.named_children() if name != "shortcut"]
        for name, conv in block.named_children():
            setattr(self, name, FoldedConv(conv, conv.norm))  # type: ignore[arg-type]

    def forward(self, x: Tensor) -> Tensor:
        *inner, last = (getattr(self, name) for name in self.path)
        if self.is_stem:
            return F.max_pool2d(last(x), kernel_size=3, stride=2, padding=1)
        residual = x if self.shortcut is None else self.shortcut(x, relu=False)
        for conv in inner:
            x = conv(x)
        return last(x, residual=residual)


def fold_frozen_norms(module: nn.Module) -> None:
    """Replace the ResNet blocks under ``module`` whose norms are frozen. Load the weights first."""
    for name, child in module.named_children():
        if type(child) in (BasicStem, BasicBlock, BottleneckBlock):
            if all(isinstance(conv.norm, FrozenBatchNorm2d) for conv in child.children()):
                setattr(module, name, FoldedBlock(child))
        else:
            fold_frozen_norms(child)
