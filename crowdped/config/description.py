"""Build a model from the plain data in a checkpoint or an export, running nothing that the file chooses."""

from collections.abc import Callable
from typing import Any

from detectron2.layers import ShapeSpec
from detectron2.modeling import FPN, ResNet
from detectron2.modeling.anchor_generator import DefaultAnchorGenerator
from detectron2.modeling.backbone.fpn import LastLevelMaxPool, LastLevelP6P7
from detectron2.modeling.backbone.resnet import BasicStem
from detectron2.modeling.box_regression import Box2BoxTransform
from detectron2.modeling.matcher import Matcher
from detectron2.modeling.meta_arch.retinanet import RetinaNetHead
from detectron2.modeling.proposal_generator import StandardRPNHead
from detectron2.modeling.roi_heads import FastRCNNConvFCHead
from torch import nn

import gbs_e2e
import v2f

from ..backbone import TimmBackbone
from ..errors import CrowdpedError
from .defaults import get_cfg
from .lazy_experiment import target_name
from .yaml_experiment import YamlExperiment
from .yaml_files import set_values

_OURS = [getattr(package, name) for package in (v2f, gbs_e2e) for name in package.__all__]
_PARTS: dict[str, Callable[..., Any]] = {
    target_name(part): part
    for part in (
        *(each for each in _OURS if isinstance(each, type)),
        *(TimmBackbone, FPN, LastLevelMaxPool, LastLevelP6P7, ResNet, ResNet.make_default_stages, BasicStem),
        *(ShapeSpec, DefaultAnchorGenerator, Box2BoxTransform, Matcher),
        *(StandardRPNHead, FastRCNNConvFCHead, RetinaNetHead),
    )
}
_PARTS["detectron2.layers.ShapeSpec"] = ShapeSpec  # how LazyCall names it where it is a dataclass


def allow_in_model_files(*parts: Callable[..., Any]) -> None:
    """Let models from a LazyConfig that uses your own classes load."""
    _PARTS.update({target_name(part): part for part in parts})


def _instantiate(node: Any) -> Any:
    if isinstance(node, list):
        return [_instantiate(each) for each in node]
    if not isinstance(node, dict):
        return node
    arguments = dict(node)
    if (target := arguments.pop("_target_", None)) not in _PARTS:
        raise CrowdpedError(
            f"The model file asks for {target!r}, which is not a part that crowdped knows. If it is your own class, "
            "pass it to crowdped.config.description.allow_in_model_files first."
        )
    return _PARTS[target](**{key: _instantiate(value) for key, value in arguments.items()})


def build_described(description: dict[str, Any]) -> nn.Module:
    """The inverse of :meth:`Experiment.describe_model`."""
    if "lazy" in description:
        return _instantiate(description["lazy"])
    cfg = get_cfg()
    set_values(cfg, description["yaml"], "The model file")
    return YamlExperiment(cfg).build_model()
