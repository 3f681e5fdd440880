"""ImageNet weights by their name in timm."""

import os
import re
from pathlib import Path
from typing import Any

import torch
from iopath.common.file_io import PathHandler, get_cache_dir

from ..backbone.timm_backbone import check_timm_name
from ..errors import CrowdpedError
from ..files import replacing
from .files import State

TIMM = "timm://"
_RESNET_NAMES: dict[str, Any] = {
    r"^(conv1|bn1)\.": r"stem.\1.",
    r"^layer(\d)": lambda match: f"res{int(match[1]) + 1}",
    r"bn(\d)": r"conv\1.norm",
    r"downsample\.0": "shortcut",
    r"downsample\.1": "shortcut.norm",
}


def timm_weights(name: str, features_only: bool = False) -> State:
    """With ``features_only``, under the names that :class:`TimmBackbone`'s ``body`` has."""
    import timm

    try:
        check_timm_name(name)
        return timm.create_model(name, pretrained=True, features_only=features_only).state_dict()
    except Exception as error:  # the hub's client has many
        raise CrowdpedError(f"Cannot get the ImageNet weights {name}: {error}") from None


def as_detectron2_resnet(weights: State) -> State:
    for pattern, replacement in _RESNET_NAMES.items():
        weights = {re.sub(pattern, replacement, key): value for key, value in weights.items()}
    return weights


class TimmHandler(PathHandler):
    """Gives ``DetectionCheckpointer`` a file for ``timm://``, so that our configs start under Detectron2's trainer."""

    def _get_supported_prefixes(self) -> list[str]:
        return [TIMM]

    def _get_local_path(self, path: str, **kwargs: Any) -> str:
        check_timm_name(name := path.removeprefix(TIMM))
        if not (file := Path(get_cache_dir(), "timm", f"{name}.pth")).exists():
            weights = timm_weights(name, features_only=True)
            # For either of the backbones that the config may have.
            state = {f"bottom_up.body.{key}": value for key, value in weights.items()}
            if "layer1.0.conv1.weight" in weights:
                state |= {f"bottom_up.{key}": value for key, value in as_detectron2_resnet(weights).items()}
            with replacing(file.with_suffix(f".{os.getpid()}")) as scratch:  # every rank may be here at once
                torch.save({"model": state, "matching_heuristics": True}, scratch)
            file.with_suffix(f".{os.getpid()}").replace(file)
        return str(file)
