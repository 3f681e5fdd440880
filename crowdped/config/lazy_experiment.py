"""An experiment from a LazyConfig."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches
from inspect import ismethod
from pathlib import Path
from typing import Any

import yaml
from detectron2.config import LazyConfig, instantiate
from detectron2.data.transforms import Augmentation
from fvcore.common.param_scheduler import ParamScheduler
from hydra.errors import HydraException
from omegaconf import DictConfig, ListConfig, OmegaConf
from torch import nn
from torch.optim import Optimizer

from ..errors import CrowdpedError
from .defaults import default_device
from .experiment import Experiment
from .migration import current_name, moved_modules
from .yaml_files import flatten

_AUGMENTATIONS = "dataloader.train.augmentations"
_LISTS = ("train_sets", "test_sets", "person_categories")


def target_name(target: Callable[..., Any]) -> str:
    owner = target.__self__ if ismethod(target) else target
    return f"{owner.__module__}.{target.__qualname__}"


def _plain(node: Any) -> Any:
    """Lists, dicts and scalars only: each ``_target_`` by name."""
    if isinstance(node, DictConfig | ListConfig):
        node = OmegaConf.to_container(node, resolve=True)
    if isinstance(node, dict):
        return {key: current_name(_plain(value)) if key == "_target_" else _plain(value) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [_plain(value) for value in node]
    if callable(node) and hasattr(node, "__qualname__"):
        return target_name(node)
    if not isinstance(node, str | int | float | None):
        raise CrowdpedError(f"The config holds the object {node!r}, which cannot be saved. Wrap its class in LazyCall.")
    return node


class LazyExperiment(Experiment):
    kind = "lazy"

    def __init__(self, path: Path, overrides: Sequence[str] = ()) -> None:
        if wrong := [word for word in overrides if "=" not in word]:
            raise CrowdpedError(f"A LazyConfig takes key=value overrides, after all the flags, not {wrong[0]!r}.")
        super().__init__([word.split("=")[0] for word in overrides])
        with moved_modules():
            self.cfg = LazyConfig.load(str(path))
        for word in overrides:
            self._override(word)
        self._check_keys(path)
        self._chosen_device = self._get("train.device")
        self.update(device=self._chosen_device or default_device())

    def _override(self, word: str) -> None:
        key, value = word.split("=", 1)
        if OmegaConf.select(self.cfg, key.rpartition(".")[0], default=None) is None or "." not in key:
            raise CrowdpedError(f"The overrides: there is no key {key}.")
        try:
            LazyConfig.apply_overrides(self.cfg, [word])
        except HydraException:  # a path with a space, a comma or an accent
            self._set(key, value)

    def _check_keys(self, path: Path) -> None:
        """A builder refuses an argument that it does not know. Plain sections need this check."""
        if missing := [
            key for key in ("model", *self.keys.values()) if OmegaConf.select(self.cfg, key, default=...) is ...
        ]:
            raise CrowdpedError(f"{path} lacks {', '.join(missing)}. configs/lazy/common has a start for each.")
        for key, _ in flatten({section: _plain(self.cfg[section]) for section in ("train", "dataloader")}):
            if key not in self.keys.values() and not key.startswith(_AUGMENTATIONS):
                similar = get_close_matches(key, self.keys.values(), n=1)
                raise CrowdpedError(f"There is no key {key}." + (f" Did you mean {similar[0]}?" if similar else ""))

    def _get(self, key: str) -> Any:
        value = OmegaConf.select(self.cfg, key)
        if isinstance(value, ListConfig):
            return tuple(value)
        return (value,) if key in (self.keys[name] for name in _LISTS) else value

    def _set(self, key: str, value: Any) -> None:
        OmegaConf.update(self.cfg, key, value, merge=False)

    def _build(self, key: str, **arguments: Any) -> Any:
        node = _plain(OmegaConf.select(self.cfg, key))
        try:
            return instantiate(node | arguments if arguments else node)
        except TypeError as error:
            raise CrowdpedError(f"The config's {key}: {error}") from error

    def _build_model(self) -> nn.Module:
        return instantiate(self.cfg.model)

    def build_optimizer(self, model: nn.Module) -> Optimizer:
        return self._build("optimizer", model=model)

    def build_lr_multiplier(self) -> ParamScheduler:
        return self._build("lr_multiplier", max_iter=self.settings.max_iter)

    def build_augmentations(self) -> list[Augmentation]:
        return list(self._build(_AUGMENTATIONS))

    def describe_model(self) -> dict[str, Any]:
        return {"lazy": {key: value for key, value in _plain(self.cfg.model).items() if key != "oracle"}}

    def dump(self) -> str:
        content = _plain(self.cfg)
        content["train"]["device"] = self._chosen_device
        return yaml.safe_dump(content, allow_unicode=True)
