"""Build a model from the plain data in a checkpoint or an export, running nothing that the file chooses."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from omegaconf import DictConfig
from torch import nn

from ..errors import CrowdpedError
from ..extensions import imported_extensions
from . import parts
from .experiment import describing_a_model
from .lazy_values import OBJECT, leaves
from .migration import migrated
from .yaml_experiment import YamlExperiment, described_cfg

BUILDER = "builder"  # in a description, the name of the trainer whose own build_model made the model


def allow_in_model_files(*classes: Callable[..., Any]) -> None:
    """Let models from a LazyConfig that uses your own classes load."""
    parts.allowed.extend(classes)


def _instantiate(node: Any, known: Mapping[str, Callable[..., Any]]) -> Any:
    if isinstance(node, list):
        return [_instantiate(each, known) for each in node]
    if not isinstance(node, dict):
        return node
    arguments = {key: _instantiate(value, known) for key, value in node.items() if key != "_target_"}
    return known[node["_target_"]](**arguments) if "_target_" in node else arguments


def _own_builder(name: str) -> Callable[[Any], nn.Module]:
    for module in imported_extensions:
        if isinstance(trainer := vars(module).get(name), type) and hasattr(trainer, "build_model"):
            return trainer.build_model
    raise CrowdpedError(f"The model was made by {name}.build_model. Name the module that has {name} with --import.")


@torch.random.fork_rng(devices=[])  # the weights that it draws are replaced, and the caller's seed must not notice
def build_described(description: dict[str, Any]) -> nn.Module:
    """The inverse of :meth:`Experiment.describe_model`."""
    builder = _own_builder(description[BUILDER]) if BUILDER in description else None
    if "lazy" not in description:
        cfg = described_cfg(description["yaml"])
        cfg.MODEL.DEVICE = "cpu"
        return builder(cfg) if builder else YamlExperiment(cfg).build_model()
    model = migrated(description["lazy"])
    if lost := [value for _, value in leaves(model) if str(value).startswith(OBJECT)]:
        raise CrowdpedError(f"The model file could not hold its {lost[0]}. Give the config that it was trained with.")
    parts.check_parts(model)
    with describing_a_model():
        return builder(DictConfig({"model": model})) if builder else _instantiate(model, parts.known_parts())
