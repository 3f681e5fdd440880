"""Open a config of either kind."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from detectron2.config import CfgNode
from omegaconf import DictConfig

from ..shipped import find_config
from .experiment import Experiment
from .lazy_experiment import LazyExperiment, read_lazy_config
from .yaml_experiment import YamlExperiment
from .yaml_files import load_config

AnyConfig: TypeAlias = Experiment | CfgNode | DictConfig | str | PathLike[str]


def _is_lazy(path: Path) -> bool:
    return path.suffix == ".py" or b"_target_:" in path.read_bytes()  # the second is a saved LazyConfig


def get_config(name: str | Path) -> Any:
    """A config by its name or path, as Detectron2's ``model_zoo.get_config`` gives one: a CfgNode or a DictConfig."""
    return read_lazy_config(path) if _is_lazy(path := find_config(name)) else load_config(path)


def load_experiment(name: str | Path, overrides: Sequence[str] = ()) -> Experiment:
    if _is_lazy(path := find_config(name)):
        return LazyExperiment(read_lazy_config(path), path, overrides)
    return YamlExperiment(load_config(path, overrides), path)


def as_experiment(config: AnyConfig) -> Experiment:
    if isinstance(config, Experiment):
        return config
    if isinstance(config, CfgNode):
        return YamlExperiment(config)
    return LazyExperiment(config) if isinstance(config, DictConfig) else load_experiment(Path(config))
