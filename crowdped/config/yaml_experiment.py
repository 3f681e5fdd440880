"""An experiment from a YAML config."""

from collections.abc import Collection
from functools import reduce
from operator import getitem
from typing import Any

from detectron2.config import CfgNode
from detectron2.data.transforms import Augmentation
from detectron2.modeling import META_ARCH_REGISTRY
from detectron2.solver.build import maybe_add_gradient_clipping
from fvcore.common.param_scheduler import ParamScheduler
from torch import nn
from torch.optim import Optimizer

from ..data.augmentation import build_augmentations
from ..solver import build_lr_multiplier, build_optimizer
from .experiment import Experiment
from .yaml_files import dump_config, portable_values, set_values


class YamlExperiment(Experiment):
    kind = "yaml"

    def __init__(self, cfg: CfgNode, overridden: Collection[str] = ()) -> None:
        super().__init__(overridden)
        self.cfg = cfg

    def _get(self, key: str) -> Any:
        return reduce(getitem, key.split("."), self.cfg)

    def _set(self, key: str, value: Any) -> None:
        set_values(self.cfg, {key: value}, "The config")

    def _build_model(self) -> nn.Module:
        return META_ARCH_REGISTRY.get(self.cfg.MODEL.META_ARCHITECTURE)(self.cfg)

    def build_optimizer(self, model: nn.Module) -> Optimizer:
        solver = self.cfg.SOLVER
        optimizer = build_optimizer(
            model,
            name=solver.OPTIMIZER,
            lr=solver.BASE_LR,
            momentum=solver.MOMENTUM,
            nesterov=solver.NESTEROV,
            weight_decay=solver.WEIGHT_DECAY,
            weight_decay_norm=solver.WEIGHT_DECAY_NORM,
            weight_decay_bias=solver.WEIGHT_DECAY_BIAS,
            bias_lr_factor=solver.BIAS_LR_FACTOR,
            backbone_lr_factor=solver.BACKBONE_LR_FACTOR,
        )
        return maybe_add_gradient_clipping(self.cfg, optimizer)

    def build_lr_multiplier(self) -> ParamScheduler:
        solver = self.cfg.SOLVER
        return build_lr_multiplier(
            name=solver.LR_SCHEDULER_NAME,
            max_iter=solver.MAX_ITER,
            steps=solver.STEPS,
            gamma=solver.GAMMA,
            warmup_iters=solver.WARMUP_ITERS,
            warmup_factor=solver.WARMUP_FACTOR,
            warmup_method=solver.WARMUP_METHOD,
        )

    def build_augmentations(self) -> list[Augmentation]:
        inputs = self.cfg.INPUT
        return build_augmentations(
            min_sizes=inputs.MIN_SIZE_TRAIN,
            max_size=inputs.MAX_SIZE_TRAIN,
            sampling=inputs.MIN_SIZE_TRAIN_SAMPLING,
            flip=inputs.RANDOM_FLIP,
            crop_type=inputs.CROP.TYPE if inputs.CROP.ENABLED else "",
            crop_size=inputs.CROP.SIZE,
            window=inputs.WINDOW,
            colour_jitter=inputs.COLOR_JITTER,
        )

    def describe_model(self) -> dict[str, Any]:
        values = portable_values(self.cfg)
        # Without the paths of the machine that it was trained on, and without an oracle.
        keys = {key for key in values if key.startswith("MODEL.")} - {"MODEL.WEIGHTS", "MODEL.V2F.ORACLE"}
        return {"yaml": {key: values[key] for key in values if key in keys or key == "TEST.DETECTIONS_PER_IMAGE"}}

    def dump(self) -> str:
        return dump_config(self.cfg)
