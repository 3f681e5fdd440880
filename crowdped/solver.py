"""Optimisers and learning-rate schedules, for both kinds of config."""

from collections.abc import Sequence

import torch
from detectron2.solver import WarmupParamScheduler, get_default_optimizer_params
from fvcore.common.param_scheduler import (
    ConstantParamScheduler,
    CosineParamScheduler,
    LinearParamScheduler,
    MultiStepParamScheduler,
    ParamScheduler,
)
from torch import nn

from .backbone.parts import pretrained_part
from .errors import CrowdpedError


def build_optimizer(
    model: nn.Module,
    *,
    lr: float,
    name: str = "SGD",
    momentum: float = 0.9,
    nesterov: bool = False,
    weight_decay: float = 1e-4,
    weight_decay_norm: float = 0.0,
    weight_decay_bias: float | None = None,
    bias_lr_factor: float = 1.0,
    backbone_lr_factor: float = 1.0,
) -> torch.optim.Optimizer:
    """``backbone_lr_factor`` applies to the pretrained part, below the FPN."""
    backbone = pretrained_part(model)
    pretrained = set() if backbone is None else set(backbone.parameters())
    if backbone_lr_factor != 1 and backbone is None:
        raise CrowdpedError("The backbone's rate factor must be 1 for a model that has no Detectron2 Backbone.")
    groups = []
    for group in get_default_optimizer_params(
        model,
        base_lr=lr,
        weight_decay=weight_decay,
        weight_decay_norm=weight_decay_norm,
        weight_decay_bias=weight_decay_bias,
        bias_lr_factor=bias_lr_factor,
    ):
        for in_backbone, factor in ((True, backbone_lr_factor), (False, 1.0)):
            if parameters := [each for each in group["params"] if (each in pretrained) == in_backbone]:
                groups.append(group | {"params": parameters, "lr": group["lr"] * factor})
    if name == "SGD":
        return torch.optim.SGD(groups, lr=lr, momentum=momentum, nesterov=nesterov, foreach=True)
    if name == "AdamW":
        return torch.optim.AdamW(groups, lr=lr, betas=(momentum, 0.999), fused=True)
    raise CrowdpedError(f"The optimiser must be SGD or AdamW, not {name!r}.")


def build_lr_multiplier(
    *,
    max_iter: int,
    name: str = "WarmupMultiStepLR",
    steps: Sequence[int] = (),
    gamma: float = 0.1,
    warmup_iters: int = 0,
    warmup_factor: float = 0.001,
    warmup_method: str = "linear",
) -> ParamScheduler:
    """The factor on the learning rate, as a function of the share of training done."""
    steps = sorted({step for step in steps if 0 < step < max_iter})
    if name == "WarmupCosineLR":
        schedule = CosineParamScheduler(1, 0)
    elif name == "WarmupMultiStepLR":
        values = [gamma**drops for drops in range(len(steps) + 1)]
        schedule = MultiStepParamScheduler(values, max_iter, steps) if steps else ConstantParamScheduler(1)
    else:
        raise CrowdpedError(f"The schedule must be WarmupMultiStepLR or WarmupCosineLR, not {name!r}.")
    warmup = warmup_iters / max_iter
    if warmup >= 1:  # a trial run ends part of the way up
        return LinearParamScheduler(warmup_factor, warmup_factor + (1 - warmup_factor) / warmup)
    return WarmupParamScheduler(schedule, warmup_factor, warmup, warmup_method) if warmup else schedule
