"""The ResNet with its frozen norms folded into the convolutions. It computes the same, and keeps the same weights."""

from typing import Any

import torch
from detectron2.layers import Conv2d, FrozenBatchNorm2d
from detectron2.modeling.backbone.resnet import BasicBlock, BasicStem, BottleneckBlock
from torch import Tensor, nn
from torch.nn import functional as F


def fold(weight: Tensor, bias: Tensor | None, norm: Any) -> tuple[Tensor, Tensor]:
    """The weight and bias of one convolution that does the work of this one and of the batch norm behind it."""
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    return weight * scale.view(-1, 1, 1, 1), norm.bias + (
        -norm.running_mean if bias is None else bias - norm.running_mean
    ) * scale


def is_hooked(module: nn.Module) -> bool:
    return any(part._forward_hooks or part._forward_pre_hooks for part in module.modules())


class FoldedConv(nn.Module):
    """Scales the weights, where a norm would scale the far larger activations and keep a copy for backward."""

    baked_bias: Tensor | None

    def __init__(self, conv: nn.Conv2d, norm: FrozenBatchNorm2d) -> None:
        super().__init__()
        self.weight, self.norm = conv.weight, norm
        self.stride, self.padding, self.dilation, self.groups = conv.stride, conv.padding, conv.dilation, conv.groups
        self.register_buffer("baked_bias", None, persistent=False)

    def bake(self, dtype: torch.dtype) -> None:
        """Scale the weights once and for all. The module can no longer be trained, saved or loaded."""
        weight, bias = self._folded()
        self.weight, self.baked_bias = nn.Parameter(weight.to(dtype), requires_grad=False), bias.to(dtype)

    def _folded(self) -> tuple[Tensor, Tensor]:
        """Until it is baked, this reads the norm at each call, and so follows whatever changes it."""
        if self.baked_bias is not None:
            return self.weight, self.baked_bias
        return fold(self.weight, None, self.norm)

    def forward(self, x: Tensor, relu: bool = True, residual: Tensor | None = None) -> Tensor:
        weight, bias = self._folded()
        if relu and not (weight.requires_grad or x.requires_grad) and _can_fuse(x):
            return self._fused(x, weight, bias, residual)
        x = F.conv2d(x, weight, bias, self.stride, self.padding, self.dilation, self.groups)
        if residual is not None:
            x += residual
        return x.relu_() if relu else x

    def _fused(self, x: Tensor, weight: Tensor, bias: Tensor, residual: Tensor | None) -> Tensor:
        """oneDNN adds and rectifies while the result is still in registers."""
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
        operands = (weight.to(dtype), bias.to(dtype), self.padding, self.stride, self.dilation, self.groups)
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


def _is_plain(conv: Any) -> bool:
    return (
        type(conv) is Conv2d and type(conv.norm) is FrozenBatchNorm2d and conv.bias is None and conv.activation is None
    )


def fold_frozen_norms(module: nn.Module) -> None:
    """Replace the ResNet blocks under ``module`` whose norms are frozen, unless a user has changed or hooked them."""
    for name, child in module.named_children():
        if type(child) not in (BasicStem, BasicBlock, BottleneckBlock):
            fold_frozen_norms(child)
        elif all(map(_is_plain, child.children())) and not is_hooked(child):
            setattr(module, name, FoldedBlock(child))
