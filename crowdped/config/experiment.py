"""One view of a YAML or a LazyConfig file, so that both share one training loop."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field, fields
from typing import Any

from detectron2.data.transforms import Augmentation
from fvcore.common.param_scheduler import ParamScheduler
from torch import nn
from torch.optim import Optimizer

from ..errors import CrowdpedError


def _keys(yaml: str, lazy: str) -> Any:
    return field(metadata={"yaml": yaml, "lazy": lazy})


@dataclass
class Settings:
    """What the engine reads, and the key that each setting has in either kind of config."""

    output_dir: str = _keys("OUTPUT_DIR", "train.output_dir")
    weights: str = _keys("MODEL.WEIGHTS", "train.init_checkpoint")
    device: str = _keys("MODEL.DEVICE", "train.device")
    seed: int = _keys("SEED", "train.seed")
    amp: bool = _keys("SOLVER.AMP.ENABLED", "train.amp.enabled")
    cudnn_benchmark: bool = _keys("CUDNN_BENCHMARK", "train.cudnn_benchmark")
    max_iter: int = _keys("SOLVER.MAX_ITER", "train.max_iter")
    eval_period: int = _keys("TEST.EVAL_PERIOD", "train.eval_period")
    checkpoint_period: int = _keys("SOLVER.CHECKPOINT_PERIOD", "train.checkpointer.period")
    max_grad_norm: float = _keys("SOLVER.MAX_GRAD_NORM", "train.max_grad_norm")
    ema_decay: float = _keys("SOLVER.EMA_DECAY", "train.ema_decay")
    reference_batch_size: int = _keys("SOLVER.REFERENCE_BATCH_SIZE", "train.reference_batch_size")
    reference_world_size: int = _keys("SOLVER.REFERENCE_WORLD_SIZE", "train.reference_world_size")
    lr: float = _keys("SOLVER.BASE_LR", "optimizer.lr")
    lr_steps: tuple[int, ...] = _keys("SOLVER.STEPS", "lr_multiplier.steps")
    warmup_iters: int = _keys("SOLVER.WARMUP_ITERS", "lr_multiplier.warmup_iters")
    batch_size: int = _keys("SOLVER.IMS_PER_BATCH", "dataloader.train.total_batch_size")
    train_sets: tuple[str, ...] = _keys("DATASETS.TRAIN", "dataloader.train.datasets")
    train_images: str = _keys("DATASETS.TRAIN_IMAGES", "dataloader.train.images")
    test_sets: tuple[str, ...] = _keys("DATASETS.TEST", "dataloader.test.datasets")
    test_images: str = _keys("DATASETS.TEST_IMAGES", "dataloader.test.images")
    min_size_test: int = _keys("INPUT.MIN_SIZE_TEST", "dataloader.test.min_size")
    max_size_test: int = _keys("INPUT.MAX_SIZE_TEST", "dataloader.test.max_size")
    person_categories: tuple[str | int, ...] = _keys("DATASETS.PERSON_CATEGORIES", "dataloader.person_categories")
    image_format: str = _keys("INPUT.FORMAT", "dataloader.image_format")
    num_workers: int = _keys("DATALOADER.NUM_WORKERS", "dataloader.num_workers")


class Experiment(ABC):
    kind: str  # "yaml" or "lazy"

    def __init__(self, overridden: Collection[str]) -> None:
        self.keys = {setting.name: setting.metadata[self.kind] for setting in fields(Settings)}
        self.overridden = {name for name, key in self.keys.items() if key in overridden}  # on the command line

    @property
    def settings(self) -> Settings:
        settings = Settings(**{name: self._get(key) for name, key in self.keys.items()})
        for name in ("max_iter", "batch_size"):
            if getattr(settings, name) < 1:
                raise CrowdpedError(f"{self.keys[name]} must be at least 1.")
        if not settings.output_dir:  # as an unset shell variable leaves it
            raise CrowdpedError(f"{self.keys['output_dir']} is empty. Name a folder for the run.")
        if settings.image_format not in ("RGB", "BGR"):
            raise CrowdpedError(f"{self.keys['image_format']} must be RGB or BGR, not {settings.image_format!r}.")
        return settings

    def update(self, **settings: Any) -> None:
        for name, value in settings.items():
            self._set(self.keys[name], value)

    def build_model(self) -> nn.Module:
        """With random weights, on the CPU."""
        try:
            return self._build_model()
        except (ValueError, KeyError, TypeError, AssertionError) as error:
            raise CrowdpedError(f"The config does not describe a model: {error}") from error

    @abstractmethod
    def _get(self, key: str) -> Any: ...

    @abstractmethod
    def _set(self, key: str, value: Any) -> None: ...

    @abstractmethod
    def _build_model(self) -> nn.Module: ...

    @abstractmethod
    def build_optimizer(self, model: nn.Module) -> Optimizer: ...

    @abstractmethod
    def build_lr_multiplier(self) -> ParamScheduler: ...

    @abstractmethod
    def build_augmentations(self) -> list[Augmentation]: ...

    @abstractmethod
    def describe_model(self) -> dict[str, Any]:
        """Plain data from which :func:`crowdped.config.description.build_described` builds the same model."""

    @abstractmethod
    def dump(self) -> str:
        """YAML that can be given as ``--config-file`` again."""
