"""The classes that a stored LazyConfig model may name. A file can choose among them, and import nothing."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

from detectron2.layers import ShapeSpec
from detectron2.modeling import ResNet
from detectron2.modeling.box_regression import Box2BoxTransform
from detectron2.modeling.matcher import Matcher
from torch import nn

import gbs_e2e
import v2f

from ..errors import CrowdpedError
from ..extensions import imported_extensions
from .lazy_values import leaves, target_name

_MODEL_PACKAGES = ("detectron2.modeling", "v2f", "gbs_e2e", "crowdped.backbone")
_OURS = [getattr(package, name) for package in (v2f, gbs_e2e) for name in package.__all__]
allowed: list[Callable[..., Any]] = [
    *(each for each in _OURS if isinstance(each, type)),
    *(ResNet.make_default_stages, ShapeSpec, Box2BoxTransform, Matcher),
]


def _subclasses(parent: type) -> Iterator[type]:
    for child in parent.__subclasses__():
        yield child
        yield from _subclasses(child)


def known_parts() -> dict[str, Callable[..., Any]]:
    """Those above, the networks of Detectron2 and of ours, and the classes of the imported extensions."""
    packages = tuple(f"{name}." for name in (*_MODEL_PACKAGES, *(module.__name__ for module in imported_extensions)))
    classes = [*_subclasses(nn.Module), *(each for module in imported_extensions for each in vars(module).values())]
    found: list[Any] = [
        each for each in classes if isinstance(each, type) and f"{each.__module__}.".startswith(packages)
    ]
    # LazyCall names ShapeSpec so where it is a dataclass.
    return {target_name(part): part for part in (*found, *allowed)} | {"detectron2.layers.ShapeSpec": ShapeSpec}


def check_parts(description: Any, trusted: Collection[str] = ()) -> None:
    known = known_parts()
    for key, value in leaves(description):
        is_unknown = key == "_target_" and value not in known and value not in trusted
        if is_unknown or "${" in str(value):  # OmegaConf would run an interpolation
            raise CrowdpedError(
                f"The model file asks for {value!r}, which is not a part that crowdped knows. If it is your own class, "
                "name its module with --import, or pass it to crowdped.config.description.allow_in_model_files first."
            )
